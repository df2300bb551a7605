"""The process that compares a check's dumps, so that the tests' own never loads NumPy or LLVM.

It reads a question of `dumps.DumpSeries` as JSON, and prints an `Outcome` and its holders' probes.
"""

import gc
import io
import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace

from ddms_server import heap
from ddms_server.cli.gates.accepted_leaks import AcceptedLeaks
from ddms_server.cli.render import finding_reports, process_growth
from ddms_server.heap.answers.outside_heap import OVERHEAD
from ddms_server.heap.answers.verdict import gain_of
from ddms_server.model.advice import on_linux
from ddms_server.model.courses import EVEN
from ddms_server.model.memory_account import MALLOC
from ddms_server.model.probes import Probe
from ddms_server.model.sightings import Sightings, merged_lines
from ddms_server.model.text import format_size
from ddms_server.testing.counters import POINTER_BYTES, Gain
from ddms_server.testing.outcome import Outcome, Terms
from ddms_server.testing.runners import is_runners

MOST_HOLDERS = 3  # in a failure's message
SMALLEST_BLOCK = 16  # bytes, of either allocator
# Allocators take up to twice what a dump gives as an object's size, and tables grow in steps.
MOST_OVERHEAD = 4
SURE_BYTES = 8 << 10  # from dump to dump; malloc's caches make its count uncertain by some KiB


def judge(
    paths: list[str], repeats: int, gains: list[Gain], terms: Terms, seen: Sequence[Sightings] = ()
) -> tuple[Outcome, list[Probe]]:
    """Return whether the work leaks, and the probes of the holders that are named if it does.

    `gains` are those of the counters, from dump to dump. The same probes may have `seen` lines.
    """
    # Given the repeats, a diff takes less than a pointer for each of them to be chance.
    is_by_bytes = 0 < _buffered_pace(gains, repeats) < POINTER_BYTES
    whole = heap.diff(*paths, repeats=None if is_by_bytes else repeats, probes=True)
    object_bytes = _object_gain(whole)
    unowned_bytes = sum(each.bytes for each in gains) - OVERHEAD * object_bytes
    of_the_work = replace(
        whole,
        holders=[each for each in whole.holders if not is_runners(each.path, terms.runner_modules)],
        # What the counters did not see as well was gained while a dump was taken.
        outside_heap=[
            each for each in whole.outside_heap if 0 < each.unexplained_bytes <= 2 * unowned_bytes
        ],
    )
    diff = AcceptedLeaks(terms.ignore, None).set_aside_in(of_the_work)
    watched = [each for each in diff.holders[:MOST_HOLDERS] if each.probe]
    if seen:
        with heap.Heap(paths[-1]) as last:
            for holder, sightings in zip(watched, last.lines(list(seen)), strict=True):
                holder.lines = merged_lines(holder.lines, sightings)
    outcome = _outcome_of(diff, repeats, gains, terms, object_bytes=object_bytes)
    return outcome, [each.probe for each in watched if each.probe]


def _outcome_of(
    diff: heap.Diff, repeats: int, gains: list[Gain], terms: Terms, *, object_bytes: int
) -> Outcome:
    all_repeats = repeats * len(gains)
    if diff.verdict == "growing":
        pace = format_size(gain_of(diff, "growing") / all_repeats)
        headline = f"It leaks: {pace} for each repeat, over {all_repeats:,} repeats."
        return Outcome("growing", f"{headline}\n{_findings(diff)}")
    if diff.verdict == "unknown":
        return Outcome("unknown", f"{_doubt(diff)}\n{_findings(diff)}".strip())
    if (buffered := _buffered_pace(gains, repeats)) and not diff.accepted:
        return Outcome("growing", f"It leaks: a bytearray gains {buffered} B for each repeat.")
    if MALLOC in terms.ignore or diff.accepted_outside_heap:
        return Outcome("steady")
    return _by_allocators([each.used_bytes for each in gains], repeats, object_bytes=object_bytes)


def _buffered_pace(gains: list[Gain], repeats: int) -> int:
    """Return the bytes that bytearrays gained for each repeat, in the step that gained least."""
    return max(min(each.buffered_bytes for each in gains), 0) // repeats


def _doubt(diff: heap.Diff) -> str:
    if not (gain := gain_of(diff, "unsettled")):
        return diff.verdict_text
    return f"It gained {format_size(gain)}, but unevenly; allow it more `seconds`."


def _findings(diff: heap.Diff) -> str:
    """Return what grew, in the words of `ddms diff`."""
    with redirect_stdout(io.StringIO()) as text:
        for holder in diff.holders[:MOST_HOLDERS]:
            finding_reports.growth(holder)
        if len(diff.holders) > MOST_HOLDERS:
            print(f"... and {len(diff.holders) - MOST_HOLDERS} more holders")
        is_sure = diff.verdict == "growing"
        parts = [each for each in diff.outside_heap if each.course == "growing" or not is_sure]
        process_growth.outside_heap(replace(diff, outside_heap=parts))
    return text.getvalue().rstrip()


def _object_gain(diff: heap.Diff) -> int:
    """Return what the dumps' objects gained, with what they own outside the heap."""
    of_holders = sum(max(each.bytes_delta, 0) for each in diff.holders + diff.levelled_off)
    return max(diff.bytes_delta + diff.native_bytes_delta, of_holders)


def _by_allocators(counted_bytes: list[int], repeats: int, *, object_bytes: int) -> Outcome:
    """Return the verdict on native memory that no dump shows, from the allocators' counts."""
    least, total = min(counted_bytes), sum(counted_bytes)
    if least < SMALLEST_BLOCK * repeats or total < MOST_OVERHEAD * object_bytes:
        return Outcome("steady")
    is_sure, is_even = least >= SURE_BYTES, least >= EVEN * max(counted_bytes)
    if not is_sure and not is_even:
        return Outcome("steady")
    all_repeats = repeats * len(counted_bytes)
    pace = f"{format_size(total / all_repeats)} for each repeat, over {all_repeats:,} repeats"
    if not (is_sure and is_even):
        doubt = f"It gained {pace}, which may be chance; allow it more `seconds`."
        return Outcome("unknown", doubt)
    return Outcome(
        "growing",
        f"It leaks: {pace}.\n"
        "Outside the heap, it is in use, and no object owns it: native code has not freed it, "
        "or has leaked a reference." + on_linux("\n  Next: ddms native -- COMMAND"),
    )


if __name__ == "__main__":
    gc.disable()  # collections while the analyser loads take time, and free nothing
    question = json.load(sys.stdin)
    outcome, probes = judge(
        paths=question["paths"],
        repeats=question["repeats"],
        gains=[Gain(*each) for each in question["gains"]],
        terms=Terms(*question["terms"]),
        seen=list(map(Sightings.from_json, question["seen"])),
    )
    print(json.dumps({"outcome": outcome, "probes": [each.to_json() for each in probes]}))
    gc.freeze()  # or Python collects as it exits, while the test waits
