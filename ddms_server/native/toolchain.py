"""Building the hooks, and telling which programs they can enter."""

import hashlib
import os
import platform
import shlex
import shutil
import stat
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ddms_server.native import NativeError

SOURCES = sorted(Path(__file__).parent.glob("*.c"))
HEADERS = sorted(Path(__file__).parent.glob("*.h"))
VERSIONS = Path(__file__).with_name("versions.map")
LIBRARY_PREFIX = "libddms-hooks-"
FLAGS = (
    *("-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-builtin", "-Wl,-z,now"),
    "-foptimize-sibling-calls",  # our dlopen needs it, whatever CC says
)
LIBRARIES = ("-ldl", "-lm", "-lpthread")

_ELF_64 = b"\x7fELF\x02"
_HEADER_TABLE = struct.Struct("<32xQ14xHH")  # its offset, the size of an entry, and their count
_INTERPRETER = b"\3\0\0\0"


@contextmanager
def hooks_library(cache: Path) -> Iterator[Path]:
    """From `cache`, or else built for this one use."""
    machine = repr((FLAGS, platform.machine(), platform.libc_ver()))
    code = b"".join(each.read_bytes() for each in (*SOURCES, *HEADERS, VERSIONS))
    digest = hashlib.sha256(code + machine.encode()).hexdigest()
    name = f"{LIBRARY_PREFIX}{digest[:16]}.so"
    with suppress(OSError):
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    fits_preload = not {" ", ":"} & set(str(cache))  # LD_PRELOAD splits at both
    if fits_preload and (os.access(cache / name, os.R_OK) or os.access(cache, os.W_OK)):
        yield _built(cache / name)
    else:
        with tempfile.TemporaryDirectory(prefix="ddms-") as folder:
            yield _built(Path(folder, name))


def _built(library: Path) -> Path:
    if library.exists():
        return library
    candidates = (
        [shlex.split(os.environ["CC"])] if os.environ.get("CC") else [["cc"], ["gcc"], ["clang"]]
    )
    advice = "install gcc and libc6-dev (Debian), or gcc and glibc-devel (Fedora), or set CC"
    compiler = next((words for words in candidates if words and shutil.which(words[0])), None)
    if compiler is None:
        raise NativeError(f"the hooks need a C compiler once, and there is none; {advice}")
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        draft = Path(folder, library.name)
        command = [*compiler, *FLAGS, "-o", str(draft), *map(str, SOURCES), *LIBRARIES]
        command += ["-Xlinker", f"--version-script={VERSIONS}"]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        if done.returncode or not draft.exists():
            said = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr)
            raise NativeError(f"{compiler[0]} cannot build the hooks: {said.strip()}; {advice}")
        return draft.replace(library)


def refuse_if_closed_to_hooks(program: Path) -> None:
    if program.stat().st_mode & (stat.S_ISUID | stat.S_ISGID):
        raise NativeError(
            f"{program} is setuid or setgid, so the system will not load hooks into it; "
            "profile a copy without that bit"
        )
    with suppress(OSError, ValueError, struct.error), program.open("rb") as file:
        header = file.read(64)
        if not header.startswith(_ELF_64[:4]):
            return  # a script
        if not header.startswith(_ELF_64):
            raise NativeError(f"{program} is a 32-bit program, and the hooks are 64-bit")
        offset, size, count = _HEADER_TABLE.unpack_from(header)
        file.seek(offset)
        if not any(file.read(size).startswith(_INTERPRETER) for _ in range(count)):
            raise NativeError(
                f"{program} is statically linked, so hooks cannot be loaded into it; "
                "link it dynamically"
            )
