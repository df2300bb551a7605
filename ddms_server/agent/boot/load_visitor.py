"""Loads the agent into a program that is already running, from a folder with a copy of it.

The daemon adds a call of `load` to this text, and has the program's main thread run it between two
bytecodes. So nothing may be raised from here.
"""

import os
import sys


def load(folder: str, name: str) -> None:
    try:
        if _is_abandoned(folder):
            import shutil

            shutil.rmtree(folder)
            return
        if name not in sys.modules:
            package = sys.modules[name] = type(sys)(name)
            package.__path__, package.__package__ = [folder], name
        sys.modules[name].__path__[:] = [folder]
        __import__(f"{name}.visitor", fromlist=["visit"]).visit(os.path.join(folder, "socket"))
    except Exception as error:
        _report(folder, error)
    finally:
        sys.path_importer_cache.pop(folder, None)


def _is_abandoned(folder: str) -> bool:
    """The daemon holds a lock on it for as long as it lives."""
    import fcntl

    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    finally:
        os.close(fd)
    return True


def _report(folder: str, error: Exception) -> None:
    try:
        with open(os.path.join(folder, "failure"), "w", encoding="utf-8", errors="replace") as file:
            file.write(f"{type(error).__name__}: {error}")
    except OSError:  # the daemon has given up, and removed the folder
        return
