"""The answers. `to_json` gives what the commands print, where `class_` is `class`."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeVar

from ddms_server.model.bound import Bound
from ddms_server.model.courses import Course
from ddms_server.model.holder_names import HolderName, Term
from ddms_server.model.lines import Line, Place
from ddms_server.model.mechanism import Mechanism
from ddms_server.model.memory_account import MemoryAccount
from ddms_server.model.probes import Probe
from ddms_server.model.serial import Serializable
from ddms_server.model.thread_census import ThreadCensus

T = TypeVar("T")

SHOWN_IN_REPR = 20

DumpedRuntime = Literal["android", "jvm", "python", "native", "v8", "hermes", "julia", "ark"]
Verdict = Literal["growing", "steady", "unknown"]
TextRole = Literal["string", "value", "detail"]

# Even in a healthy program, the interpreter, its allocator's slack and the libraries' own data
# leave up to this much unexplained.
USUAL_UNEXPLAINED_BYTES = 48 << 20


def is_much_unexplained(unexplained_bytes: int, process_bytes: int) -> bool:
    return unexplained_bytes >= max(USUAL_UNEXPLAINED_BYTES, process_bytes / 3)


@dataclass
class Result(Serializable):
    """An answer, or a part of one that is also given by itself."""


@dataclass
class ClassRow:
    name: str
    instances: int
    shallow_bytes: int


@dataclass
class FunctionRow(ClassRow):
    """Closures or calls that are named by their function. `id` is that of one of them."""

    id: str


@dataclass
class RetainedRow(ClassRow):
    retained_bytes: int


@dataclass
class Histogram(Result):
    """`notes` are sentences for the reader, on what the figures leave out or may get wrong.

    `process_bytes` is the process's own figure for its private memory, and `unexplained_bytes` the
    part of that which is in no object of the dump. Only a Python dump tells the latter.
    `account` divides that memory into parts. Each of the three is None if the dump lacks it.
    `omitted_bytes` is raw data that the agent found, but left out to keep the dump within 4 GiB.
    It always leaves out garbage, of which it found `omitted_garbage_bytes`.
    `peak_bytes` is the most that a Python process or a native program has had, if the dump says.
    `suspicious_bytes` is `unexplained_bytes` if a healthy program has less, and at least
    `omitted_bytes`. A `redacted` dump has no texts and hardly any numbers.

    If it `is_profile`, its rows are functions and it counts allocations. `part_titles` has, by
    name, what to call the rows that are no classes but the insides of other objects.
    """

    runtime: DumpedRuntime
    partial: bool
    dumps_in_file: int
    counts: dict[str, int]
    total_bytes: int
    heaps: dict[str, int]
    classes: Sequence[ClassRow]
    notes: list[str] = field(default_factory=list, kw_only=True)
    process_bytes: int | None = field(default=None, kw_only=True)
    unexplained_bytes: int | None = field(default=None, kw_only=True)
    account: MemoryAccount | None = field(default=None, kw_only=True)
    omitted_garbage_bytes: int = field(default=0, kw_only=True)
    omitted_bytes: int = field(default=0, kw_only=True)
    peak_bytes: int | None = field(default=None, kw_only=True)
    redacted: bool = field(default=False, kw_only=True)
    is_profile: bool = field(default=False, kw_only=True)
    part_titles: dict[str, str] = field(default_factory=dict, kw_only=True)
    # These follow from the others. They are fields so that the JSON has them.
    object_count: int = field(default=0, kw_only=True)
    suspicious_bytes: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        self.object_count = sum(count for kind, count in self.counts.items() if kind != "classes")
        unexplained = self.unexplained_bytes or 0
        is_much = is_much_unexplained(unexplained, self.process_bytes or 0)
        self.suspicious_bytes = max(unexplained if is_much else 0, self.omitted_bytes)

    @staticmethod
    def of_rows(
        runtime: DumpedRuntime, rows: list[ClassRow], instances: int, arrays: int = 0
    ) -> "Histogram":
        """For a format that has no class records, and no arrays of numbers."""
        counts = {"classes": 0, "instances": instances, "object_arrays": arrays}
        total = sum(row.shallow_bytes for row in rows)
        return Histogram(runtime, False, 1, counts | {"primitive_arrays": 0}, total, {}, rows)


@dataclass
class Step:
    """`count` above 1 stands for that many objects in a row, of which this is the last.

    Unless `via` `is_field`, it is a kind of root, an entry in brackets or a local variable. For
    `why` and `show`, a function or a call has its `place`. `title` is as in `Item`.
    """

    via: str
    class_: str
    id: str
    count: int
    is_field: bool = False
    place: Place | None = field(default=None, metadata={"rare": True})
    title: str | None = field(default=None, metadata={"rare": True})


@dataclass
class StackLine:
    """A frame of a profile's stack; or if it is `folded`, the outermost of that many in a row.

    `function` is its name among the `classes`, and `title` a shorter one.
    """

    function: str
    title: str
    place: str
    folded: int


@dataclass
class Sized:
    id: str
    class_: str
    retained_bytes: int


@dataclass
class Held(Sized, Result):
    """An object and the reason that it lives; or `instances` of a class, by their largest.

    `name` is its `holder` in words, and `how` adds to that. `identity` is the same for that holder
    in other dumps. `summary` is `holds` in a line, and `short_path` is `short_steps` in words. A
    leak has a `reason`, a lasting `signature`, and if it is the framework's, a `known` name.

    In a profile `path` has every frame, and `stack` is that for a reader, innermost first. For
    `why`, `place`, `class_place` and `title` are as in `Shown`.
    """

    instances: int
    native_bytes: int
    path: list[Step]
    holds: list[FunctionRow | ClassRow]
    reason: str | None = None
    _: KW_ONLY
    name: str = ""
    holder: HolderName | None = None
    identity: str | None = None
    how: str | None = None
    summary: str = ""
    samples: list[str] = field(default_factory=list)
    short_path: str = ""
    short_steps: list[Term] = field(default_factory=list)
    allocated_at: str | None = None
    mechanism: Mechanism | None = None
    signature: str | None = None
    known: str | None = None
    stack: list[StackLine] | None = None
    lines: list[Line] = field(default_factory=list)
    place: Place | None = field(default=None, metadata={"rare": True})
    class_place: Place | None = field(default=None, metadata={"rare": True})
    title: str | None = field(default=None, metadata={"rare": True})


@dataclass
class HolderSize:
    identity: str
    name: str
    bytes: int


@dataclass
class Duplicate:
    """`id` is that of one copy."""

    class_: str
    text: str | None
    copies: int
    wasted_bytes: int
    holder: str = ""
    id: str | None = None


@dataclass
class SparseCollections:
    """`state` is `empty` or `oversized`. `id` is that of one of them."""

    class_: str
    holder: str
    state: str
    instances: int
    wasted_bytes: int
    id: str | None = None


@dataclass
class Bitmap(Sized):
    width: int | None
    height: int | None
    native_bytes: int


@dataclass
class Branch(Sized):
    """Part of the dominator tree: one object, or `instances` of a class by their largest.

    `Heap.dominators` opens it by its `id` and `levels`.
    """

    via: str
    instances: int
    children: "list[Branch]"
    levels: int = 0


@dataclass
class Analysis(Histogram):
    """`soft_bytes` and `finalizer_bytes` are parts of `reachable_bytes`.

    `leak_rules` names what could have been found to be a certain leak in this dump, which
    `needs_mapping` if minified names hide some of that. With a `tree` come `holder_sizes`, and the
    same by name as `holder_bytes`; a holder that they lack has under `least_holder_bytes`. Only a
    dump that `shows_capacity` can have `sparse_collections`.
    """

    classes: Sequence[RetainedRow]
    reachable_bytes: int
    native_bytes: int
    biggest: list[Sized]
    suspects: list[Held]
    leaks: list[Held]
    duplicates: list[Duplicate] | None  # which a redacted dump cannot tell
    bitmaps: list[Bitmap]
    tree: Branch | None = None
    _: KW_ONLY
    soft_bytes: int = 0
    finalizer_bytes: int = 0
    leak_rules: list[str] = field(default_factory=list)
    needs_mapping: bool = False
    sparse_collections: list[SparseCollections] = field(default_factory=list)
    shows_capacity: bool = False
    holder_sizes: list[HolderSize] | None = None
    holder_bytes: dict[str, int] | None = None
    least_holder_bytes: int | None = None
    sampling_interval: int | None = None  # a profile's, with a `tree`


@dataclass
class Item(Result):
    """An object. `length` is that of a collection, if it need not be counted.

    A number in a collection has no `id`. What is not `reachable` is garbage, and retains nothing.
    `text_role` says whether `text` is a `string`, a `value` that says all, such as a number, or a
    `detail` that adds to the class's name. It is None if there is no text, or it adds nothing.
    `title` is what to call it, where the name of its class is not in its language's words.
    """

    id: str | None
    class_: str
    shallow_bytes: int
    retained_bytes: int
    text: str | None
    length: int | None
    reachable: bool
    text_role: TextRole | None = field(default=None, kw_only=True)
    title: str | None = field(default=None, kw_only=True, metadata={"rare": True})


@dataclass
class NamedItem(Item):
    """An object and the name of a reference to or from it, which may be `weak`."""

    name: str | None
    weak: bool = False


@dataclass
class PlainField:
    """A field that holds no object. What JSON has no number for, such as NaN, is text."""

    name: str
    value: bool | int | float | str | None


@dataclass
class BlankedField(PlainField):
    """A field whose value was redacted."""

    redacted: bool


@dataclass
class MissingField(PlainField):
    """A field that refers to an object that the dump lacks."""

    missing: bool


@dataclass
class Pair:
    """In a list or a set there is no `key`."""

    index: int
    key: Item | None
    value: Item | None


@dataclass
class Shown(Item):
    """Each list is one page, from `skip` on. The counts are of the whole lists.

    A collection that may have more entries than the `entry_count` in the dump has no `length`.

    `dominator` is the nearest object through which every path to this one leads; None if only the
    roots are. `dominates` has the objects for which that is this one, largest first, and `holds`
    the largest classes among all that it retains. `part_titles` are those of the histogram.

    A function, a call or a class has its `place` in the source, and another object a `class_place`.
    """

    skip: int
    fields: list[BlankedField | MissingField | PlainField | NamedItem]
    field_count: int
    entries: list[Pair] | None
    entry_count: int
    has_keys: bool
    referrers: list[NamedItem]
    referrer_count: int
    path: list[Step]
    dominator: Item | None
    dominates: list[Item]
    dominated_count: int
    holds: list[ClassRow]
    native_bytes: int
    notes: list[str]
    redacted: bool = False
    place: Place | None = None
    class_place: Place | None = None
    part_titles: dict[str, str] = field(default_factory=dict)


@dataclass
class OpenedBranch(Result):
    """`branch` has its largest descendants, and `trail` its nearest ancestors, outermost first.

    `parts` is a page of all the branches just below it, and `members` one of a group's objects.
    """

    trail: list[Branch]
    branch: Branch
    parts: list[Branch]
    part_count: int
    members: list[Item]


@dataclass
class Local(Item):
    """`held_bytes` is at least `retained_bytes`: it adds what only its thread's locals share."""

    name: str | None
    held_bytes: int


@dataclass
class Frame:
    """`file` and `line` are as the dump has them. `place` has the path on this machine, if any."""

    function: str
    file: str | None
    line: int | None
    locals: list[Local]
    place: Place | None = field(default=None, metadata={"rare": True})


@dataclass
class ThreadGroup:
    """All the threads that have one stack. `other_names` are a few, besides the largest's."""

    count: int
    retained_bytes: int
    other_names: list[str]


@dataclass
class Thread(Result):
    """`retained_bytes` is what only its object and its locals reach. Frames begin innermost."""

    id: str | None
    name: str
    retained_bytes: int
    out_of_memory: bool
    frames: list[Frame]
    group: ThreadGroup | None = field(default=None, metadata={"rare": True})


class Page(list[T]):
    """A list that may be part of a longer one, of `total` items. `notes` say what it may lack."""

    def __init__(self, items: Iterable[T], total: int, notes: Iterable[str] = ()) -> None:
        super().__init__(items)
        self.total, self.notes = total, list(notes)

    def __repr__(self) -> str:
        """Short enough for a notebook."""
        more = [f"... {len(self) - SHOWN_IN_REPR:,} more"] if len(self) > SHOWN_IN_REPR else []
        return "[" + ",\n ".join([*map(repr, self[:SHOWN_IN_REPR]), *more]) + "]"


class Rows(Page[dict[str, Any]]):
    """The result of a query. `pandas.DataFrame(rows)` takes it. `id_columns` hold objects' ids."""

    def __init__(self, rows: Iterable[dict[str, Any]], total: int, columns: list[str]) -> None:
        super().__init__(rows, total)
        self.columns = columns
        self.id_columns: list[str] = []


@dataclass
class Growth:
    """`held_instances_delta` leaves garbage out. It is None for dumps that cannot be matched.

    `new_instances` counts the objects whose id and class were not in the first dump. Where ids are
    addresses, as in Python and Julia, it is a lower bound, since those are reused.
    """

    name: str
    instances_delta: int
    bytes_delta: int
    instances: int
    new_instances: int | None = None
    held_instances_delta: int | None = None


@dataclass
class HolderGrowth:
    """`id`, `path` and `retained_bytes` are of the last dump. Bytes outside the heap count too.

    `bytes` has its size in each dump. If it takes memory in steps, as a pool does, `used_bytes` has
    how much of that it used. `earlier_id` is that of the same holder in the first dump, if any.
    If it is a group of threads, `new_threads` counts those that it has gained. If it gains only
    the new entries of a cache or a queue, `bound` says where that stops.

    `lines` are those that bear on it, most telling first, and `probe` says how to watch it,
    if that was asked for.
    """

    name: str
    id: str
    path: list[Step]
    short_path: str
    bytes_delta: int
    entries_delta: int | None
    retained_bytes: int
    earlier_id: str | None = None
    stack: list[StackLine] | None = None
    holder: HolderName | None = None
    identity: str | None = None
    _: KW_ONLY
    bytes: list[int] = field(default_factory=list)
    used_bytes: list[int] | None = None
    course: Course = "unsettled"
    mechanism: Mechanism | None = None
    new_threads: ThreadCensus | None = None
    bound: Bound | None = None
    is_soft: bool = False
    lines: list[Line] = field(default_factory=list)
    probe: Probe | None = field(default=None, metadata={"rare": True})


@dataclass(kw_only=True)
class PartGrowth:
    """A part of the process's memory that grew. `bytes` has its size at each dump.

    Of its gain, `unexplained_bytes` is owned by no object, and is neither noise nor warm-up. The
    allocator merely keeps `unused_bytes_delta`, if that is known. Unreachable objects owned
    `garbage_bytes`, which `bytes` counts as if no dump had collected them.
    """

    name: str
    bytes_delta: int
    bytes: list[int]
    course: Course
    unexplained_bytes: int
    unused_bytes_delta: int | None
    garbage_bytes: int
    advice: str = ""
    next_command: str = ""


@dataclass
class Diff(Result):
    """What grew. `verdict_text` gives the `verdict` in a sentence, or what would settle it.

    `holders` has those that are growing, and then those that may be. Those that gained and then
    stopped are `levelled_off`, as are those that are filling towards a modest `bound`, and those
    whose gain `is_soft`, so that the collector can clear it. What a user has
    `accepted` is set aside, and has no say in the verdict.

    `outside_heap` has the parts of the process that grew, largest first, and
    `unexplained_growth_bytes` is what no object explains of that. It is None, as
    `process_bytes_delta` is, if the dumps lack the process's own figures. `unseen_parts` names
    those parts in which the figures are too coarse to rule out a leak. `faint_parts` rose at every
    step with no object to show, if only by too little for a verdict. More work would tell.

    `warnings` say why the dumps may not be comparable.
    They are not `of_one_runtime` if nothing in one can be matched in another. If their contents
    show that they were given out of order, `true_order` has their indexes, the earliest first.
    `held_bytes_delta` is `bytes_delta` without garbage, and None for dumps that cannot be matched.
    `is_profile` and `part_titles` are those of the last dump's histogram.
    """

    partial: bool
    total_bytes: int
    bytes_delta: int
    runtimes: list[DumpedRuntime]
    classes: list[Growth]
    notes: list[str] = field(default_factory=list, kw_only=True)
    process_bytes_delta: int | None = field(default=None, kw_only=True)
    outside_heap: list[PartGrowth] = field(default_factory=list, kw_only=True)
    unseen_parts: list[str] = field(default_factory=list, kw_only=True)
    faint_parts: list[str] = field(default_factory=list, kw_only=True)
    unexplained_growth_bytes: int | None = field(default=None, kw_only=True)
    held_bytes_delta: int | None = field(default=None, kw_only=True)
    native_bytes_delta: int = field(default=0, kw_only=True)
    holders: list[HolderGrowth] = field(default_factory=list, kw_only=True)
    unlisted_holders: int = field(default=0, kw_only=True)  # smaller ones, past the list's end
    levelled_off: list[HolderGrowth] = field(default_factory=list, kw_only=True)
    accepted: list[HolderGrowth] = field(default_factory=list, kw_only=True)
    accepted_outside_heap: list[PartGrowth] = field(default_factory=list, kw_only=True)
    verdict: Verdict = field(default="unknown", kw_only=True)
    verdict_text: str = field(default="", kw_only=True)
    warnings: list[str] = field(default_factory=list, kw_only=True)
    redacted: bool = field(default=False, kw_only=True)  # any of the dumps
    of_one_runtime: bool = field(default=True, kw_only=True)
    true_order: list[int] | None = field(default=None, kw_only=True)
    is_profile: bool = field(default=False, kw_only=True)
    part_titles: dict[str, str] = field(default_factory=dict, kw_only=True)
