"""Labels on dumps, and choosing dumps by what is recorded of them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Literal

from ddms_server.model.errors import InvalidRequest
from ddms_server.model.values import DUMP_ID, Dump

LATEST = "latest"
MOST_LABELS = 32
LONGEST_LABEL_VALUE = 256

_LABEL_KEY = re.compile(r"\w[\w./-]{0,63}")


def is_dump_id(text: str) -> bool:
    return bool(re.fullmatch(DUMP_ID, text))


def parse_labels(texts: Iterable[str]) -> dict[str, str]:
    """Each text is KEY=VALUE."""
    labels: dict[str, str] = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not _LABEL_KEY.fullmatch(key):
            raise InvalidRequest(
                f"{text[:100]!r} is not a label such as build=42; its key has up to 64 letters, "
                "digits and _ . / -"
            )
        if len(value) > LONGEST_LABEL_VALUE or not value.isprintable():
            raise InvalidRequest(
                f"the label {key} must have up to {LONGEST_LABEL_VALUE} printable characters"
            )
        if labels.setdefault(key, value) != value:
            raise InvalidRequest(f"the label {key} is given two values; keep one")
        if len(labels) > MOST_LABELS:
            raise InvalidRequest(f"give at most {MOST_LABELS} labels")
    return labels


def parse_host_name(text: str) -> str:
    if not (name := text.strip()) or len(name) > LONGEST_LABEL_VALUE or not name.isprintable():
        raise InvalidRequest(f"a host's name has 1 to {LONGEST_LABEL_VALUE} printable characters")
    return name


def label_texts(labels: Mapping[str, object] | None) -> list[str]:
    """The reverse of `parse_labels`."""
    for key in labels or {}:
        if "=" in str(key):
            raise InvalidRequest(f"the label key {key!r} may not hold an equals sign")
    return [f"{key}={value}" for key, value in (labels or {}).items()]


@dataclass(frozen=True, kw_only=True)
class DumpFilter:
    """A dump must meet every condition that is given. `process` and `host` take wildcards."""

    process: str | None = None
    host: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    since: datetime | None = None

    def admits(self, dump: Dump) -> bool:
        return (
            _matches(dump.process, self.process)
            and _matches(dump.host, self.host)
            and self.labels.items() <= dump.labels.items()
            and (self.since is None or dump.time >= self.since)
        )


DumpOrder = Literal["time", "process", "pid", "host", "state", "size", "match"]


@dataclass(frozen=True, kw_only=True)
class DumpSearch:
    """A page of dumps, as a person looks for them.

    Each of `words` must be in a dump's process, or start its id or a word of the rest of its row.
    With `process_ids`, a dump must be of one of those.
    """

    words: Sequence[str] = ()
    process_ids: Sequence[str] | None = None
    order: DumpOrder = "time"
    descending: bool = True
    skip: int = 0
    top: int


def _matches(name: str | None, pattern: str | None) -> bool:
    if pattern is None:
        return True
    return name is not None and (name == pattern or fnmatchcase(name, pattern))
