"""The folder of a dump's index, named so that no other file, or other code, can find it."""

import hashlib
import json
import os
import re
import stat
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128

from ddms_server.files import indexes
from ddms_server.model.values import DUMP_ID

VERSION = 3
SAMPLES, SAMPLE_SIZE = 64, 64 << 10

_STORED_NAME = re.compile(rf"\d{{8}}T\d{{6}}Z-[\w.]*-(?P<id>{DUMP_ID})\.[a-z.]+")


class Location(NamedTuple):
    """An index's owner-only folder, and the key that its texts are sealed with."""

    folder: Path
    key: bytes


def fingerprint(path: Path) -> bytes | None:
    """Return a hash that changes with a file, or None for what is not a plain, readable file.

    Times and sizes alone would miss a change within one tick of a coarse clock. So it also covers
    samples of the contents, which are all of a file of up to 4 MiB. Nobody can work it out without
    the file, so it serves as the key, and must not be written down.
    """
    try:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            return None
        digest = hashlib.sha256(repr(indexes.file_stamp(status)).encode())
        with path.open("rb") as file:
            for at in range(0, status.st_size, max(status.st_size // SAMPLES, SAMPLE_SIZE)):
                file.seek(at)
                digest.update(file.read(SAMPLE_SIZE))
    except OSError:
        return None
    return digest.digest()


def index_location(dump: Path) -> Location | None:
    """Return a folder in the dump's entry, made if need be; or None if there can be none."""
    indexes.tidy_cache()
    if not (key := fingerprint(dump)):
        return None
    if (resolved := dump.resolve()).exists():  # a file with no name is known by its descriptor
        dump = resolved
    name = f"v{VERSION}-{hashlib.sha256(key + _code_fingerprint()).hexdigest()[:32]}"
    cached = indexes.cache_root() / xxh3_128(os.fsencode(dump)).hexdigest()
    for entry in filter(None, (_entry_in_store(dump), cached)):
        with suppress(OSError):
            if not (entry / name).is_dir():
                _make(entry, name, dump)
            if _is_ours(entry / name):
                os.utime(entry)  # which marks it as used
                return Location(entry / name, key)
    return None


def is_stored_as_redacted(dump: Path) -> bool:
    """Return whether a store's note says so. Earlier releases put no mark in the file itself."""
    if name := _STORED_NAME.fullmatch(dump.name):
        with suppress(OSError, ValueError, LookupError, TypeError):
            note = json.loads(dump.with_name(f"{dump.name[: name.end('id')]}.json").read_bytes())
            return note["redacted"] is True and note["format"] != "pprof"
    return False


def _entry_in_store(dump: Path) -> Path | None:
    data_dir, name = dump.parent.parent, _STORED_NAME.fullmatch(dump.name)
    is_stored = dump.parent.name == "dumps" and (data_dir / "catalog.sqlite3").exists()
    # What another user, such as root, made there could not be deleted by the store's owner.
    if name and is_stored and _is_ours(data_dir):
        return data_dir / indexes.STORE_ROOT / name["id"]
    return None


def _is_ours(folder: Path) -> bool:
    return not hasattr(os, "geteuid") or folder.stat().st_uid == os.geteuid()


def _make(entry: Path, name: str, dump: Path) -> None:
    for folder in (entry.parent.parent, entry.parent, entry):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for outdated in entry.glob("v*"):
        if outdated.name != name:
            indexes.remove(outdated)
    indexes.note_source(entry, dump)
    (entry / name).mkdir(mode=0o700, exist_ok=True)


@cache
def _code_fingerprint() -> bytes:
    """Any change to the analysis may change what it would keep."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return xxh3_128(b"".join(source.read_bytes() for source in sources)).digest()
