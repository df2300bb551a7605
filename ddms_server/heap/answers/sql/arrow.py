"""Columns as an Arrow table, which DuckDB reads in place. nanoarrow is far smaller than pyarrow."""

from typing import Any

import nanoarrow
import numpy as np

from ddms_server.heap.objects.columns import NO_TYPE, Column

BATCH = 1 << 19  # rows; DuckDB gives each batch to one thread

_TYPES = {
    "V1": nanoarrow.null,
    "b1": nanoarrow.bool_,
    "f4": nanoarrow.float32,
    "f8": nanoarrow.float64,
    "i1": nanoarrow.int8,
    "i2": nanoarrow.int16,
    "i4": nanoarrow.int32,
    "i8": nanoarrow.int64,
    "u2": nanoarrow.uint16,
    "u4": nanoarrow.uint32,
    "u8": nanoarrow.uint64,
}


def arrow_table(columns: dict[str, Column]) -> Any:
    first = next(iter(columns.values()))
    length = len(first.values) - (first.text is not None)
    schema = nanoarrow.struct({name: _type_of(column) for name, column in columns.items()})
    batches = []
    for start in range(0, max(length, 1), BATCH):
        end = min(start + BATCH, length)
        children = [_part(column, start, end) for column in columns.values()]
        batches.append(
            nanoarrow.c_array_from_buffers(schema, end - start, [None], children=children)
        )
    return nanoarrow.Array.from_chunks(batches)


def _type_of(column: Column) -> Any:
    if column.text is not None:
        return nanoarrow.large_string()
    return _TYPES[column.values.dtype.str[1:]]()


def _part(column: Column, start: int, end: int) -> Any:
    values, is_known, text = column
    if values.dtype == NO_TYPE:
        return nanoarrow.c_array_from_buffers(_type_of(column), end - start, [])
    validity = None if is_known is None else np.packbits(is_known[start:end], bitorder="little")
    if text is not None:
        buffers = [values[start : end + 1], text]
    elif values.dtype == bool:
        buffers = [np.packbits(values[start:end], bitorder="little")]
    else:
        buffers = [np.ascontiguousarray(values[start:end])]
    return nanoarrow.c_array_from_buffers(_type_of(column), end - start, [validity, *buffers])
