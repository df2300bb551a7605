"""Patched by gevent or eventlet. GREEN names the library, and AGENT_AT where to start the agent."""

import importlib
import os
import sys

from console import serve

LIBRARY = importlib.import_module(os.environ["GREEN"])
if LIBRARY.__name__ == "gevent":
    importlib.import_module("gevent.monkey").patch_all()
else:
    LIBRARY.monkey_patch()

if "AGENT_AT" in os.environ:
    sys.path.append(os.environ["AGENT_AT"])
    importlib.import_module("ddms_server.agent").start(name="app")


def suspended(number):
    only_here = f"held by greenlet {number}"
    LIBRARY.sleep(999)
    return only_here


GREENLETS = [LIBRARY.spawn(suspended, number) for number in range(3)]
GREENLETS[0].label = "label " + str(os.getpid())
LIBRARY.sleep(0.01)
serve(globals())  # it blocks the event loop, as a busy program would
