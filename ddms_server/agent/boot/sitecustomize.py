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

    # Not by its own name, which the program may have another version of, or nothing at all.
    from importlib.machinery import SourceFileLoader

    name, folder = "_ddms_agent", os.path.dirname(here)
    package = sys.modules[name] = type(sys)(name)
    package.__path__, package.__package__ = [folder], name
    SourceFileLoader(name, os.path.join(folder, "__init__.py")).exec_module(package)
    __import__(name + ".launched", fromlist=["start"]).start(options)


_boot()  # type: ignore[no-untyped-call]

_this = sys.modules.pop(__name__)
try:
    __import__(__name__)  # the one that this file hides
except ImportError:
    pass
finally:
    sys.modules.setdefault(__name__, _this)
