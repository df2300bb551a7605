"""Which parts of a process grew from dump to dump, and how much of that no object explains.

A part is looked at twice: by the bytes that are in use, which are exact, and by all its bytes,
which are noisy but show what an allocator keeps. From each, what the dumps' objects account for is
taken away, and so is what the runtime does to itself as it warms up. What is left is unexplained.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from ddms_server.heap.answers.part_series import PartSeries, series_of_parts
from ddms_server.heap.answers.part_words import advice_on
from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.memory_habits import MemoryHabits
from ddms_server.heap.results import PartGrowth
from ddms_server.model.courses import Course, course_of
from ddms_server.model.memory_account import HEAP, MALLOC, OTHER
from ddms_server.model.process_facts import ProcessFacts

# An object takes more than its size in a dump: allocators round up, and native sizes are estimates.
OVERHEAD = 1.25
# What garbage owns natively is not measured at all. A figure of matplotlib's takes nearly twice its
# size, and more once it has been drawn.
GARBAGE_FACTOR = 3


class ProcessGrowth(NamedTuple):
    """`parts` are those that grew, largest first. `unseen` names those that may hide a leak.

    `unused_bytes_delta` is the share of `bytes_delta` that was freed, and that allocators keep.
    `faint` names the parts that rose at every step, by however little, with no object to show.
    """

    bytes_delta: int
    parts: list[PartGrowth]
    unseen: list[str]
    unused_bytes_delta: int
    faint: list[str]


class _Gain(NamedTuple):
    course: Course
    bytes: int


def process_growth(
    facts: Sequence[ProcessFacts],
    habits: MemoryHabits,
    *,
    object_bytes: Sequence[int],
    garbage_bytes: Sequence[int],
) -> ProcessGrowth:
    """Return what the process gained. Each of the facts has an account.

    `object_bytes` has, for each dump, the size of its objects and of what they own natively.
    `garbage_bytes` has that of the unreachable objects that it leaves out.
    """
    parts = series_of_parts(facts, habits)
    is_one_process = not any(facts[0].is_of_another_process(each) for each in facts)
    garbage = np.array(garbage_bytes) * GARBAGE_FACTOR
    of_garbage = _explained(parts, garbage, habits)
    explained = _explained(parts, object_bytes + garbage, habits)
    unseen = list(_unseen(parts, habits))
    rows = []
    for name, part in parts.items():
        if name in habits.unjudged or (name in unseen and HEAP not in parts):
            continue
        own_work = _side_effects_on(name, parts, habits, is_one_process=is_one_process)
        if name in unseen:
            own_work += _left_by_dumps(parts[HEAP], habits)
        harmless = own_work + of_garbage[name]
        accounted_for = own_work + np.maximum(explained[name], of_garbage[name])
        if row := _growth_of(part, habits, harmless=harmless, accounted_for=accounted_for):
            row.advice, row.next_command = advice_on(row, habits, facts[-1].pid)
            rows.append(row)
    totals = [account.process_bytes for each in facts if (account := each.leanest_account)]
    rows.sort(key=lambda row: -row.bytes_delta)
    unused = np.sum([each.held - each.used for each in parts.values()], axis=0)
    return ProcessGrowth(
        bytes_delta=totals[-1] - totals[0],
        parts=rows,
        unseen=unseen,
        unused_bytes_delta=int(unused[-1] - unused[0]),
        faint=_faint(parts, habits, all_object_bytes=np.add(object_bytes, garbage_bytes)),
    )


def _faint(
    parts: dict[str, PartSeries], habits: MemoryHabits, *, all_object_bytes: Array
) -> list[str]:
    """Return the exactly counted parts that gained more than all objects did, at every step."""
    if habits.faint_gain is None:
        return []
    least_steps = habits.faint_gain + OVERHEAD * np.maximum(np.diff(all_object_bytes), 0)
    counted = (part for part in parts.values() if part.tells_use)
    return [part.name for part in counted if np.all(np.diff(part.used) >= least_steps)]


def _unseen(parts: dict[str, PartSeries], habits: MemoryHabits) -> Iterator[str]:
    """Yield the parts in which the program's growth cannot be told from other changes."""
    if habits.kept_noise is None and not (MALLOC in parts and parts[MALLOC].tells_use):
        yield from (MALLOC, OTHER)
    elif HEAP in habits.unjudged and HEAP not in parts:  # which is then among `other`
        yield OTHER


def _left_by_dumps(heap: PartSeries, habits: MemoryHabits) -> Array:
    """Return, for each dump, the most that earlier dumps may have left with the allocators."""
    return np.append(0, heap.held[:-1].cumsum(dtype=float) * habits.dump_factor)


def _explained(
    parts: dict[str, PartSeries], object_bytes: Array, habits: MemoryHabits
) -> dict[str, Array]:
    """Return, by part, how much of its gain since the first dump the objects' gain accounts for."""
    left = np.maximum(object_bytes - object_bytes[0], 0) * OVERHEAD
    explained = {name: np.zeros(len(left)) for name in parts}
    for name in habits.homes:
        if part := parts.get(name):
            explained[name] = np.clip(part.used - part.used[0], 0, left)
            left = left - explained[name]
    return explained


def _side_effects_on(
    name: str, parts: dict[str, PartSeries], habits: MemoryHabits, *, is_one_process: bool
) -> Array:
    """Return how much a part may have gained since the first dump by the runtime's own work."""
    gains = np.zeros(len(parts[name].held) - 1)
    for effect in habits.side_effects:
        if effect.part == name and (cause := parts.get(effect.cause)):
            steps = np.diff(cause.held)
            if not is_one_process and effect.cause != HEAP:  # each has warmed up by itself
                steps = cause.held[1:]
            gains += np.clip(steps * effect.factor, 0, effect.most)
    return np.append(0, gains.cumsum())


def _growth_of(
    part: PartSeries, habits: MemoryHabits, *, harmless: Array, accounted_for: Array
) -> PartGrowth | None:
    """Return how a part grew, or None if it did not.

    Both arrays have, for each dump, bytes gained since the first. `harmless` is the gain from
    warm-up and garbage, which is no growth. `accounted_for` adds what live objects own, which is
    growth but is not unexplained.
    """
    noise = habits.noise_of.get(part.name, habits.noise)
    if part.may_hide_unused:
        noise = max(noise, habits.kept_noise or 0)
    gain_of = partial(_gain_of, lone_factor=habits.lone_gain_factor)
    in_use = gain_of(part.used, excused=harmless, noise=noise)
    unexplained = [gain_of(part.used, excused=accounted_for, noise=noise)]
    if habits.kept_noise is not None:
        excused = accounted_for * OVERHEAD
        unexplained.append(gain_of(part.held, excused=excused, noise=habits.kept_noise))
    gains = unexplained if part.name == HEAP else [in_use, *unexplained]
    course = min((gain.course for gain in gains), key=get_args(Course).index)
    if course == "flat":
        return None
    sizes = part.used if habits.kept_noise is None else part.held
    unused = sizes - part.used
    return PartGrowth(
        name=part.name,
        bytes_delta=max(int(sizes[-1] - sizes[0]), *(gain.bytes for gain in gains)),
        bytes=sizes.tolist(),
        course=course,
        unexplained_bytes=max(gain.bytes for gain in unexplained),
        unused_bytes_delta=int(unused[-1] - unused[0]) if part.tells_use else None,
        garbage_bytes=part.garbage_bytes,
    )


def _gain_of(sizes: Array, *, excused: Array, noise: int, lone_factor: int) -> _Gain:
    """Return the course and the total gain of some sizes, after subtracting the `excused` bytes.

    Those are subtracted only from a gain between the same two dumps, so they hide no later one. A
    gain that does not recur is ignored unless it is `lone_factor` times the `noise`.
    """
    whole_steps = np.diff(sizes)
    steps = whole_steps - np.clip(np.diff(excused), 0, np.maximum(whole_steps, 0))
    levels = np.append(0, steps.cumsum()).astype(np.int64).tolist()
    course = course_of(levels, noise=noise)
    is_large = levels[-1] >= lone_factor * noise
    # `excused` is only an upper limit on warm-up. If the same pace goes on after it, it is a leak.
    has_kept_pace = len(steps) > 1 and noise <= steps[-1] <= 2 * whole_steps.min()
    if course == "unsettled" and has_kept_pace:
        return _Gain("growing" if is_large else "unsettled", levels[-1])
    is_noise = course == "flat" or (course != "growing" and not is_large)
    return _Gain("flat", 0) if is_noise else _Gain(course, levels[-1])
