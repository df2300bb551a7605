"""Heap profiles in pprof's protocol buffer, not compressed, with Go's four sample types."""

import operator
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeVar

from protocol.errors import ProtocolError
from protocol.protobuf import (
    Message,
    encode_field,
    encode_fields,
    encode_message,
    encode_packed,
    signed,
    streamed_fields,
)

SAMPLE_TYPES = (
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
)
# What Node's `pprof` package calls the last two.
_OTHER_NAMES = {("objects", "count"): "inuse_objects", ("space", "bytes"): "inuse_space"}
INCOMPLETE = "incomplete: "  # how a comment begins if records were lost
AT_PEAK = "these are the stacks at the peak"  # a comment
MOST_FRAMES = 50_000_000

_PEAK = re.compile(r"peak: (\d{1,20}) bytes, give or take (\d{1,20})")  # a comment
_UNNAMED = re.compile(r"(^|\+)0x[0-9a-f]+$|^\[")

# The fields of a Profile.
_TYPE, _SAMPLE, _MAPPING, _LOCATION, _FUNCTION, _STRING = range(1, 7)
_TIME, _DURATION, _PERIOD_TYPE, _PERIOD, _COMMENT, _DEFAULT_TYPE = range(9, 15)
# Of each message in a Profile, the fields that are indexes of strings.
_STRING_FIELDS = {_TYPE: (1, 2), _MAPPING: (5, 6), _FUNCTION: (2, 3, 4), _PERIOD_TYPE: (1, 2)}

T = TypeVar("T")


class Module(NamedTuple):
    """The executable mapping of a file. `build_id` is in hex."""

    path: str
    start: int
    end: int
    offset: int
    build_id: str = ""


class ProfileFrame(NamedTuple):
    """One that `is_inlined` is part of the next frame's code, and has the same address."""

    function: str
    file: str = ""
    line: int = 0
    address: int = 0
    module: Module | None = None
    is_inlined: bool = False

    @property
    def is_named(self) -> bool:
        """Not if its `function` only says where it is, as `libz.so.1+0x1a2b` does."""
        return not _UNNAMED.search(self.function)

    @property
    def place(self) -> str:
        """Its file and line, or else its library."""
        path = self.file or (self.module.path if self.module else "")
        name = path.rpartition("/")[2]
        return f"{name}:{self.line}" if self.line else name


class Sample(NamedTuple):
    """What one call stack allocated in one heap. The innermost frame is first.

    In the difference of two profiles a figure may be negative.
    """

    frames: tuple[ProfileFrame, ...]
    heap: str
    allocations: int
    allocated_bytes: int
    live_allocations: int
    live_bytes: int


class Peak(NamedTuple):
    """The most that was held at once. Sampling may have put it off by `error_bytes`."""

    bytes: int
    error_bytes: int


@dataclass
class Profile:
    """If it `is_at_peak`, the live figures of its samples are of that moment."""

    samples: list[Sample] = field(default_factory=list)
    interval: int = 0
    time_ns: int = 0
    duration_ns: int = 0
    losses: list[str] = field(default_factory=list)
    peak: Peak | None = None
    is_at_peak: bool = False

    def held(self) -> list[Sample]:
        """The stacks that hold memory or lost it, by magnitude. Those that read alike are one."""
        merged: dict[object, Sample] = {}
        reading = cache(lambda frame: (frame.function, frame.place))
        for sample in self.samples:
            if sample.live_bytes or sample.live_allocations:
                key = sample.heap, tuple(map(reading, sample.frames))
                before = merged[key][2:] if key in merged else (0,) * len(SAMPLE_TYPES)
                figures = map(operator.add, before, sample[2:])
                frames = sample.frames or (ProfileFrame("[unknown]"),)
                merged[key] = Sample(frames, sample.heap, *figures)
        changed = (each for each in merged.values() if each.live_bytes or each.live_allocations)
        return sorted(changed, key=lambda sample: -abs(sample.live_bytes))

    def encode(self) -> bytes:
        text = _Ids[str]()
        functions = _Ids[tuple[str, str]]()
        locations = _Ids[tuple[ProfileFrame, ...]]()
        parts = [encode_message(_TYPE, text[name], text[unit]) for name, unit in SAMPLE_TYPES]
        for sample in self.samples:
            stack = encode_packed(locations[each] for each in _by_address(sample.frames))
            label = encode_fields(text["heap"], text[sample.heap])
            values = encode_packed(min(value, 2**63 - 1) for value in sample[2:])
            parts.append(encode_message(_SAMPLE, stack, values, label))
        used = sorted({each[0].module for each in locations if each[0].module}, key=_program_first)
        modules = {module: number for number, module in enumerate(used, 1)}
        for frames, number in locations.items():
            mapping = modules[frames[0].module] if frames[0].module else 0
            lines = (encode_message(4, functions[f.function, f.file], f.line) for f in frames)
            location = encode_fields(number, mapping, frames[0].address) + b"".join(lines)
            parts.append(encode_field(_LOCATION, location))
        for (name, file), number in functions.items():
            parts.append(encode_message(_FUNCTION, number, text[name], text[name], text[file]))
        # A tool looks for the files of the mappings that lack names, and only for those.
        unnamed = {each[0].module for each in locations if not each[0].is_named}
        with_lines = {each[0].module for each in locations if each[0].line}
        for module, number in modules.items():
            place = module.start, module.end, module.offset
            identity = text[module.path], text[module.build_id] if module.build_id else 0
            has = module not in unnamed, *[module in with_lines] * 3
            parts.append(encode_message(_MAPPING, number, *place, *identity, *has))
        parts += [encode_field(_COMMENT, text[comment]) for comment in self._comments()]
        parts += [
            encode_field(_TIME, self.time_ns),
            encode_field(_DURATION, self.duration_ns),
            encode_message(_PERIOD_TYPE, text["space"], text["bytes"]),
            encode_field(_PERIOD, self.interval),
            encode_field(_DEFAULT_TYPE, text["inuse_space"]),
        ]
        parts += [encode_field(_STRING, each.encode(errors="replace")) for each in ("", *text)]
        return b"".join(parts)

    @classmethod
    def decode(cls, data: bytes) -> "Profile":
        """Any profile with `inuse_space`, as Go's has, or with `space`, as Node's has."""
        try:
            return _decode(Message(data))
        except (IndexError, KeyError):
            raise ProtocolError("the profile is cut off or damaged") from None

    def _comments(self) -> Iterator[str]:
        yield from (INCOMPLETE + loss for loss in self.losses)
        if self.peak:
            yield f"peak: {self.peak.bytes} bytes, give or take {self.peak.error_bytes}"
        if self.is_at_peak:
            yield AT_PEAK


def _by_address(frames: tuple[ProfileFrame, ...]) -> Iterator[tuple[ProfileFrame, ...]]:
    """Each frame that has code of its own, after those that are inlined into it."""
    start = 0
    for end, frame in enumerate(frames, 1):
        if not frame.is_inlined:
            yield frames[start:end]
            start = end


def _program_first(module: Module) -> tuple[bool, Module]:
    """Tools take the first mapping for the program."""
    return ".so" in module.path, module


class _Ids(dict[T, int]):
    """Numbers each key at its first use, from 1."""

    def __missing__(self, key: T) -> int:
        return self.setdefault(key, len(self) + 1)


class Measures(NamedTuple):
    """The name and the unit of each of a profile's figures, and the name of its main one."""

    types: list[tuple[str, str]]
    main: str = ""

    @classmethod
    def of(cls, pieces: Iterable[bytes]) -> "Measures | None":
        """Return what a profile measures, or None if a cut or damage hides that."""
        types, text, main = [], [], 0
        try:
            for number, value in streamed_fields(pieces):
                if isinstance(value, int):
                    main = value if number == _DEFAULT_TYPE else main
                elif number == _TYPE:
                    types.append(Message(value))
                elif number == _STRING:
                    text.append(value.decode(errors="replace"))
            return cls(_named(types, text), text[main]) if types else None
        except (IndexError, KeyError):
            return None

    @property
    def names(self) -> list[str]:
        """The names of the figures, as Go has them."""
        names = [name for name, _ in self.types]
        if "inuse_space" in names:
            return names
        return [_OTHER_NAMES.get(each, each[0]) for each in self.types]

    @property
    def is_of_allocations(self) -> bool:
        """Whether it is Go's `allocs`, which is its `heap` with another main figure."""
        return self.main == "alloc_space"

    def describe_unless_of_a_heap(self) -> str | None:
        """Return what a profile of anything but a heap is, in words that follow "FILE is"."""
        if "inuse_space" in self.names:
            return None
        is_of_time = any(unit.endswith("seconds") for _, unit in self.types)
        what = "a profile of time, such as a CPU profile, and " if is_of_time else ""
        return (
            f"{what}not a heap profile: it measures {self.names[:4]}, with no inuse_space or "
            "space; open it with `go tool pprof`, or take a heap profile"
        )


def taken_ns(pieces: Iterable[bytes]) -> int:
    """Return the moment that a profile shows, since 1970; or 0 if it states none, or is damaged."""
    try:
        numbers = {key: value for key, value in streamed_fields(pieces) if isinstance(value, int)}
    except (IndexError, KeyError):
        return 0
    start = numbers.get(_TIME, 0)
    return start and start + numbers.get(_DURATION, 0)


def is_whole(pieces: Iterable[bytes]) -> bool:
    """Return whether a profile ends with a field, and has all that its fields refer to.

    The format has no end mark. To take constant memory, this compares only the highest number
    that is used with the highest that is defined, for strings, locations and functions.
    """
    used = {_TYPE: 1, _STRING: 0, _LOCATION: 0, _FUNCTION: 0}  # it needs one type of figure
    defined = {_TYPE: 0, _STRING: -1, _LOCATION: 0, _FUNCTION: 0}  # strings count from 0
    try:
        for number, value in streamed_fields(pieces):
            if number in (_TYPE, _STRING):
                defined[number] += 1
            elif number in defined and isinstance(value, bytes):
                defined[number] = max(defined[number], Message(value).number(1))
            for table, index in _references(number, value):
                used[table] = max(used[table], index)
    except (IndexError, KeyError):
        return False
    return all(used[table] <= defined[table] for table in used)


def _references(number: int, value: int | bytes) -> list[tuple[int, int]]:
    """Return the table and the number of what one field of a Profile refers to."""
    if isinstance(value, int):
        return [(_STRING, value)] if number in (_COMMENT, _DEFAULT_TYPE) else []
    if number == _SAMPLE:
        sample = Message(value)
        labels = [(_STRING, label.number(key)) for label in sample.messages(3) for key in (1, 2)]
        return [(_LOCATION, max(sample.numbers(1), default=0)), *labels]
    if number == _LOCATION:
        return [(_FUNCTION, line.number(1)) for line in Message(value).messages(4)]
    if keys := _STRING_FIELDS.get(number):
        return [(_STRING, max(map(Message(value).number, keys)))]
    return []


def _named(types: Iterable[Message], text: list[str]) -> list[tuple[str, str]]:
    return [(text[each.number(1)], text[each.number(2)]) for each in types]


def _module_in(mapping: Message, text: list[str]) -> Module:
    start, end, offset, path, build_id = map(mapping.number, range(2, 7))
    return Module(text[path], start, end, offset, text[build_id])


def _decode(top: Message) -> Profile:
    text = [each.decode(errors="replace") for each in top.blobs[_STRING]]
    measures = Measures(_named(top.messages(_TYPE), text))
    if what := measures.describe_unless_of_a_heap():
        raise ProtocolError(f"it is {what}")
    types = measures.names
    columns = [types.index(name) if name in types else None for name, _ in SAMPLE_TYPES]
    modules = {each.number(1): _module_in(each, text) for each in top.messages(_MAPPING)}
    functions = {
        f.number(1): (text[f.number(2)], text[f.number(4)]) for f in top.messages(_FUNCTION)
    }
    locations = {}
    for each in top.messages(_LOCATION):
        where = (address := each.number(3), modules.get(each.number(2)))
        lines = [(*functions[line.number(1)], line.number(2)) for line in each.messages(4)]
        *inlined, outermost = lines or [(hex(address), "", 0)]
        frames = [ProfileFrame(*line, *where, is_inlined=True) for line in inlined]
        locations[each.number(1)] = [*frames, ProfileFrame(*outermost, *where)]
    samples, room = [], MOST_FRAMES
    for each in top.messages(_SAMPLE):
        stack = [locations[number] for number in each.numbers(1)]
        if (room := room - sum(map(len, stack))) < 0:
            raise ProtocolError(f"the profile has over {MOST_FRAMES:,} frames")
        labels = {text[label.number(1)]: text[label.number(2)] for label in each.messages(3)}
        values = list(map(signed, each.numbers(2)))
        called = tuple(frame for location in stack for frame in location)
        figures = (0 if column is None else values[column] for column in columns)
        samples.append(Sample(called, labels.get("heap", ""), *figures))
    comments = [text[number] for number in top.numbers(_COMMENT)]
    peaks = (Peak(*map(int, found.groups())) for found in map(_PEAK.fullmatch, comments) if found)
    return Profile(
        samples,
        interval=top.number(_PERIOD),
        time_ns=top.number(_TIME),
        duration_ns=top.number(_DURATION),
        losses=[each.removeprefix(INCOMPLETE) for each in comments if each.startswith(INCOMPLETE)],
        peak=next(peaks, None),
        is_at_peak=AT_PEAK in comments,
    )
