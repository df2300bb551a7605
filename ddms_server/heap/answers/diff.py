"""What grew from one dump to later ones."""

from collections import Counter
from itertools import pairwise
from typing import cast

from ddms_server.heap.answers.lasting_ids import LASTING_IDS, last_v8_id, new_objects, share_v8_ids
from ddms_server.heap.formats.pprof import ProfileDump
from ddms_server.heap.holders.opening import open_owners
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.index.indexed_dump import File, IndexedDump
from ddms_server.heap.objects.hprof import HprofObjects
from ddms_server.heap.results import ClassRow, Diff, Growth, Histogram, is_much_unexplained
from ddms_server.model.errors import InvalidRequest
from ddms_server.model.questions import MOST_COMPARED
from ddms_server.model.text import format_size

DIFFERENT_PROGRAMS = (
    "the dumps seem to be of different programs: few of their own names are the same"
)
MISORDERED = "a later dump seems to come before an earlier one; the earliest goes first"

_FAMILIES = {"android": "jvm"}  # an exported dump of Android's reads as a JVM's


def diff(
    before: File,
    after: File,
    *later: File,
    mapping: File | None = None,
    metadata: File | None = None,
) -> Diff:
    """From the first dump to the last: by holder and by class, largest growth first.

    With `later` dumps, only what grew at every step is listed.
    """
    if len(later) + 2 > MOST_COMPARED:
        raise InvalidRequest(f"at most {MOST_COMPARED} dumps can be compared; leave some out")
    dumps = [IndexedDump(file, mapping, metadata) for file in (before, after, *later)]
    histograms, fresh = _comparable_histograms(dumps)
    old, new = histograms[0], histograms[-1]
    rows = _growing_classes(histograms, fresh)
    ordinals = ["The first dump", *(f"Dump {n}" for n in range(2, len(dumps)))]
    ordinals.append("The last dump" if later else "The second dump")
    notes = [f"{n}: {note}" for n, h in zip(ordinals, histograms, strict=True) for note in h.notes]
    unexplained = _unexplained_growth(old, new)
    if unexplained:
        notes.append(f"The process also gained {format_size(unexplained)} that is in no object.")
    result = Diff(
        any(each.partial for each in histograms),
        new.total_bytes,
        new.total_bytes - old.total_bytes,
        [each.runtime for each in histograms],
        rows,
        notes=notes,
        unexplained_growth_bytes=unexplained,
        of_one_runtime=len({_FAMILIES.get(each.runtime, each.runtime) for each in histograms}) == 1,
    )
    has_objects = "native" not in result.runtimes and all(each.classes for each in histograms)
    if has_objects and result.of_one_runtime:
        from ddms_server.heap.answers.findings.growth import growing_holders

        heaps = list(map(open_owners, dumps))
        result.holders = growing_holders(heaps)
        if _are_of_different_programs(heaps):
            result.warnings.append(DIFFERENT_PROGRAMS)
        elif order := _true_order(heaps):
            result.true_order = order
            result.warnings.append(MISORDERED)
        first, last = (int(each.routes.native_bytes[0]) for each in (heaps[0], heaps[-1]))
        result.native_bytes_delta = last - first
    elif set(result.runtimes) == {"native"}:
        from ddms_server.heap.answers.profile import growing_stacks

        result.holders = growing_stacks([cast(ProfileDump, dump.records) for dump in dumps])
    return result


def _comparable_histograms(dumps: list[IndexedDump]) -> tuple[list[Histogram], Counter[str] | None]:
    """And where objects keep their ids, how many of each class are new in the last dump."""
    histograms = [dump.histogram for dump in dumps]
    if {each.runtime for each in histograms} not in [{runtime} for runtime in LASTING_IDS]:
        return histograms, None
    from ddms_server.heap.formats.v8.dump import SnapshotDump
    from ddms_server.heap.index.building.graphs import graph_of

    last, graphs = dumps[-1].records, []
    for number, dump in enumerate(dumps[:-1]):
        dump.drop_records()  # which may have named their plain objects already
        if isinstance(dump.records, SnapshotDump) and isinstance(last, SnapshotDump):
            dump.records.name_like(last)
            histograms[number] = dump.records.histogram()
        if not number:
            graphs.append(graph_of(dump.records, dump.workspace())[0])
        dump.drop_records()
    graphs.append(graph_of(last, dumps[-1].workspace())[0])
    if histograms[0].runtime == "v8" and not share_v8_ids(*graphs):
        return histograms, None
    return histograms, new_objects(*graphs)


def _growing_classes(histograms: list[Histogram], fresh: Counter[str] | None) -> list[Growth]:
    tables = [{row.name: row for row in each.classes} for each in histograms]
    rows, absent = [], ClassRow("", 0, 0)
    for name in tables[0] | tables[-1]:
        steps = [table.get(name, absent) for table in tables]
        old, new = steps[0], steps[-1]
        row = Growth(
            name,
            new.instances - old.instances,
            new.shallow_bytes - old.shallow_bytes,
            new.instances,
            None if fresh is None else fresh[name],
        )
        is_steady = all(a.shallow_bytes < b.shallow_bytes for a, b in pairwise(steps))
        has_changed = row.instances_delta or row.bytes_delta or row.new_instances
        if is_steady or (has_changed and len(steps) == 2):
            rows.append(row)
    return sorted(rows, key=lambda row: (-row.bytes_delta, row.name))


def _are_of_different_programs(heaps: list[Owners]) -> bool:
    programs = [each.words.program() for each in heaps]
    return any(a and b and 2 * len(a & b) < min(len(a), len(b)) for a, b in pairwise(programs))


def _true_order(heaps: list[Owners]) -> list[int] | None:
    """None if it is the given one, or cannot be told."""
    ages = [_age(each) or 0 for each in heaps]
    if not all(ages) or ages == sorted(ages):
        return None
    graphs = [each.objects.graph for each in heaps if each.objects.runtime == "v8"]
    if not all(share_v8_ids(*pair) for pair in pairwise(graphs)):
        return None
    return sorted(range(len(ages)), key=ages.__getitem__)


def _age(heap: Owners) -> int | None:
    """A number that rises with time: HPROF's clock, or the last id that V8 has given out."""
    objects = heap.objects
    if isinstance(objects, HprofObjects):
        return objects.time_ms or None
    return last_v8_id(objects.graph) if objects.runtime == "v8" else None


def _unexplained_growth(old: Histogram, new: Histogram) -> int | None:
    if new.process_bytes is None or new.unexplained_bytes is None:
        return max(new.omitted_bytes - old.omitted_bytes, 0) or None
    if old.process_bytes is None or old.unexplained_bytes is None:
        return new.suspicious_bytes  # for all we know, it is all new
    growth = max(new.unexplained_bytes - old.unexplained_bytes, 0)
    is_much = is_much_unexplained(growth, new.process_bytes - old.process_bytes)
    return growth if is_much or new.suspicious_bytes else 0
