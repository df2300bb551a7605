"""Run inside new namespaces, this finishes the container and becomes its program."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

BIND, NOBODY = 4096, 65534
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def mount(source, target, kind=None, flags=0):
    arguments = os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None
    assert ctypes.CDLL(None).mount(*arguments) == 0, target


def main(shown, *command):
    fcntl.ioctl(socket.socket(), SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    folders = {Path(each): os.open(each, os.O_PATH) for each in shown.split(os.pathsep) if each}
    os.umask(0o022)
    for hidden in {Path("/tmp"), *(Path(*each.parts[:2]) for each in folders)} - {Path("/usr")}:
        mount("tmpfs", hidden, b"tmpfs")
    for folder, fd in folders.items():
        folder.mkdir(parents=True, exist_ok=True)
        mount(f"/proc/self/fd/{fd}", folder, flags=BIND)
        if not folder.stat().st_mode & 0o001:  # as pytest makes them
            folder.chmod(0o755)
    for shell in ("/bin/sh", "/bin/bash"):
        mount("/dev/null", shell, flags=BIND)
    os.chdir("/")
    os.setgid(NOBODY), os.setuid(NOBODY)
    os.execv(command[0], command)


main(*sys.argv[1:])
