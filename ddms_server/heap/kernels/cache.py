"""Compiled kernels on disk, kept so that a fault of the cache costs only a compilation.

An entry's *recipe* is all that its code was made from. The file is named after that, and begins
with a checksum of recipe and code. So one that is damaged, stale or another's is never run.
"""

import hashlib
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

SUFFIX = ".kernel"
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def folders() -> Iterator[Path]:
    """Yield the package's own folder, then the user's for a package that cannot be written."""
    yield Path(__file__).with_name("__pycache__")
    import platformdirs

    yield platformdirs.user_cache_path("ddms-server", appauthor=False) / "kernels"


def read(recipe: str) -> bytes | None:
    """Return the code that was made from a recipe, or None if there is no sound entry."""
    for folder in folders():
        with suppress(OSError), (folder / _name(recipe)).open("rb") as file:
            checksum, code = file.read(_CHECKSUM_SIZE), file.read()
            if checksum == _checksum(recipe, code) and _is_trusted(os.fstat(file.fileno()).st_uid):
                return code
    return None


def write(recipe: str, code: bytes) -> None:
    """Keep the code in the first folder that takes it, if any does."""
    for folder in folders():
        with suppress(OSError):  # the disk is full, or the folder is not ours to write
            folder.mkdir(parents=True, exist_ok=True)
            _replace(folder / _name(recipe), _checksum(recipe, code) + code)
            return


def _is_trusted(owner: int) -> bool:
    """Return whether the owner is this user or the installer: `sudo` may keep another's HOME."""
    return sys.platform == "win32" or owner in (os.geteuid(), Path(__file__).stat().st_uid)


def _replace(path: Path, content: bytes) -> None:
    """Write a file in one step. Raises `OSError`, and then leaves nothing."""
    unfinished = path.with_suffix(f".{uuid.uuid4().hex[:12]}.tmp")
    try:
        unfinished.write_bytes(content)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _name(recipe: str) -> str:
    return hashlib.sha256(recipe.encode()).hexdigest()[:24] + SUFFIX


def _checksum(recipe: str, code: bytes) -> bytes:
    return hashlib.sha256(recipe.encode() + code).digest()
