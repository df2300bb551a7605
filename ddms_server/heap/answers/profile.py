"""A pprof heap profile, answered like a heap: functions for classes, call stacks for paths."""

from collections import Counter, defaultdict
from dataclasses import replace

from ddms_server.heap.formats.pprof import ProfileDump, by_magnitude, live_bytes
from ddms_server.heap.results import (
    Analysis,
    Branch,
    ClassRow,
    Held,
    Page,
    RetainedRow,
    Sized,
    Step,
)
from ddms_server.model.errors import NotFound
from protocol.pprof import Frame, Sample

MOST_STACKS = 20
MOST_CALLERS = 100
DEEPEST = 100
SMALLEST_BRANCH = 0.002  # of the live bytes


def analysis(profile: ProfileDump, *, tree: bool) -> Analysis:
    histogram, below = profile.histogram(), Counter[str]()
    for sample in profile.held:
        below.update(dict.fromkeys((f.function for f in sample.frames), sample.live_bytes))
    own = {row.name: row for row in histogram.classes}
    rows = [
        RetainedRow(**vars(own.get(name, ClassRow(name, 0, 0))), retained_bytes=size)
        for name, size in by_magnitude(below)
    ]
    stacks = [_as_held(sample) for sample in profile.held[:MOST_STACKS]]
    least = live_bytes(profile.positive) * SMALLEST_BRANCH
    return Analysis(
        **vars(replace(histogram, classes=rows)),
        reachable_bytes=histogram.total_bytes,
        native_bytes=0,
        biggest=[Sized(each.id, each.class_, each.retained_bytes) for each in stacks],
        suspects=stacks,
        leaks=[],
        duplicates=[],
        bitmaps=[],
        tree=_branch("all", profile.positive, 0, least) if tree else None,
        holder_bytes={r.name: r.shallow_bytes for r in own.values() if r.shallow_bytes >= least}
        if tree
        else None,
        least_holder_bytes=int(least) if tree else None,
    )


def why(profile: ProfileDump, what: str | int) -> list[Held]:
    """The largest stacks that pass through a function or an address."""
    found = [
        sample for sample in profile.held if any(_is_called(frame, what) for frame in sample.frames)
    ]
    if not found:
        raise NotFound(
            f"no stack that holds memory has a function {what}; `ddms analyze` shows them"
        )
    left_out = len(found) - MOST_CALLERS
    notes = [f"{left_out:,} smaller stacks are left out."] if left_out > 0 else []
    return Page(map(_as_held, found[:MOST_CALLERS]), len(found), notes)


def _is_called(frame: Frame, what: str | int) -> bool:
    name = frame.function.partition("(")[0]
    return what in (frame.function, name, frame.address) or name.endswith((f"::{what}", f".{what}"))


def _as_held(sample: Sample) -> Held:
    path = [Step(f.place, f.function, hex(f.address), 1) for f in reversed(sample.frames)]
    top, count = path[-1], sample.live_allocations
    return Held(top.id, top.class_, sample.live_bytes, count, 0, path, [], name=top.class_)


def _branch(name: str, samples: list[Sample], depth: int, least: float) -> Branch:
    callees = defaultdict[str, list[Sample]](list)
    for sample in samples:
        if depth < min(len(sample.frames), DEEPEST):
            callees[sample.frames[-1 - depth].function].append(sample)
    children = [
        _branch(callee, part, depth + 1, least)
        for callee, part in sorted(callees.items(), key=lambda item: -live_bytes(item[1]))
        if live_bytes(part) >= least
    ]
    return Branch("0x0", name, live_bytes(samples), "", 1, children)
