"""The limit that a cache or a queue declares."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Bound:
    """Where a filling cache or queue will stop.

    It has `entries` now, and will have `most_entries` when full. Its holder will then have about
    `most_bytes`. Where the limit is a weight, `most_entries` is an estimate too.
    """

    entries: int
    most_entries: int
    most_bytes: int
