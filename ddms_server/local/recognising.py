"""What kind of program a process is, and what to call it. Nothing here disturbs the process."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import PurePosixPath
from typing import NamedTuple

from ddms_server.local.lineage import all_pids
from ddms_server.local.process import LocalProcess
from ddms_server.model.command_lines import Kind, name_in, without_secrets
from ddms_server.model.errors import DdmsError, NotSupported

# An executable's exported names lie near its start. Bun and Deno export Node's names for add-ons,
# but not `node::Start`.
_NODE_SYMBOL = b"\0_ZN4node5StartEiPPc\0"
_PYTHON_SYMBOL = b"\0Py_AddPendingCall\0"
_PYTHON_TAG = re.compile(rb"cpython-(3)(\d+)")
_SYMBOLS_WITHIN = 16 << 20
_HOTSPOT_THREADS = {"VM Thread", "Reference Handl"}  # as Linux shortens their names
_PYTHON = re.compile(r"(?:lib)?python(\d\.\d+)\w*(?:\.so[.\d]*)?")

_HELPERS = re.compile(
    r"multiprocessing\.resource_tracker|^signal-witness|/ddms( |$)|\bddms_server[./ ]"
)


class Program(NamedTuple):
    kind: Kind
    name: str
    version: str | None = None
    command: str | None = None  # only `local_programs` gives it


def recognise(process: LocalProcess) -> Program:
    """Raises `NotSupported` for any other program."""
    if program := _closed_jvm(process):
        return program
    executable = process.executable()
    files = [mapping.path for mapping in process.mappings()]
    if program := _by_files(process, executable, files, search_any_executable=True):
        return program
    if any(file.name.startswith("libj9vm") for file in files):
        raise NotSupported(f"pid {process.pid} is an OpenJ9 JVM; only HotSpot is reached by pid")
    advice = "see `ddms ps --local`, or `ddms native` for other programs"
    if child := _only_program_below(process):  # as below a shell, or PyInstaller's launcher
        advice = f"the program that it started is pid {child}"
    raise NotSupported(
        f"pid {process.pid} is {executable.name}, and not a JVM, Node or Python, so it was left "
        f"alone; {advice}"
    )


def recognise_quickly(process: LocalProcess) -> Program | None:
    """For going through many. It misses only a Node or Python that has been given another name."""
    if program := _closed_jvm(process):
        return program
    files = [mapping.path for mapping in process.mappings()]
    return _by_files(process, process.executable(), files, search_any_executable=False)


def is_helper(process: LocalProcess) -> bool:
    """Whether a Python is one of our own, or the tracker that `multiprocessing` starts."""
    return bool(_HELPERS.search(" ".join(process.arguments()[:5])))


def local_programs() -> Iterator[tuple[int, Program | None]]:
    """Each JVM, Node and Python by its pid, and None for a process that is not ours to see."""
    for pid in all_pids():
        with suppress(DdmsError), LocalProcess(pid) as process:
            if process.arguments() != [""]:  # as it is for the kernel's threads, and for zombies
                try:
                    program = recognise_quickly(process)
                    if program and not (program.kind == "python" and is_helper(process)):
                        command = without_secrets(process.arguments(), program.kind)
                        yield pid, program._replace(command=command)
                except DdmsError:
                    if not process.has_ended:
                        yield pid, None


def _only_program_below(process: LocalProcess) -> int | None:
    programs = []
    for pid in process.children():
        with suppress(DdmsError), LocalProcess(pid) as child:
            programs += [pid] if recognise_quickly(child) else []
    return programs[0] if len(programs) == 1 else None


def _closed_jvm(process: LocalProcess) -> Program | None:
    """Recognise a JVM whose mapped files are hidden, by threads that HotSpot alone has."""
    if process.is_closed and process.thread_names() >= _HOTSPOT_THREADS:
        return Program("jvm", name_in(process.arguments(), "jvm") or "java")
    return None


def _by_files(
    process: LocalProcess,
    executable: PurePosixPath,
    files: list[PurePosixPath],
    *,
    search_any_executable: bool,
) -> Program | None:
    """One runtime may embed another. The executable's own comes first."""

    def program(kind: Kind, version: str | None = None) -> Program:
        return Program(kind, name_in(process.arguments(), kind) or executable.name, version)

    names = [file.name for file in files]
    python = next(filter(None, map(_PYTHON.fullmatch, chain([executable.name], names))), None)
    if python and executable.name.startswith("python"):
        return program("python", python[1])
    if executable.name.startswith("python") and (version := _python_built_into(process)):
        return program("python", version)
    is_named_node = executable.name.startswith("node")
    if "libjvm.so" in names and not is_named_node:
        return program("jvm")
    if any(name.startswith("libnode.so") for name in names):
        return program("node")
    if (is_named_node or search_any_executable) and _NODE_SYMBOL in _start_of_executable(process):
        return program("node")
    if python:
        return program("python", python[1])
    if search_any_executable and (version := _python_built_into(process)):
        return program("python", version)
    return None


def _python_built_into(process: LocalProcess) -> str | None:
    """Return the version of the CPython that is a part of its executable, if one is."""
    code = _start_of_executable(process)
    tag = _PYTHON_SYMBOL in code and _PYTHON_TAG.search(code)
    return b".".join(tag.groups()).decode() if tag else None


def _start_of_executable(process: LocalProcess) -> bytes:
    with process.explained("inspect"), (process.folder / "exe").open("rb") as file:
        return file.read(_SYMBOLS_WITHIN)
