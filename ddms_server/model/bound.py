"""The limit that a cache or a queue declares."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Bound:
    """It has `entries` now, and stops at `most_entries`, when its holder has about `most_bytes`.

    Where the limit is a weight, `most_entries` is an estimate too.
    """

    entries: int
    most_entries: int
    most_bytes: int
