"""What runs inside the observed program: a VM's half of DDM, and the Python heap.

This package imports only the standard library and itself, by relative imports, so that it loads
in any CPython from 3.8 on. `isolation` keeps those imports apart from the program's own.

There are three ways in: `start`, `launched` for `ddms run`, and `visitor` for a program that is
reached by its pid. Each starts the thread of `agent`. `pyproject.toml` has the layers below that.
"""

from __future__ import annotations

import os
import sys

__all__ = ["start"]


def start(
    to: str | None = None,
    *,
    name: str | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    in_process: bool = False,
    dump_timeout: float = 900.0,
    trace_allocations: bool = False,
) -> None:
    """Let a daemon see this program's heap. It returns at once, and never raises.

    The agent dials `to` ("HOST:PORT"), or else the daemon of `data_dir` or DDMS_DATA_DIR, or else
    127.0.0.1:8750, and dials again for as long as the program runs. On this machine it talks only
    to a daemon of its own user, of root, of the folder's owner, or of DDMS_DAEMON_USER. Off Linux,
    that must be the data folder's daemon, unless DDMS_DAEMON_USER is `*`.

    Dumps are written by a forked child, which is ended after `dump_timeout` seconds; with
    `in_process`, by the agent's thread, which pauses the program for no longer than that.
    `trace_allocations` starts tracemalloc, so that dumps say where objects were made. A second call
    does nothing.
    """
    try:
        from .isolation import agent_module

        agent = agent_module("agent", os.path.dirname(__file__))
        agent.start_once(to, name, data_dir, in_process, dump_timeout, trace_allocations)
    except Exception as error:
        print(f"ddms: the agent did not start: {error}", file=sys.stderr)
