"""Making the blocks of a `PackedArray`."""

from collections.abc import Iterator

import numpy as np

from ddms_server.heap.arrays import Array, slabs
from ddms_server.heap.index.packed import BLOCK, BLOCK_BITS
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import kernel

SAMPLED_BLOCKS = 512  # enough to tell the share of outliers to within a few percent

CodeType = type[np.uint8] | type[np.uint16]


def best_code_type(values: Array) -> CodeType | None:
    """Return the type of code that packs the values smallest, or None if neither would pay."""
    whole_blocks = values[: len(values) // BLOCK * BLOCK].reshape(-1, BLOCK)
    sample = whole_blocks[:: len(whole_blocks) // SAMPLED_BLOCKS + 1].reshape(-1)
    best, least_bytes = None, sample.nbytes
    for code_type in (np.uint8, np.uint16):
        packer = Packer(sample, code_type, Workspace())
        size = sum(codes.nbytes for codes in packer.codes())
        size += sum(array.nbytes for array in packer.other_arrays())
        if size < least_bytes:
            best, least_bytes = code_type, size
    return best


class Packer:
    """Packs one array a slab at a time, so that its codes are never all in memory."""

    def __init__(self, values: Array, code_type: CodeType, room: Workspace) -> None:
        self._values, self._code_type = values, code_type
        block_count = -(-len(values) // BLOCK)
        self._bases = room.zeros(block_count, values.dtype)
        self._first_outliers = room.zeros(block_count, np.uint32)
        self._outliers = room.zeros(len(values), values.dtype)  # only its start is ever touched
        self._outlier_count = 0

    def codes(self) -> Iterator[Array]:
        """Yield each slab's codes, in whole blocks."""
        reach = np.iinfo(self._code_type).max + 1 - BLOCK
        for slab in slabs(len(self._values)):
            values, block = self._values[slab], slab.start // BLOCK
            codes = np.full(-(-len(values) // BLOCK) * BLOCK, BLOCK, self._code_type)
            self._outlier_count = _pack(
                values, reach, codes, self._bases[block:], self._first_outliers[block:],
                self._outliers, self._outlier_count,
            )  # fmt: skip
            yield codes

    def other_arrays(self) -> tuple[Array, Array, Array]:
        """Return the rest of the `Blocks`, once all the codes have been made."""
        return self._bases, self._first_outliers, self._outliers[: self._outlier_count]


@kernel
def _pack(
    values: Array, reach: int, codes: Array, bases: Array, first_outliers: Array,
    outliers: Array, count: int,
) -> int:  # fmt: skip
    """Fill in the blocks, and return the new `count` of outliers. `reach` values fit on a base."""
    for block in range(len(codes) >> BLOCK_BITS):
        start, first = block * BLOCK, count
        end = min(start + BLOCK, len(values))
        base = _base_of(values, start, end, reach)
        bases[block], first_outliers[block] = base, first
        # Outliers come at random, so this is written to need no branch.
        for index in range(start, end):
            value = values[index]
            near_code, far_code = value - base + BLOCK, count - first
            is_far = (value < base) | (value >= base + reach)
            outliers[count] = value
            codes[index] = near_code + is_far * (far_code - near_code)
            count += is_far
    return count


@kernel
def _base_of(values: Array, start: int, end: int, reach: int) -> int:
    """Return a base that puts a typical item of a block in the middle of the codes, or lower."""
    margin = (end - start) // 6
    early, late = values[start + margin], values[end - 1 - margin]
    middle = values[(start + end) // 2]
    median = max(min(early, middle), min(max(early, middle), late))
    least = median
    for index in range(start, end):
        least = min(least, values[index])
    centred = median - reach // 2  # which may wrap round
    return int(centred if least < centred < median else least)
