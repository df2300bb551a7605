"""Where the indexes of dumps lie, and how they are thinned out.

A *root* has an *entry*, which is a folder, for each dump. An entry may be deleted at any time, even
while it is built or read: that costs only the time to build it again.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from ddms_server.model.errors import InvalidRequest
from ddms_server.model.text import parse_size
from ddms_server.model.values import DUMP_ID

STORE_ROOT = "indexes"  # in the data folder, where an entry is named by its dump's id
DEFAULT_LIMIT = 20 << 30

_ENTRY = re.compile(DUMP_ID + "|[0-9a-f]{32}")


def cache_root() -> Path:
    """For files that are in no store."""
    if not (chosen := os.environ.get("DDMS_CACHE_DIR")):
        import platformdirs

        chosen = platformdirs.user_cache_dir("ddms-server", appauthor=False)
    return Path(os.path.expanduser(chosen), STORE_ROOT).absolute()  # noqa: PTH111  (never raises)


def size_limit() -> int:
    """Of each root."""
    try:
        return parse_size(os.environ.get("DDMS_CACHE_SIZE") or str(DEFAULT_LIMIT))
    except InvalidRequest as error:
        raise InvalidRequest(f"DDMS_CACHE_SIZE: {error}") from None


def entries(root: Path) -> list[Path]:
    """The one that was used longest ago comes first. Other names are nobody's business."""
    found = []
    with suppress(OSError):
        for entry in root.iterdir():
            with suppress(OSError):
                if _ENTRY.fullmatch(entry.name):
                    found.append((entry.stat().st_mtime_ns, entry))
    return [entry for _, entry in sorted(found)]


def size_of(entry: Path) -> int:
    total = 0
    for folder, _, names in os.walk(entry):
        for name in names:
            with suppress(OSError):
                total += Path(folder, name).stat().st_size
    return total


def remove(entry: Path) -> None:
    shutil.rmtree(entry, ignore_errors=True)


def trim(root: Path, limit: int, *, spare: Path | None = None) -> int:
    """Delete entries other than `spare` until the rest fit. Returns the bytes that are left."""
    sizes = {entry: size_of(entry) for entry in entries(root)}
    total = sum(sizes.values())
    for entry, size in sizes.items():
        if total > limit and entry != spare:
            remove(entry)
            total -= size
    return total
