"""What a comparison learns from the facts that its dumps carry about their process."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import combinations

from ddms_server.heap.answers.outside_heap import process_growth
from ddms_server.heap.formats.process_facts import facts_in
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.languages.registry import language_of
from ddms_server.heap.results import Diff, Histogram
from ddms_server.model.memory_account import OTHER, MemoryAccount, MemoryPart
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.model.text import format_size

DIFFERENT_PROCESSES = "The dumps are of different processes."
NO_ACCOUNT = (
    "Memory outside the heap is not compared, since a dump has no account of it. "
    "One that `ddms dump` takes on the program's machine has."
)
NOTED_UNUSED = 4 << 20  # bytes; less does not alarm a reader

_UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)


def times_taken(dumps: Sequence[IndexedDump]) -> list[int] | None:
    """Return when each dump was taken, in microseconds, if all are known to be of one process."""
    facts = _facts_of(dumps)
    if not facts or _are_of_several_processes(facts):
        return None
    return [round(each.taken.timestamp() * 1e6) for each in facts]


def add_process_growth(
    result: Diff, dumps: Sequence[IndexedDump], native_bytes: Sequence[int]
) -> None:
    """Fill in what the process gained outside its heap. `native_bytes` is by dump."""
    histograms = [dump.histogram for dump in dumps]
    old, new = histograms[0], histograms[-1]
    facts = _facts_of(dumps)
    if _are_of_several_processes(facts):
        result.notes.append(DIFFERENT_PROCESSES)
    has_account = [bool(each and each.account) for each in map(_facts_in, dumps)]
    if not all(has_account):
        facts = _totals_only(histograms)
    runtime = facts[-1].runtime if facts else None
    habits = language_of(runtime or new.runtime).memory_habits
    omitted = max(new.omitted_bytes - old.omitted_bytes, 0)
    if not (facts and habits):
        result.unexplained_growth_bytes = omitted or None
        if new.unexplained_bytes is not None:  # for all we know, it is all new
            result.unexplained_growth_bytes = new.suspicious_bytes
        if any(has_account):
            result.notes.append(NO_ACCOUNT)
        return
    pairs = zip(histograms, native_bytes, strict=True)
    growth = process_growth(
        facts,
        habits,
        object_bytes=[each.total_bytes + native for each, native in pairs],
        garbage_bytes=[each.omitted_garbage_bytes for each in histograms],
    )
    result.process_bytes_delta, result.outside_heap = growth.bytes_delta, growth.parts
    result.unseen_parts, result.faint_parts = growth.unseen, growth.faint
    unexplained = sum(part.unexplained_bytes for part in growth.parts)
    result.unexplained_growth_bytes = max(unexplained, omitted)
    if habits.kept_noise is None and growth.unused_bytes_delta >= NOTED_UNUSED:
        result.notes.append(
            f"The process's allocators keep {format_size(growth.unused_bytes_delta)} more of free "
            "memory, as they do after a dump. That is no leak."
        )
    if growth.unseen:
        names = " and ".join(f"`{name}`" for name in growth.unseen)
        result.notes.append(f"The dumps tell too little to rule out a leak in {names} memory.")


def _facts_of(dumps: Sequence[IndexedDump]) -> list[ProcessFacts]:
    """Return the facts of each dump, or none at all if a dump lacks them."""
    found = list(filter(None, map(_facts_in, dumps)))
    return found if len(found) == len(dumps) else []


def _facts_in(dump: IndexedDump) -> ProcessFacts | None:
    return facts_in(dump.data)


def _are_of_several_processes(facts: Sequence[ProcessFacts]) -> bool:
    return any(one.is_of_another_process(other) for one, other in combinations(facts, 2))


def _totals_only(histograms: Sequence[Histogram]) -> list[ProcessFacts]:
    """Return stand-in facts for each dump, in which all of the process's memory is `other`.

    Every Python dump states that total. The list is empty if any dump does not.
    """
    totals = [each.process_bytes for each in histograms if each.process_bytes]
    accounts = [MemoryAccount(total, [MemoryPart(OTHER, total)]) for total in totals]
    is_for_each = len(accounts) == len(histograms)
    return [ProcessFacts(_UNKNOWN_TIME, account=each) for each in accounts] if is_for_each else []
