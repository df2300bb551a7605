"""What the words after `ddms run` stand for: a Python script, or any other command."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ddms_server.model.command_lines import Kind, name_in
from ddms_server.model.errors import DdmsError

_EXECUTABLES = (b"\x7fELF", b"MZ\x90", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_PYTHON_SUFFIXES = (".py", ".pyc", ".pyw", ".pyz")
_WINDOWS_SUFFIXES = (".exe", ".bat", ".cmd")  # of commands, in either case
_RUN_WITH = {".jar": "java -jar", ".java": "java", ".sh": "sh"}
_RUN_WITH |= dict.fromkeys((".js", ".mjs", ".cjs"), "node")
_LAUNCHERS: dict[Kind, str] = {"python": r"python[\d.]*t?|py", "jvm": "java", "node": "node(js)?"}


class Launch(NamedTuple):
    """`executable` is a path, and `words` is what it gets as its arguments, from the 0th."""

    executable: str
    words: list[str]
    name: str
    is_python: bool
    is_script: bool = False
    is_java: bool = False  # the launcher itself, and no script of that name

    @property
    def starts_agent(self) -> bool:
        """Whether it is a Python with no flag that makes it skip our `sitecustomize`."""
        flags = takewhile(lambda word: word.startswith("-"), self.words[1:])
        return self.is_python and not any(re.match("-[A-Za-z]*[EIS]", flag) for flag in flags)


def plan(words: Sequence[str], as_module: bool, python: str | None) -> Launch:
    first = words[0]
    if as_module or python or _is_script(first):
        command = [_interpreter(python), *["-m"] * as_module, *words]
        name = first if as_module else Path(first).name
        return Launch(command[0], command, name, is_python=True, is_script=True)
    executable = _find(first)
    path = Path(executable)
    called = path.stem if _is_windows_command(path) else path.name
    for kind, pattern in _LAUNCHERS.items():
        if re.fullmatch(pattern, called):
            called_as = first if shutil.which(first) == executable else executable
            name = name_in(words, kind) or called
            is_java = kind == "jvm" and _head(path).startswith(_EXECUTABLES)
            words = [called_as, *words[1:]]
            return Launch(executable, words, name, is_python=kind == "python", is_java=is_java)
    is_python = "python" in _first_line(path) or _wraps_python_script(path)
    return Launch(executable, list(words), called, is_python=is_python)


def _is_script(word: str) -> bool:
    """Whether it is for an interpreter of our choosing: a file is, unless it shows otherwise."""
    path = Path(word)
    if word.startswith("-") or path.suffix in _PYTHON_SUFFIXES:
        return True
    if os.path.isdir(word):  # noqa: PTH112  (never raises)
        return (path / "__main__.py").exists()
    if not os.path.exists(word) or path.suffix in _RUN_WITH:  # noqa: PTH110
        return False
    if _is_windows_command(path):
        return False
    if not path.is_file():  # such as /dev/stdin, which must not be read here
        return True
    if line := _first_line(path):  # a console script names the Python that lies beside it
        is_installed = Path(line.split()[0]).parent == path.resolve().parent
        return "python" in line and not is_installed
    return not _head(path).startswith(_EXECUTABLES)


def _is_windows_command(path: Path) -> bool:
    return path.suffix.lower() in _WINDOWS_SUFFIXES


def _wraps_python_script(path: Path) -> bool:
    """Return whether it is a console script for Windows: a launcher, with a zip at its end."""
    if path.suffix.lower() != ".exe":
        return False
    from zipfile import BadZipFile, ZipFile

    with suppress(OSError, BadZipFile), ZipFile(path) as script:
        return "__main__.py" in script.namelist()
    return False


def _find(word: str) -> str:
    """On PATH; or else in this folder, the active virtual environment, or our own."""
    folders = [os.curdir, *_folders_of(os.environ.get("VIRTUAL_ENV") or sys.prefix)]
    if found := shutil.which(word) or shutil.which(word, path=os.pathsep.join(folders)):
        return found
    if os.path.isfile(word):  # noqa: PTH113
        if launcher := _RUN_WITH.get(Path(word).suffix):
            advice = f"write `ddms run {launcher} {word}`"
        elif sys.platform == "win32":
            advice = "name the program that runs it first"
        else:
            advice = "make it so with chmod +x"
        raise DdmsError(f"{word} is not executable; {advice}")
    raise DdmsError(f"{word} is no script here, and no command on PATH")


def _head(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.readline(512)
    return b""


def _first_line(path: Path) -> str:
    """What follows #!, if it begins with that."""
    head = _head(path)
    return os.fsdecode(head[2:]).strip() if head.startswith(b"#!") else ""


def _folders_of(environment: str) -> list[str]:
    return [str(Path(environment, each)) for each in ("bin", "Scripts")]


def _interpreter(given: str | None) -> str:
    if given and not Path(given).is_dir():
        if found := shutil.which(given):
            return found
        raise DdmsError(
            f"no program {given}; --python takes an interpreter or a virtual environment"
        )
    if environment := given or os.environ.get("VIRTUAL_ENV"):
        if found := shutil.which("python", path=os.pathsep.join(_folders_of(environment))):
            return found
        raise DdmsError(f"the virtual environment {environment} has no python; use --python PATH")
    return sys.executable
