"""Columns whose items come in runs, or are repeated."""

import numpy as np

from ddms_server.heap.arrays import Array


def starts_of(counts: Array) -> Array:
    """Return where each of these runs begins if they are laid end to end, and then their end."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def owners_of(starts: Array) -> Array:
    """Return for each item of some runs, given by their `starts`, the number of its run."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def sums_of(values: Array, starts: Array) -> Array:
    """Return the sum of each run of values."""
    return np.diff(starts_of(values)[starts])


def first_indexes(values: Array) -> Array:
    """Return where each distinct value is first, in the order of the values."""
    order = values.argsort(kind="stable")
    in_order, is_first = values[order], np.ones(len(values), bool)
    is_first[1:] = in_order[1:] != in_order[:-1]
    return order[is_first]


def last_indexes(values: Array) -> Array:
    """Return where each distinct value is last, in the order of the values."""
    return len(values) - 1 - first_indexes(values[::-1])
