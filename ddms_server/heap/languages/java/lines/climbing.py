"""Climbing from a step in a library up through its callers, to the program's own call."""

from collections.abc import Iterator, Set
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from ddms_server.heap.languages.java.lines.code.program import (
    INITIALIZER,
    FieldName,
    Program,
    Site,
)
from ddms_server.heap.languages.java.lines.uses import Use
from protocol.java_code.classes import SYNTHETIC, Method

MOST_CLIMBED = 80  # methods, whose callers take about 3 ms each to find
MOST_FOUND = 12  # calls; the later ones are too far to be believed

# What a call adds to the doubt that a chain of them is ever taken.
NEARBY = 0.3  # it is in the same class, or in one on the path to the holder
BETWEEN_CLASSES, BY_DISPATCH = 1.0, 0.5
ON_THE_PATH, OFF_THE_PATH = -1.0, 3.0  # if the receiver is read from a field


class Ascent(NamedTuple):
    """The calls that lead to a use, from the innermost out to the program's own."""

    use: Use
    calls: tuple[Site, ...]
    doubt: float


def ascents(program: Program, uses: list[Use], on_path: Set[FieldName]) -> Iterator[Ascent]:
    """Yield the chains of calls from these uses out to the program, roughly the likeliest first.

    `on_path` are the fields through which the heap reaches the holder.
    """
    order, heaviest = count(), max((use.weight for use in uses), default=0)
    waiting: list[tuple[float, int, Ascent]] = []
    for use in uses:
        doubt = heaviest - use.weight
        heappush(waiting, (doubt, next(order), Ascent(use, calls=(), doubt=doubt)))
    climbed, found = set[Method](), 0
    while waiting and len(climbed) < MOST_CLIMBED and found < MOST_FOUND:
        *_, ascent = heappop(waiting)
        method = (ascent.calls or (ascent.use.site,))[-1].method
        if method in climbed or method.name == INITIALIZER:
            continue
        climbed.add(method)
        for call in program.callers(method):
            doubt = ascent.doubt + doubt_of(program, call, method, on_path)
            higher = Ascent(ascent.use, (*ascent.calls, call), doubt)
            if program.is_own(call.class_name) and not is_hidden(call.method):
                found += 1
                yield higher
            else:
                heappush(waiting, (doubt, next(order), higher))


def is_hidden(method: Method) -> bool:
    """Return whether a method only passes a call on, and no source has it."""
    is_lambda = "lambda" in method.name or "$anonfun" in method.name
    return bool(method.flags & SYNTHETIC) and not is_lambda


def doubt_of(program: Program, call: Site, callee: Method, on_path: Set[FieldName]) -> float:
    """Return how doubtful it is that a call reaches this method, on the holder's own object."""
    declarer = callee.file.name
    is_near = call.class_name == declarer or any(call.class_name == owner for owner, _ in on_path)
    doubt = NEARBY if is_near else BETWEEN_CLASSES
    if declarer not in program.superclasses(call.step.member.owner):
        doubt += BY_DISPATCH
    receivers = call.step.inputs[0] if call.step.has_receiver else frozenset()
    makers = program.flow(call.method).makers_of(receivers)
    reads = [each for each in makers if each.action == "get"]
    names = {each.member.name for each in reads}
    if any(name in names for _, name in on_path):
        return doubt + ON_THE_PATH
    # The heap reaches such an object through one field, so another is likely to have another.
    is_on_path = any(declarer in program.superclasses(owner) for owner, _ in on_path)
    return doubt + OFF_THE_PATH if reads and is_on_path else doubt
