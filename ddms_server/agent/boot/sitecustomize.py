"""Starts the agent for `ddms run`, which puts this folder first on PYTHONPATH.

Python then runs the program itself, so nothing about it differs from a plain `python`. This file
puts the path and the environment back as they were.
"""

import os
import sys


def _boot():  # type: ignore[no-untyped-def]  # Python 2 must get as far as the message
    here = os.path.dirname(__file__)
    sys.path.remove(here)
    _, separator, own_path = os.environ.pop("PYTHONPATH").partition(os.pathsep)
    if separator:
        os.environ["PYTHONPATH"] = own_path
    prefix = "DDMS_AGENT_"
    names = [name for name in os.environ if name.startswith(prefix)]
    options = {name[len(prefix) :].lower(): os.environ.pop(name) for name in names}
    if sys.version_info < (3, 8) or sys.implementation.name != "cpython":
        sys.stderr.write("ddms: the agent needs CPython 3.8 or later; running without it\n")
        return

    # Not by its own name, which the program may have another version of, or nothing at all.
    from importlib.machinery import SourceFileLoader

    name, folder = "_ddms_agent", os.path.dirname(here)
    package = sys.modules[name] = type(sys)(name)
    package.__path__, package.__package__ = [folder], name
    SourceFileLoader(name, os.path.join(folder, "__init__.py")).exec_module(package)
    package.start(**options)


_boot()  # type: ignore[no-untyped-call]

_this = sys.modules.pop(__name__)
try:
    __import__(__name__)  # the one that this file hides
except ImportError:
    pass
finally:
    sys.modules.setdefault(__name__, _this)
