"""One small server in three runtimes and in C, for `ddms leaks` to check.

Each has the habits `healthy` and `leaky`; and but for C, `tiny`, which keeps one small object for
each visit. Python's also has a bounded `cache`, a `backlog` that it works off, and a leak in
`malloc`.
"""

import sys
from pathlib import Path

from tests.support import needs
from tests.support.jvm import java_program, javac

HERE = Path(__file__).parent


def shop_command(runtime, folder, *flags):
    """Return the words that start a shop, but for its habit and its healthy megabytes."""
    if runtime == "python":
        return [sys.executable, *flags, HERE / "shop.py"]
    if runtime == "node":
        return [needs.program("node"), "--inspect-port=0", *flags, HERE / "shop.js"]
    if not (folder / "Shop.class").exists():
        javac(folder, "--release", "8", HERE / "Shop.java")
    return [java_program(), *flags, "-cp", folder, "Shop"]


def visit_command(shop):
    """Wait until the shop listens, and return a command that visits it once."""
    port = int(shop.process.stdout.readline())
    return [needs.program("bash"), "-c", f"read </dev/tcp/127.0.0.1/{port}"]
