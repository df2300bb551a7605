"""A long array of integers in a byte or two for each, which is read in place like any array.

Most of the index's numbers lie near their neighbours. So each *block* of `BLOCK` items has a
*base*, and an item's *code* says how far above that it is. An item that is too far away is an
*outlier*, and is kept whole. `building/packing.py` makes these arrays.
"""

from typing import Any, NamedTuple, overload

import numpy as np

from ddms_server.heap.arrays import Array

BLOCK_BITS = 6  # longer blocks would leave a byte too few codes, and shorter ones need more bases
BLOCK = 1 << BLOCK_BITS
PIECE = 1 << 15  # items that are unpacked at a time; their arrays stay in the processor's cache


class Blocks(NamedTuple):
    """Whole blocks of a packed array.

    A code below `BLOCK` counts the outliers from the block's entry in `first_outliers`. Any other
    stands for the block's base, plus the code, less `BLOCK`. A base lies among its block's items.
    """

    codes: Array
    bases: Array
    first_outliers: Array
    outliers: Array


class PackedArray:
    """It has only the few methods of an array that questions need. `np.asarray` unpacks it all."""

    def __init__(self, blocks: Blocks, length: int) -> None:
        self._blocks, self._length = blocks, length
        self._codes = blocks.codes[:length]
        self.dtype = blocks.bases.dtype
        self.data = _Items(blocks, length)

    def __len__(self) -> int:
        return self._length

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self[:].astype(dtype or self.dtype, copy=False)

    @overload
    def __getitem__(self, key: int | np.integer) -> int: ...
    @overload
    def __getitem__(self, key: slice | Array) -> Array: ...
    def __getitem__(self, key: int | np.integer | slice | Array) -> int | Array:
        if isinstance(key, int | np.integer):
            return self.data[int(key) + self._length if key < 0 else int(key)]
        if not isinstance(key, slice):
            return self.take(key)
        start, stop, step = key.indices(self._length)
        return self._range(start, stop) if step == 1 else self.take(np.arange(start, stop, step))

    def take(self, indexes: Array | int) -> Array:
        """Return the items at these indexes. A negative one counts from the end."""
        indexes = np.asarray(indexes)
        if indexes.dtype == bool:
            indexes = np.flatnonzero(indexes)
        flat, items = indexes.reshape(-1), np.empty(indexes.size, self.dtype)
        for start in range(0, len(flat), PIECE):
            piece = slice(start, start + PIECE)
            self._take_into(items[piece], flat[piece].astype(np.intp))
        return items.reshape(indexes.shape)

    def searchsorted(self, wanted: Array) -> Array:
        """Return how many items are below each of those wanted. The items must be sorted."""
        # The answer lies between two bases, and so within two blocks.
        counts = (self._blocks.bases.searchsorted(wanted) - 1).clip(min=0) * BLOCK
        for bit in range(BLOCK_BITS, -1, -1):
            more = np.minimum(counts + (1 << bit), self._length)
            counts = np.where(self.take(more - 1) < wanted, more, counts)
        return np.asarray(counts)

    def _take_into(self, items: Array, indexes: Array) -> None:
        _, bases, first_outliers, outliers = self._blocks
        codes = self._codes.take(indexes)
        indexes[indexes < 0] += self._length
        blocks = indexes >> BLOCK_BITS
        np.add(bases.take(blocks), codes, out=items)
        items -= BLOCK
        far = np.flatnonzero(codes < BLOCK)
        items[far] = outliers.take(first_outliers.take(blocks.take(far)) + codes.take(far))

    def _range(self, start: int, stop: int) -> Array:
        all_codes, bases, first_outliers, outliers = self._blocks
        first, end = start >> BLOCK_BITS, -(-max(start, stop) // BLOCK)
        items = np.empty((end - first, BLOCK), self.dtype)
        for block in range(first, end, PIECE // BLOCK):
            rows = items[block - first :][: PIECE // BLOCK]
            codes = all_codes[block * BLOCK :][: rows.size]
            np.add(codes.reshape(-1, BLOCK), bases[block : block + len(rows), None] - BLOCK, rows)
            far = np.flatnonzero(codes < BLOCK)
            rows.reshape(-1)[far] = outliers[first_outliers[block] :][: len(far)]
        return items.reshape(-1)[start - first * BLOCK : stop - first * BLOCK]


class _Items:
    """Reads one item at a time, as quickly as Python can. No index may be negative."""

    def __init__(self, blocks: Blocks, length: int) -> None:
        self._codes, self._bases = blocks.codes[:length].data, blocks.bases.data
        self._first_outliers, self._outliers = blocks.first_outliers.data, blocks.outliers.data

    def __len__(self) -> int:
        return len(self._codes)

    def __getitem__(self, index: int) -> int:
        code = self._codes[index]
        if code < BLOCK:
            return self._outliers[self._first_outliers[index >> BLOCK_BITS] + code]
        return self._bases[index >> BLOCK_BITS] + code - BLOCK


# A field of this type is a plain array as it is built. If it is long, it is packed as it is kept.
Packable = Array | PackedArray
