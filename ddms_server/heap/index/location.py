"""The folder of a dump's index, named so that no other file, or other code, can find it."""

import os
import re
import stat
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from xxhash import xxh3_128

from ddms_server.files import indexes
from ddms_server.model.values import DUMP_ID

VERSION = 1
KEPT_FOR = 14 * 24 * 3600  # seconds since its last use, in the user's cache
SAMPLES, SAMPLE_SIZE = 64, 64 << 10

_STORED_NAME = re.compile(rf"\d{{8}}T\d{{6}}Z-[\w.]*-(?P<id>{DUMP_ID})\.[a-z.]+")


def fingerprint(path: Path) -> str | None:
    """It changes whenever the file does. None for what is not a plain, readable file.

    Times and sizes alone would miss a change within one tick of a coarse clock. So it also covers
    samples of the contents, which are all of a file of up to 4 MiB.
    """
    try:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            return None
        digest = xxh3_128(repr(file_stamp(status)).encode())
        with path.open("rb") as file:
            for at in range(0, status.st_size, max(status.st_size // SAMPLES, SAMPLE_SIZE)):
                file.seek(at)
                digest.update(file.read(SAMPLE_SIZE))
    except OSError:
        return None
    return digest.hexdigest()


def file_stamp(status: os.stat_result) -> list[int]:
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def index_folder(dump: Path) -> Path | None:
    """An owner-only folder in the dump's entry, made if need be. None if there can be none."""
    if not (contents := fingerprint(dump)):
        return None
    dump = dump.resolve()
    name = f"v{VERSION}-{xxh3_128((contents + _code_fingerprint()).encode()).hexdigest()}"
    cached = indexes.cache_root() / xxh3_128(os.fsencode(dump)).hexdigest()
    for entry in filter(None, (_entry_in_store(dump), cached)):
        with suppress(OSError):
            if not (entry / name).is_dir():
                _make(entry, name)
                if entry is cached:
                    _remove_unused(entry.parent)
            if _is_ours(entry / name):
                os.utime(entry)  # which marks it as used
                return entry / name
    return None


def _entry_in_store(dump: Path) -> Path | None:
    data_dir, name = dump.parent.parent, _STORED_NAME.fullmatch(dump.name)
    is_stored = dump.parent.name == "dumps" and (data_dir / "catalog.sqlite3").exists()
    # What another user, such as root, made there could not be deleted by the store's owner.
    if name and is_stored and _is_ours(data_dir):
        return data_dir / indexes.STORE_ROOT / name["id"]
    return None


def _is_ours(folder: Path) -> bool:
    return not hasattr(os, "geteuid") or folder.stat().st_uid == os.geteuid()


def _make(entry: Path, name: str) -> None:
    for folder in (entry.parent.parent, entry.parent, entry, entry / name):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for outdated in entry.iterdir():
        if outdated.name != name:
            indexes.remove(outdated)


def _remove_unused(root: Path) -> None:
    for entry in indexes.entries(root):
        if time.time() - entry.stat().st_mtime < KEPT_FOR:
            return
        indexes.remove(entry)


@cache
def _code_fingerprint() -> str:
    """Any change to the analysis may change what it would keep."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return xxh3_128(b"".join(source.read_bytes() for source in sources)).hexdigest()
