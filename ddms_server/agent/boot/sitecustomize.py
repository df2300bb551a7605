"""Starts the agent for `ddms run`, which puts this folder first on PYTHONPATH.

Python then runs the program itself, so nothing about it differs from a plain `python`. This file
puts the path and `os.environ` back as they were.
"""

import os
import sys


def _boot():  # type: ignore[no-untyped-def]  # Python 2 must get as far as the message
    here = os.path.dirname(__file__)
    sys.path[:] = [each for each in sys.path if each != here]
    path = os.environ.pop("PYTHONPATH", "").split(os.pathsep)
    if here in path and len(path) > 1:
        os.environ["PYTHONPATH"] = os.pathsep.join(each for each in path if each != here)
    prefix = "DDMS_AGENT_"
    names = [name for name in os.environ if name.startswith(prefix)]
    options = {name[len(prefix) :].lower(): os.environ.pop(name) for name in names}
    if sys.version_info < (3, 8) or sys.implementation.name != "cpython":
        if str(os.getpid()) == options.get("root"):  # a descendant's stderr may be parsed
            sys.stderr.write("ddms: the agent needs CPython 3.8 or later; running without it\n")
        return
    if not _is_main_interpreter():  # type: ignore[no-untyped-call]
        return

    from _frozen_importlib_external import SourceFileLoader

    folder = os.path.dirname(here)
    isolation = type(sys)("_ddms_agent.isolation")
    SourceFileLoader(isolation.__name__, os.path.join(folder, "isolation.py")).exec_module(
        isolation
    )
    isolation.agent_module("launched", folder).start(options)


def _is_main_interpreter():  # type: ignore[no-untyped-def]
    """Return False in a sub-interpreter, whose end aborts the process if a thread is left in it."""
    import _thread

    if hasattr(_thread, "_is_main_interpreter"):  # from 3.12
        return _thread._is_main_interpreter()
    import _signal  # type: ignore[import-not-found]

    try:  # only the main interpreter may call it, and at its start there is nothing to unset
        _signal.set_wakeup_fd(_signal.set_wakeup_fd(-1))
    except ValueError:
        return False
    return True


_boot()  # type: ignore[no-untyped-call]

_this = sys.modules.pop(__name__)
try:
    __import__(__name__)  # the one that this file hides
except ImportError:
    pass
finally:
    sys.modules.setdefault(__name__, _this)
