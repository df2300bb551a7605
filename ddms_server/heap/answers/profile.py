"""The answers of a pprof heap profile, which has stacks of functions and no objects."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple, NoReturn, cast

from ddms_server.callstacks.folding import LACKS_LINES, Finding, Stack, findings
from ddms_server.callstacks.names import signature, title
from ddms_server.heap.answers import lookup
from ddms_server.heap.formats.pprof import ProfileDump, by_magnitude, live_bytes
from ddms_server.heap.holders.identities import identity_of_stack
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.results import (
    Analysis,
    Branch,
    ClassRow,
    Held,
    Page,
    RetainedRow,
    Sized,
    StackLine,
    Step,
)
from ddms_server.model.class_names import classes_meant
from ddms_server.model.errors import InvalidRequest, NotFound
from ddms_server.model.lines import Line, Place
from protocol.pprof import ProfileFrame, Sample

MOST_STACKS = 20  # as many as a heap's largest objects
MOST_CALLERS = 100  # each is sent with every frame
SHOWN_CALLERS = 3  # of a line; a finding has its whole stack too
DEEPEST = 100  # levels of the call tree, which is built and read by recursion
SMALLEST_BRANCH = 0.002  # of the live bytes: two pixels or so of a flame graph


class CallProfile:
    """Its answers have the shapes of a heap's, with functions for classes and stacks for paths."""

    def __init__(self, dump: IndexedDump) -> None:
        self._dump = dump

    @property
    def samples(self) -> ProfileDump:
        return cast(ProfileDump, self._dump.records)

    @property
    def owners(self) -> NoReturn:
        raise InvalidRequest("a native profile has stacks and no objects; see `ddms analyze`")

    def analysis(self) -> Analysis:
        histogram = self.samples.histogram()
        own = {row.name: row for row in histogram.classes}
        rows = [
            RetainedRow(**vars(own.get(name, ClassRow(name, 0, 0))), retained_bytes=size)
            for name, size in self._bytes_with_callees()
        ]
        found = findings(self.samples.held)[:MOST_STACKS]
        stacks = list(map(as_held, found))
        if any(each.stack.may_hide_own for each in found):
            histogram.notes.append(f"In some stacks {LACKS_LINES}.")
        return Analysis(
            **vars(replace(histogram, classes=rows)),
            reachable_bytes=histogram.total_bytes,
            native_bytes=0,
            biggest=[Sized(each.id, each.class_, each.retained_bytes) for each in stacks],
            suspects=stacks,
            leaks=[],
            duplicates=[],
            bitmaps=[],
        )

    def with_tree(self, analysis: Analysis) -> Analysis:
        """Return the analysis with the top of the call tree, and each function's own bytes."""
        gains, rows = self.samples.positive, self._dump.histogram.classes
        least = live_bytes(gains) * SMALLEST_BRANCH
        tree = _branch("all", list(map(_folded_path, gains)), depth=0, least=least)
        sizes = {row.name: row.shallow_bytes for row in rows if row.shallow_bytes >= least}
        sized = replace(analysis, holder_bytes=sizes, least_holder_bytes=int(least))
        return replace(sized, tree=tree, sampling_interval=self.samples.interval)

    def why(self, what: str | int) -> list[Held]:
        """Return the largest stacks that pass through a function or an address."""
        if isinstance(what, str) and what.startswith(("0x", "@")) and lookup.is_id(what):
            what = lookup.parse_id(what)
        found = [
            each for each in self.samples.held if any(_is_called(f, what) for f in each.frames)
        ]
        if not found:
            raise NotFound(
                f"no stack that holds memory has a function {what}; `ddms analyze` shows them"
            )
        left_out = len(found) - MOST_CALLERS
        notes = [f"{left_out:,} smaller stacks are left out."] if left_out > 0 else []
        largest = (
            Finding(Stack(sample.frames), sample.live_bytes, sample.live_allocations)
            for sample in found[:MOST_CALLERS]
        )
        return Page(map(as_held, largest), len(found), notes)

    def names_meant(self, name: str, *, subclasses: bool) -> Page[str]:
        functions = classes_meant(name, [function for function, _ in self._bytes_with_callees()])
        return Page(functions, len(functions))

    def _bytes_with_callees(self) -> list[tuple[str, int]]:
        """Return each function with the bytes of all the stacks that have it, largest first."""
        sizes = Counter[str]()
        for sample in self.samples.held:
            functions = (signature(frame.function) for frame in sample.frames)
            sizes.update(dict.fromkeys(functions, sample.live_bytes))
        return by_magnitude(sizes)


def _stack_lines(finding: Finding) -> list[StackLine]:
    return [
        StackLine(signature(frame.function), title(frame.function), frame.place, folded)
        for frame, folded in finding.lines
    ]


def _is_called(frame: ProfileFrame, what: str | int) -> bool:
    function = frame.function
    name = title(function).replace("<…>", "")
    is_named = what in (function, signature(function), title(function), function.partition("(")[0])
    return is_named or what in (name, frame.address) or name.endswith((f"::{what}", f".{what}"))


def _path_of(stack: Stack) -> list[Step]:
    return [Step(f.place, signature(f.function), hex(f.address), 1) for f in reversed(stack.frames)]


def as_held(finding: Finding) -> Held:
    """Return a stack in the shape of a heap's suspect."""
    stack = finding.stack
    return Held(
        id=hex(stack.own.address),
        class_=signature(stack.own.function),
        retained_bytes=finding.live_bytes,
        instances=finding.live_allocations,
        native_bytes=0,
        path=_path_of(stack),
        holds=[],
        name=stack.title,
        short_path=stack.in_one_line(),
        stack=_stack_lines(finding),
        identity=identity_of_stack([frame.function for frame in stack.outwards]),
        lines=_allocating_lines(finding),
    )


def _allocating_lines(finding: Finding) -> list[Line]:
    """Return the line of the user's own frame, with its callers; none if it has no line."""
    own, *outer = finding.stack.outwards
    if not (own.file and own.line):
        return []
    with_lines = (frame for frame in outer if frame.file and frame.line)
    callers = [Place(frame.file, frame.line, title(frame.function)) for frame in with_lines]
    line = Line(
        own.file,
        own.line,
        title(own.function),
        kind="allocates",
        evidence="sampled",
        count=finding.live_allocations,
        callers=callers[:SHOWN_CALLERS],
    )
    return [line]


class _Path(NamedTuple):
    functions: list[str]  # outermost first
    live_bytes: int


def _folded_path(sample: Sample) -> _Path:
    lines = reversed(Stack(sample.frames).lines)
    return _Path([signature(line.frame.function) for line in lines], sample.live_bytes)


def _branch(name: str, paths: list[_Path], depth: int, least: float) -> Branch:
    callees, sizes = defaultdict[str, list[_Path]](list), Counter[str]()
    for path in paths:
        if depth < min(len(path.functions), DEEPEST):
            callees[path.functions[depth]].append(path)
            sizes[path.functions[depth]] += path.live_bytes
    children = [
        _branch(callee, callees[callee], depth + 1, least)
        for callee, size in sizes.most_common()
        if size >= least
    ]
    return Branch("0x0", name, sum(path.live_bytes for path in paths), "", 1, children)
