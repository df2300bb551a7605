"""Choosing the samples of allocations that are a holder's. The busiest sites make garbage."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from ddms_server.model.lines import Line, LineKind
from ddms_server.model.probes import ArrayLengths, JvmProbe
from ddms_server.runtimes.jvm.places import place_in
from protocol.jfr_samples import Frame, Sample

MOST_STACKS = 100  # of each kind; more would only add to the counts of the same few lines
LENGTH_SLACK = 2  # a list's or a builder's next array is up to twice its last
ENOUGH_SURVIVORS = 3  # fewer may be objects that were merely in use at the collection
ALIGNMENT = 8  # an array's size is rounded up to so many bytes, which hides so many elements

_RECORDERS_PACKAGE = "jdk.jfr."
_LAMBDA = "$$Lambda"

_Stack = tuple[Frame, ...]


def sampled_lines(probe: JvmProbe, samples: Counter[Sample]) -> list[Line]:
    """Return the holder's adding lines that were on a stack, and then where its objects were made.

    The latter are best known by survivors that look like its objects. A short watch has few of
    those, and then new objects serve too, if their class or their length is telling.
    """
    making = _stacks(samples, partial(_if_it_survived, probe))
    if making.total() < ENOUGH_SURVIVORS:
        making |= _stacks(samples, partial(_if_it_is_telling, probe))
    in_code = (each.line for each in probe.bytecodes)
    adding = {(line.function, line.line) for line in in_code if line.kind == "adds"}
    passing = _stacks(samples, partial(_from_one_of, adding, probe))
    return _lines(passing, "adds") + _lines(making, "allocates")


def _if_it_survived(probe: JvmProbe, sample: Sample) -> _Stack:
    """Return the stack of a survivor that has the class and the length of the holder's objects."""
    if not (sample.has_survived and _is_among(probe.classes, sample)):
        return ()
    usual = _lengths_for(probe, sample)
    if not usual or sample.length is None:
        return sample.stack
    is_usual = usual.least // LENGTH_SLACK <= sample.length <= usual.most * LENGTH_SLACK
    return sample.stack if is_usual else ()


def _if_it_is_telling(probe: JvmProbe, sample: Sample) -> _Stack:
    """Return the stack of a new object, if its class or length is rare outside the holder."""
    if sample.has_survived:  # it was counted when it was made
        return ()
    if (usual := _lengths_for(probe, sample)) and sample.length is not None:
        is_telling = any(abs(sample.length - length) < ALIGNMENT for length in usual.telling)
    else:
        is_telling = _is_among(probe.rare_classes, sample)
    return sample.stack if is_telling else ()


def _from_one_of(lines: set[tuple[str, int]], probe: JvmProbe, sample: Sample) -> _Stack:
    """Return a new object's stack from one of these lines outwards, if it passes through any.

    The object must be like the holder's, or a line that only makes garbage would seem to add.
    """
    if sample.has_survived or not _is_among(probe.classes, sample):
        return ()
    for depth, frame in enumerate(sample.stack):
        if (f"{frame.class_name}.{frame.method}", frame.line) in lines:
            return sample.stack[depth:]
    return ()


def _stacks(samples: Counter[Sample], choose: Callable[[Sample], _Stack]) -> Counter[_Stack]:
    """Return how many samples have each stack that `choose` gives, except the recorder's."""
    stacks = Counter[_Stack]()
    for sample, count in samples.items():
        stack = choose(sample)
        if stack and not any(frame.class_name.startswith(_RECORDERS_PACKAGE) for frame in stack):
            stacks[stack] += count
    return stacks


def _lines(stacks: Counter[_Stack], kind: LineKind) -> list[Line]:
    lines = []
    for stack, count in stacks.most_common(MOST_STACKS):
        innermost, *callers = (place_in(*frame) for frame in stack)
        lines.append(innermost.as_line(kind, evidence="sampled", count=count, callers=callers))
    return lines


def _lengths_for(probe: JvmProbe, sample: Sample) -> ArrayLengths | None:
    return next((each for each in probe.arrays if each.class_name == sample.class_name), None)


def _is_among(classes: list[str], sample: Sample) -> bool:
    return _without_serial(sample.class_name) in map(_without_serial, classes)


def _without_serial(class_name: str) -> str:
    """Return a lambda's class without its numbers, which a dump and a recording spell apart."""
    return "".join(class_name.partition(_LAMBDA)[:2])
