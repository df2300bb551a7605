"""The note beside each dump: its record in JSON, for the day the catalog is lost.

A version may only add keys. So a note of any version is read by the keys that are known here, and
none needs rewriting.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, get_args

from ddms_server.model.values import ArchiveState, Dump, DumpState
from ddms_server.store import disk
from ddms_server.store.folder import note_path
from ddms_server.store.record import Record, sequence_at

VERSION = 4

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not _LONE_SURROGATE.search(value)


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**62


def _is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < 2**62


def _is_moment(value: object) -> bool:
    """Return whether it is a time in UTC. Raises `ValueError` for text that is no time."""
    return isinstance(value, str) and datetime.fromisoformat(value).utcoffset() == timedelta(0)


def _is_labels(value: object) -> bool:
    return isinstance(value, dict) and all(map(_is_text, [*value, *value.values()]))


_REQUIRED = {"id", "process", "state", "time", "received_bytes"}
_KEYS: dict[str, Callable[[Any], bool]] = {
    "id": _is_text,
    "process": _is_text,
    "process_id": _is_text,
    "pid": _is_count,
    "runtime": _is_text,
    "state": lambda value: value in get_args(DumpState),
    "time": _is_text,
    "seconds": _is_seconds,
    "method": _is_text,
    "rule": _is_text,
    "device": _is_text,
    "api_level": _is_count,
    "format": _is_text,
    "announced_bytes": _is_count,
    "received_bytes": _is_count,
    "compressed_bytes": _is_count,
    "checksum": _is_text,
    "error": _is_text,
    # From version 2:
    "sequence": _is_count,
    "host": _is_text,
    "address": _is_text,
    "gc": lambda value: isinstance(value, bool),
    "labels": _is_labels,
    "reason": _is_text,
    "plain_checksum": _is_text,
    # From version 3:
    "redacted": lambda value: isinstance(value, bool),
    "archive": lambda value: value in get_args(ArchiveState),
    "archive_url": _is_text,
    # From version 4:
    "taken": _is_moment,
}


def write_note(record: Record, beside: Path) -> None:
    """It is not synced, and a failure is no loss.

    The catalog has the same, and without either the file's name and contents give the essentials.
    """
    with suppress(OSError), open(note_path(beside), "wb", opener=disk.owner_only) as file:
        file.write(note_of(record))


def read_note(beside: Path) -> Record | None:
    """A record whose dump has no path; or None, if the note is missing or damaged."""
    try:
        return record_in(note_path(beside).read_bytes())
    except OSError:
        return None


def note_of(record: Record) -> bytes:
    values = record.dump.to_json() | {"plain_checksum": record.plain_checksum}
    return json.dumps({"version": VERSION} | {key: values[key] for key in _KEYS}, indent=1).encode()


def record_in(text: bytes) -> Record | None:
    """The reverse of `note_of`. None for anything that it could not have given."""
    try:
        note = dict(json.loads(text))
        known = {key: note[key] for key in _KEYS if note.get(key) is not None}
        if not known.keys() >= _REQUIRED or not all(_KEYS[key](known[key]) for key in known):
            return None
        dump = Dump.from_json(known)
        sequence = sequence_at(dump.time)  # which also refuses a time with no zone
    except (ValueError, TypeError, RecursionError):
        return None
    dump = replace(dump, sequence=dump.sequence or sequence)
    return Record(dump, plain_checksum=known.get("plain_checksum"))
