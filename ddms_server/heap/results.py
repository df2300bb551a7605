"""The answers. `to_json` gives what the commands print, where `class_` is `class`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from ddms_server.model.values import RuntimeKind


@dataclass
class Result:
    def to_json(self) -> dict[str, Any]:
        return asdict(self, dict_factory=lambda items: {key.rstrip("_"): v for key, v in items})


@dataclass
class ClassRow:
    name: str
    instances: int
    shallow_bytes: int


@dataclass
class RetainedRow(ClassRow):
    retained_bytes: int


@dataclass
class Histogram(Result):
    runtime: RuntimeKind
    partial: bool
    dumps_in_file: int
    counts: dict[str, int]
    total_bytes: int
    heaps: dict[str, int]
    classes: Sequence[ClassRow]


@dataclass
class Step:
    """`count` above 1 stands for that many objects in a row, of which this is the last."""

    via: str
    class_: str
    id: str
    count: int


@dataclass
class Sized:
    id: str
    class_: str
    retained_bytes: int


@dataclass
class Held(Sized, Result):
    """An object and the reason that it lives; or `instances` of a class, by their largest."""

    instances: int
    native_bytes: int
    path: list[Step]
    holds: list[ClassRow]
    reason: str | None = None


@dataclass
class Duplicate:
    class_: str
    text: str | None
    copies: int
    wasted_bytes: int


@dataclass
class Bitmap(Sized):
    width: int
    height: int
    native_bytes: int


@dataclass
class Branch(Sized):
    """Part of the dominator tree: one object, or `instances` of a class by their largest."""

    via: str
    instances: int
    children: "list[Branch]"


@dataclass
class Analysis(Histogram):
    classes: Sequence[RetainedRow]
    reachable_bytes: int
    native_bytes: int
    biggest: list[Sized]
    suspects: list[Held]
    leaks: list[Held]
    duplicates: list[Duplicate]
    bitmaps: list[Bitmap]
    tree: Branch | None = None


@dataclass
class Growth:
    name: str
    instances_delta: int
    bytes_delta: int
    instances: int
    new_instances: int | None = None


@dataclass
class Diff(Result):
    partial: bool
    total_bytes: int
    bytes_delta: int
    classes: list[Growth] = field(default_factory=list)
