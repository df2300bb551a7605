"""The holders in reports, and which of them are the same one.

Holders are matched by identity. A profile's report has only names, and so has one that an earlier
release made. So a holder whose identity matches none is matched by its name. An edit can change
both, as when it renumbers a lambda or renames a file, so what is left is matched by likeness.
"""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from heapq import nlargest
from itertools import product
from typing import Any, NamedTuple

LONGEST_NAME = 500  # thousands of reports are in memory at once
MOST_RENAMED = 40  # of one report; every pair of them is compared
SAME_SIZE = 1.25  # a holder that is this much larger has grown

_NUMBER = re.compile(r"0x[0-9a-f]+|[0-9a-f]{8,}|\d+")  # an address, a hash, a line or a counter


class ReportedHolders(NamedTuple):
    """A report's sizes and names by identity. A holder that it lacks has at most `floor` bytes.

    Where a holder has no identity, its name stands for one.
    """

    sizes: Counter[str]
    names: dict[str, str]
    floor: int
    runtime: str
    sampling_interval: int  # 0 unless it is of a sampled profile

    @classmethod
    def of(cls, report: Mapping[str, Any]) -> "ReportedHolders | None":
        """Return a report's holders; or None if it is unsound, as one from a bucket may be."""
        try:
            rows = [(name, name, size) for name, size in report["holder_bytes"].items()]
            if sizes := report.get("holder_sizes"):
                rows = [(each["identity"], each["name"], each["bytes"]) for each in sizes]
            floor = report["least_holder_bytes"]
        except (AttributeError, KeyError, TypeError):
            return None
        are_sound = (type(key) is type(name) is str and _is_size(size) for key, name, size in rows)
        interval = report.get("sampling_interval") or 0
        if not (_is_size(floor) and _is_size(interval) and all(are_sound)):
            return None
        runtime = str(report.get("runtime"))[:LONGEST_NAME]
        found = cls(Counter(), {}, max(floor, 1), runtime=runtime, sampling_interval=interval)
        for identity, name, size in rows:
            if size:
                found.sizes[identity[:LONGEST_NAME]] += size
                found.names.setdefault(identity[:LONGEST_NAME], name[:LONGEST_NAME])
        return found

    def lacks_identities(self) -> bool:
        return all(identity == name for identity, name in self.names.items())


def matched(newest_first: Mapping[str, ReportedHolders]) -> dict[str, ReportedHolders]:
    """Return the reports, changed so that each holder has one identity in all of them."""
    found, known_as = {}, dict[str, str]()
    later: ReportedHolders | None = None
    for dump, report in sorted(newest_first.items(), key=lambda each: each[1].lacks_identities()):
        # All are looked up before any is entered, so that namesakes in one report stay apart.
        common = {
            own: known_as.get(own) or known_as.get(name, own) for own, name in report.names.items()
        }
        if later:
            unknown = [
                own for own, name in report.names.items() if not known_as.keys() & {own, name}
            ]
            unmatched = [each for each in later.sizes if each not in common.values()]
            common |= _renamed(report, unknown, later, unmatched)
        later = found[dump] = report._replace(sizes=Counter(), names={})
        for own, identity in common.items():
            found[dump].sizes[identity] += report.sizes[own]
            found[dump].names.setdefault(identity, report.names[own])
            known_as.setdefault(own, identity)
            known_as.setdefault(report.names[own], identity)
    return found


def _renamed(
    earlier: ReportedHolders, gone: list[str], later: ReportedHolders, new: list[str]
) -> dict[str, str]:
    """Return the later identity of each holder that went just as one like it came.

    They are alike if only numbers differ in their names, or else if their sizes are about the same.
    """

    def size_ratio(pair: tuple[str, str]) -> float:
        smaller, larger = sorted((earlier.sizes[pair[0]], later.sizes[pair[1]]))
        return larger / smaller

    def are_namesakes(pair: tuple[str, str]) -> bool:
        return _without_numbers(earlier.names[pair[0]]) == _without_numbers(later.names[pair[1]])

    gone = nlargest(MOST_RENAMED, gone, key=earlier.sizes.__getitem__)
    new = nlargest(MOST_RENAMED, new, key=later.sizes.__getitem__)
    pairs = sorted(product(gone, new), key=size_ratio)
    of_one_size = [pair for pair in pairs if size_ratio(pair) <= SAME_SIZE]
    found: dict[str, str] = {}
    for old, renamed in [*filter(are_namesakes, pairs), *of_one_size]:
        if old not in found and renamed not in found.values():
            found[old] = renamed
    return found


@lru_cache(1 << 12)
def _without_numbers(name: str) -> str:
    return _NUMBER.sub("#", name)


def _is_size(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**62
