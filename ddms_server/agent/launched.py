"""The agent in a program that `ddms run` started, itself or through any number of others."""

from __future__ import annotations

import os
import sys

from .agent import SHORT_LIVED, Agent, program_name
from .interpreter import tracing
from .launching import inheritance

_OUR_COMMANDS = ("ddms", "ddms_server")


def start(settings: dict[str, str]) -> None:
    """Start the agent in a program of a run, and never raise.

    The settings, which descendants inherit, are all optional:

    to, data_dir, in_process, trace_allocations    as for `agent.start`
    name            what to call the root, which is the command itself
    is_named        the user chose that name, so it also begins the name of each descendant
    plain_workers   the root's forks all have one name, with no numbers
    root            the root's pid, or `first` for the first Python that starts; or else
    supervisor      the pid of its parent
    parent, parent_program    the nearest Python or Node above: as listed, and its own name
    run, key        the run's folder, and the secret that shows a process to be the run's
    drop_box        a folder for a program that has dropped root, and cannot enter that one
    dump_at_exit    write a dump there at exit
    """
    try:
        _start(settings)
    except Exception as error:
        print(f"ddms: the agent did not start: {error}", file=sys.stderr)


def _start(settings: dict[str, str]) -> None:
    pid, parent_pid, program = str(os.getpid()), str(os.getppid()), program_name()
    # The tracker holds nothing of the program's, and outlives it.
    if program in _OUR_COMMANDS or _runs_code_from("multiprocessing.resource_tracker"):
        return
    is_root = settings.get("root") in (pid, "first") or settings.get("supervisor") == parent_pid
    name = settings.get("name", program) if is_root else _descendants_name(settings, program)
    agent = Agent(settings.get("to"), name, settings.get("data_dir"), "in_process" in settings)
    agent.wants_number = not is_root
    agent.workers_want_numbers = not (is_root and "plain_workers" in settings)
    if is_root:  # a descendant's own call of `agent.start` still counts, and replaces this one
        vars(sys)["_ddms_agent"] = agent
        settings["root"] = pid  # should it exec
    inheritance.pass_on({**settings, "parent": name, "parent_program": program})
    if "dump_at_exit" in settings:
        from .launching import exit_dump

        is_outermost = is_root or "parent" not in settings
        exit_dump.register(agent, settings["run"], settings.get("drop_box"), is_outermost)
    agent.start(delay=0 if is_root else SHORT_LIVED)
    if "trace_allocations" in settings:
        tracing.start()


def _descendants_name(settings: dict[str, str], program: str) -> str:
    parent = settings.get("parent")
    is_copy = program == settings.get("parent_program") or "--multiprocessing-fork" in sys.argv
    if parent and (is_copy or _runs_code_from("multiprocessing.forkserver")):
        return f"{parent}:worker"
    return f"{settings['name']}:{program}" if "is_named" in settings else program


def _runs_code_from(module: str) -> bool:
    arguments = getattr(sys, "orig_argv", ())  # from 3.10
    return sys.argv[0] == "-c" and any(f"from {module} import" in each for each in arguments)
