"""What a watch has seen of a holder, and merging that with the lines read in the code."""

from dataclasses import dataclass, field, replace
from enum import IntEnum, auto

from ddms_server.model.lines import FIRST_FEW, Line
from ddms_server.model.serial import Serializable


@dataclass(frozen=True)
class Sightings(Serializable):
    """The lines that were seen to bear on one holder in a watch of `seconds`, most telling first.

    A runtime gives each line as it knows it, with its `count`, and with its stack as `callers`,
    innermost first. A line may come again with another stack. One that was watched and never ran
    has the count 0. `notes` say what could not be seen, and why.
    """

    lines: list[Line]
    seconds: float
    notes: list[str] = field(default_factory=list)


def merged_lines(in_code: list[Line], seen: Sightings) -> list[Line]:
    """Return a holder's lines, with what was seen to add first, and what never added last."""
    lines = {line.address: line for line in in_code}
    sighted: dict[str, Line] = {}
    for line in seen.lines:
        if line.address not in sighted or (line.count and not sighted[line.address].count):
            sighted[line.address] = _joined(line, lines.get(line.address), seen.seconds)
    unseen = [line for address, line in lines.items() if address not in sighted]
    ran = [line for line in sighted.values() if line.count]
    idle = [line for line in sighted.values() if not line.count]
    merged = ran + unseen + idle
    merged.sort(key=lambda line: _rank(line, is_in_code=line.address in lines))
    if any(line.kind == "adds" and line.evidence == "watched" for line in ran):
        return _with_unseen_suspect_early(merged, suspects=in_code[:FIRST_FEW])
    first = _first_few_despite_samples(merged, in_code=in_code, seen=seen.lines)
    return sorted(merged, key=lambda line: line not in first)


def _first_few_despite_samples(
    merged: list[Line], *, in_code: list[Line], seen: list[Line]
) -> list[Line]:
    """Return the lines to list first when nothing was seen to add, which are mostly the code's.

    Samples fall by chance, so they clear no line. They win only the places of lines that remove
    or never ran, and one more for a call of the program's that the code's first few have missed.
    """
    by_address = {line.address: line for line in merged}
    suspects = [by_address[line.address] for line in in_code[:FIRST_FEW]]
    suspects = [line for line in suspects if line.kind != "removes" and line.count != 0]

    adding = {line.address for line in (*in_code, *seen) if line.kind == "adds"}
    sampled = (line for line in seen if line.evidence == "sampled")
    outermost = {line.address for line in sampled if not line.callers}
    if any(line.address in adding for line in suspects):  # which no mere factory outweighs
        outermost &= adding
    calls = [line for line in merged if line.address in outermost]

    if calls and not any(call in suspects for call in calls):
        rivals = [line for line in suspects[1:] if line.kind == "adds" and not line.count]
        if len(suspects) == FIRST_FEW:
            suspects.remove((rivals or suspects)[-1])
        suspects.append(calls[0])
    others = [line for line in merged if line not in suspects]
    return (suspects + others)[:FIRST_FEW]


def _with_unseen_suspect_early(merged: list[Line], *, suspects: list[Line]) -> list[Line]:
    """Return the lines, with a likely adding line moved up into the first few.

    It takes the place of the last of those, if that only calls into a library.

    The code's lines are chosen by what piles up, so they may add deeper than a watch can see.
    """
    first, others = merged[:FIRST_FEW], merged[FIRST_FEW:]
    unseen = [line for line in suspects if line.kind == "adds" and line in others]
    if not unseen:
        return merged
    last = first[-1]
    if not last.through or last.address in (line.address for line in suspects):
        return merged
    others.remove(unseen[0])
    return [*first[:-1], unseen[0], last, *others]


def _joined(seen: Line, read: Line | None, seconds: float) -> Line:
    """Return a line that was seen, with its gaps filled from the same line read in the code."""
    if seen.evidence == "watched":
        seen = replace(seen, seconds=seen.seconds or seconds)
    if not read:
        return seen
    return replace(
        seen,
        text=seen.text or read.text,
        through=seen.through or read.through,
        callers=seen.callers or read.callers,
    )


class _Rank(IntEnum):
    """The groups in which a holder's lines are listed, from first to last."""

    SEEN_TO_ADD = auto()
    SAMPLED_TO_ADD = auto()
    ALLOCATES_AND_IS_IN_CODE = auto()
    CAN_ADD = auto()
    ONLY_ALLOCATES = auto()  # often an innocent factory
    REMOVES_OR_USES = auto()
    NEVER_ADDED = auto()


def _rank(line: Line, *, is_in_code: bool) -> _Rank:
    if line.kind == "adds" and line.evidence == "watched":
        return _Rank.SEEN_TO_ADD if line.count else _Rank.NEVER_ADDED
    if line.kind == "adds" and line.evidence == "sampled":
        return _Rank.SAMPLED_TO_ADD
    if line.kind == "allocates":
        is_confirmed = is_in_code and line.evidence == "sampled"
        return _Rank.ALLOCATES_AND_IS_IN_CODE if is_confirmed else _Rank.ONLY_ALLOCATES
    return _Rank.CAN_ADD if line.kind == "adds" else _Rank.REMOVES_OR_USES
