#!/bin/sh
# Opens an Android activity and leaves it again, as one run of `ddms leaks`:
#   ddms leaks adb:com.example.app -- ./open-and-close.sh com.example.app/.CartActivity
set -e
started=$(adb shell am start -W -n "$1")
case "$started" in
*"Status: ok"*) adb shell input keyevent BACK ;;
*) echo "$started" >&2 && exit 1 ;; # `am` may exit 0 though it has failed
esac
