"""Printing a holder's lines. Each says what it does, and how that is known."""

from contextlib import suppress
from pathlib import Path

from ddms_server.model.lines import FIRST_FEW, Line, Place
from ddms_server.model.text import cut_to

LONGEST_TEXT = 80

# What was seen to happen is in the past tense. The code only shows what can happen.
_SEEN = {"adds": "added at", "removes": "removed at", "uses": "used at"}
_IN_CODE = {
    "adds": "can add at",
    "removes": "can remove at",
    "uses": "used at",
    "allocates": "can make at",
}
_ALLOCATED, _CALLED = "allocated at", "  called from"
_WIDTH = max(map(len, [*_IN_CODE.values(), _CALLED]))


def line_rows(lines: list[Line]) -> list[str]:
    """Return a row for each of the most telling lines, and one for the program's call of it."""
    shown = lines[:FIRST_FEW]
    if not any(each.kind == "removes" for each in shown):
        shown += [each for each in lines if each.kind == "removes"][:1]
    rows, listed = [], {each.address for each in shown}
    for each in shown:
        text = f"    {cut_to(LONGEST_TEXT, each.text)}" if each.text else ""
        through = f", through {each.through}" if each.through else ""
        rows.append(f"{_verb(each):<{_WIDTH}} {place_words(each)}{through}{_tally(each)}{text}")
        if each.callers and (caller := each.callers[-1]).address not in listed:
            rows.append(f"{_CALLED:<{_WIDTH}} {place_words(caller)}")
    return rows


def place_words(place: Place) -> str:
    """Return a place and its function."""
    return f"{short_address(place)} in {place.function}" if place.function else short_address(place)


def short_address(place: Place) -> str:
    """Return a place's address. A file under the working folder gets its shorter path."""
    address = place.address
    with suppress(OSError, ValueError):
        address = str(Path(place.file).relative_to(Path.cwd())) + address.removeprefix(place.file)
    return address


def place_rows(own: Place | None, *, of_class: Place | None) -> list[str]:
    """Return a row for where an object or its class is in the source, if that is known."""
    if own:
        return [f"at {place_words(own)}"]
    return [f"its class is at {short_address(of_class)}"] if of_class else []


def _verb(line: Line) -> str:
    if line.kind == "allocates" and line.evidence != "code":
        return _ALLOCATED
    return (_SEEN if line.evidence == "watched" else _IN_CODE)[line.kind]


def _tally(line: Line) -> str:
    """Return how often the line was seen, after a comma; nothing if it was only read."""
    if line.count is None:
        return ""
    if line.evidence == "sampled":
        return f", in {line.count:,} {'sample' if line.count == 1 else 'samples'}"
    times = {0: "never", 1: "once"}.get(line.count, f"{line.count:,} times")
    if line.is_capped:
        return f", at least {times}"
    return f", {times} in {line.seconds:.2g} s" if line.seconds and not line.count else f", {times}"
