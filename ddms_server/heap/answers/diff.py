"""What grew from one dump to later ones."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from ddms_server.heap.answers.dumped_process import add_process_growth, times_taken
from ddms_server.heap.answers.held_growth import held_bytes_delta, instance_corrections
from ddms_server.heap.answers.lasting_ids import new_objects
from ddms_server.heap.answers.listed_growth import ListedGrowth
from ddms_server.heap.answers.uneven_steps import doubt_what_kept_its_pace
from ddms_server.heap.answers.verdict import verdict_of
from ddms_server.heap.arrays import slabs
from ddms_server.heap.class_rows import ClassRows, by_column, differing
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.languages.opening import code_files_of, open_owners
from ddms_server.heap.languages.registry import have_one_language, language_of
from ddms_server.heap.results import ClassRow, Diff, Growth
from ddms_server.model.courses import course_of
from ddms_server.model.text import format_size

DIFFERENT_PROGRAMS = (
    "the dumps seem to be of different programs: few of their own names are the same"
)
MISORDERED = "a later dump seems to come before an earlier one; the earliest goes first"
SAME_DUMP = "the first and the last dump are the same one; take another, later"
REDACTED = (
    "A dump is redacted, so they are compared without their data. A class or a key whose name "
    "was taken out may seem to be new or gone."
)
TRACE_BYTES = 128  # for each object, in tracemalloc's tables: two small blocks and a bucket
NOTED_GARBAGE = 1 << 20  # even a dump that follows a collection has a little


def compare(
    dumps: list[IndexedDump], repeats: int | None, code: list[Path], *, probes: bool
) -> Diff:
    """Return whether the program grows, and what grew. Three or more are put in their order."""
    with ExitStack() as held:
        for dump in dumps:
            held.enter_context(dump.inputs.reading())
        result = _diff(dumps, repeats, code, probes=probes)
        # Of two, the user may well mean to see what was freed.
        if (order := result.true_order) and len(dumps) > 2:
            result = _diff([dumps[index] for index in order], repeats, code, probes=probes)
            result.true_order = order
            given = ", ".join(str(index + 1) for index in order)
            result.notes.append(f"The dumps are compared in the order of their taking: {given}.")
    result.verdict, result.verdict_text = verdict_of(result)
    return result


def _diff(dumps: list[IndexedDump], repeats: int | None, code: list[Path], *, probes: bool) -> Diff:
    histograms = [dump.histogram for dump in dumps]
    old, new = histograms[0], histograms[-1]
    ordinals = ["The first dump", *(f"Dump {n}" for n in range(2, len(dumps)))]
    ordinals.append("The last dump" if len(dumps) > 2 else "The second dump")
    notes = [f"{n}: {note}" for n, h in zip(ordinals, histograms, strict=True) for note in h.notes]
    is_redacted = any(each.redacted for each in histograms)
    if is_redacted:
        notes.append(REDACTED)
    result = Diff(
        any(each.partial for each in histograms),
        new.total_bytes,
        new.total_bytes - old.total_bytes,
        [each.runtime for each in histograms],
        [],
        notes=notes,
        redacted=is_redacted,
        warnings=_warnings(dumps, ordinals),
        is_profile=new.is_profile,
        part_titles=new.part_titles,
        of_one_runtime=have_one_language(each.runtime for each in histograms),
    )
    classes = [each.classes for each in histograms]
    fresh = corrections = None
    if result.of_one_runtime and result.is_profile:
        _compare_stacks(dumps, result)
    elif result.of_one_runtime and all(each.classes for each in histograms):
        from ddms_server.heap.answers.findings.growth import rising_holders
        from ddms_server.heap.answers.findings.new_threads import new_threads

        code_files = code_files_of(dumps[-1], code)
        heaps = [open_owners(dump, code_files_of(dump, code)) for dump in dumps[:-1]]
        heaps.append(open_owners(dumps[-1], code_files))
        _add_holders(result, rising_holders(heaps, repeats, code_files, probes=probes))
        result.notes += code_files.notes
        for holder in result.holders + result.levelled_off:
            holder.new_threads = new_threads(holder, first=heaps[0], last=heaps[-1])
        if _are_of_different_programs(heaps):
            result.warnings.append(DIFFERENT_PROGRAMS)
        else:
            times = times_taken(dumps)
            result.true_order = _order_of(times) if times else _true_order(heaps)
            if times and not repeats:  # which say that each step had the same work
                doubt_what_kept_its_pace(result, times)
        first, last = (int(each.routes.native_bytes[0]) for each in (heaps[0], heaps[-1]))
        result.native_bytes_delta = last - first
        add_process_growth(result, dumps, list(map(_bytes_beside_objects, heaps)))
        held = result.held_bytes_delta = held_bytes_delta(heaps[0], heaps[-1])
        if abs(held - result.bytes_delta) >= NOTED_GARBAGE:
            change = f"{'grew' if held >= 0 else 'shrank'} by {format_size(abs(held))}"
            result.notes.append(f"Without garbage and compiled code, the heap {change}.")
        tables, fresh = _comparable_classes(heaps)
        corrections = instance_corrections(heaps[0], heaps[-1])
        counted = chain(corrections.items(), (fresh or {}).items())
        classes = [*differing(tables, and_named=(name for name, count in counted if count))]
    if result.true_order:
        result.warnings.append(MISORDERED)
    result.classes = _growing_classes(classes, fresh, corrections)
    return result


def _bytes_beside_objects(heap: Owners) -> int:
    """Return what the objects cost outside the heap: what they own, and their traces."""
    traces = TRACE_BYTES * heap.objects.graph.root if heap.objects.is_traced else 0
    return int(heap.routes.native_bytes[0]) + traces


def _compare_stacks(dumps: list[IndexedDump], result: Diff) -> None:
    """Add to the result what only profiles can say."""
    from ddms_server.heap.answers import profile, profile_growth, profile_order

    profiles = [profile.CallProfile(dump).samples for dump in dumps]
    _add_holders(result, profile_growth.rising_stacks(profiles))
    if profile_order.are_of_different_programs(profiles):
        result.warnings.append(DIFFERENT_PROGRAMS)
    else:
        result.true_order = _order_of(profile_order.ages_of(profiles))


def _add_holders(result: Diff, growth: ListedGrowth) -> None:
    result.holders, result.levelled_off = growth.holders, growth.levelled_off
    result.unlisted_holders = growth.unlisted
    if growth.unlisted:
        result.notes.append(f"Smaller holders that gained are not listed: {growth.unlisted:,}.")


def _warnings(dumps: list[IndexedDump], ordinals: list[str]) -> list[str]:
    """Return what is wrong with the choice of files."""
    found = [
        f"{ordinal.lower()} is the first of {count} in its file; "
        "take out the one to compare with `ddms export FILE --which N -o OTHER`"
        for dump, ordinal in zip(dumps, ordinals, strict=True)
        if (count := dump.histogram.dumps_in_file) > 1
    ]
    return [*found, SAME_DUMP] if _are_the_same(dumps[0], dumps[-1]) else found


def _are_the_same(one: IndexedDump, other: IndexedDump) -> bool:
    """Return whether they have the same bytes, though one may be a copy, or compressed."""
    if one.histogram != other.histogram or len(one.data) != len(other.data):
        return False
    return all(np.array_equal(one.data[slab], other.data[slab]) for slab in slabs(len(one.data)))


def _comparable_classes(
    heaps: list[Owners],
) -> tuple[list[ClassRows[ClassRow]], Counter[str] | None]:
    """Return each heap's classes; and if ids last, how many of each are new in the last heap."""
    objects = [heap.objects for heap in heaps]
    language = language_of(objects[0].runtime)
    graphs = [each.graph for each in objects]
    classes = [by_column(each.index.dump.histogram.classes) for each in objects]
    if language.graphs_named_alike:
        graphs = language.graphs_named_alike(objects)
        classes = list(map(_classes_in, graphs))
    first, last = graphs[0], graphs[-1]
    do_ids_last = language.has_lasting_ids and language.share_ids(first, last)
    return classes, new_objects(first, last) if do_ids_last else None


def _classes_in(graph: Graph) -> ClassRows[ClassRow]:
    """Return a row for each kind that has any bytes."""
    counts, sizes = np.bincount(graph.kinds), np.bincount(graph.kinds, weights=graph.sizes)
    kinds = np.flatnonzero(sizes)
    names = map(graph.kind_names.__getitem__, kinds.data)
    return ClassRows.of(ClassRow, names, counts[kinds], sizes[kinds])


def _growing_classes(
    classes: list[Sequence[ClassRow]], fresh: Counter[str] | None, corrections: Counter[str] | None
) -> list[Growth]:
    tables = [{row.name: row for row in each} for each in classes]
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
        if corrections is not None:
            row.held_instances_delta = row.instances_delta + corrections[name]
        is_growing = course_of([each.shallow_bytes for each in steps], noise=1) == "growing"
        has_changed = row.instances_delta or row.bytes_delta or row.new_instances
        has_changed = has_changed or row.held_instances_delta
        if is_growing or (has_changed and len(steps) == 2):
            rows.append(row)
    return sorted(rows, key=lambda row: (-row.bytes_delta, row.name))


def _are_of_different_programs(heaps: list[Owners]) -> bool:
    programs = [each.words.program() for each in heaps]
    return any(a and b and 2 * len(a & b) < min(len(a), len(b)) for a, b in pairwise(programs))


def _true_order(heaps: list[Owners]) -> list[int] | None:
    """Return the heaps' indexes by age; or None if they are in order, or that cannot be told."""
    language = language_of(heaps[0].objects.runtime)
    if not (order := _order_of([language.age(each.objects) for each in heaps])):
        return None
    graphs = [each.objects.graph for each in heaps]
    return order if all(language.share_ids(*pair) for pair in pairwise(graphs)) else None


def _order_of(ages: list[int]) -> list[int] | None:
    """Return the indexes by rising age; or None if they are in order, or an age is unknown (0)."""
    if not all(ages) or ages == sorted(ages):
        return None
    return sorted(range(len(ages)), key=ages.__getitem__)
