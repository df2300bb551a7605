"""Each list in HELD owns about SIZE bytes, in a way that the collector does not show."""

import ctypes
import datetime
import io
import mmap
import os

import numpy as np
import pandas as pd
from console import serve

SIZE = 2_000_000
CALLS = []


def data(size=SIZE):
    return os.urandom(size)


def texts():
    return [data(SIZE // 200).hex() for _ in range(100)]


def doubles(size=SIZE):
    return np.ones(size // 8)


def views():
    owner = doubles()
    return [owner[start:] for start in range(10)]


def records(**options):
    inner = [("flag", "u1"), ("pair", "O", (2,))]
    array = np.zeros(2, np.dtype([("tag", "u1"), ("one", "O"), ("inner", inner)], **options))
    array["one"][1], array["inner"]["pair"][1, 1] = data(SIZE // 2), data(SIZE // 2)
    return array


def from_c():
    malloc = ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_void_p
    lender = Lender()
    lender.__array_interface__ = {"shape": (SIZE,), "typestr": "u1", "data": (malloc(SIZE), False)}
    arrays = [np.asarray(lender) for _ in range(2)]
    return [np.from_dlpack(array) for array in arrays]  # each has a capsule as its base


def appended():
    stream = io.StringIO()
    stream.writelines(texts())
    return stream


def mapping(flags):
    memory = mmap.mmap(-1, 50 * SIZE, flags=flags)  # most of it is never touched
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    memory.write(data())
    return memory


def mapped_file():
    with open("mapped", "w+b") as file:
        file.write(data())
        file.flush()
        memory = mmap.mmap(file.fileno(), 0)
    memory.read()
    return memory


def closed(*streams):
    for stream in streams:
        stream.close()
    return list(streams)


def trap(*_):
    CALLS.append(1)
    raise AttributeError


class Lender:
    pass


class Zone(datetime.tzinfo):
    def __init__(self):
        self.rules = data()


class Trapped(np.ndarray):
    base = flags = dtype = nbytes = size = property(trap)
    __sizeof__ = trap


class Impostor:
    __module__, __qualname__ = "_io", "BytesIO"


HELD = {
    "view": [doubles().reshape(1000, -1)],
    "many views": views(),
    "subclass": [doubles().view(Trapped)],
    "object array": [np.array([None, data()], dtype=object)[:1]],
    "packed records": [records()],
    "aligned records": [records(align=True)],
    "one record": [records()[0]],
    "frombuffer": [np.frombuffer(data(), "u1")],
    "frombuffer of a bytearray": [np.frombuffer(bytearray(SIZE), "u1")],
    "memory from C": from_c(),
    "frame of an array": [pd.DataFrame(doubles().reshape(-1, 10))],
    "frame of columns": [pd.DataFrame({"a": doubles(SIZE // 2), "b": doubles(SIZE // 2)})],
    "strings": [pd.Series(texts())],
    "object strings": [pd.Series(texts(), dtype=object)],
    "appended StringIO": [appended()],
    "StringIO with a value": [io.StringIO("x" * (SIZE // 4))],
    "shared BytesIO": [io.BytesIO(each) for each in [data()] * 3],
    "ctypes": [ctypes.create_string_buffer(SIZE)],
    "ctypes over a bytearray": [(ctypes.c_char * SIZE).from_buffer(bytearray(SIZE))],
    "private mapping": [mapping(mmap.MAP_PRIVATE)],
    "shared mapping": [mapping(mmap.MAP_SHARED)],
    "int": [1 << (SIZE // 4 * 30)],
    "member of a type without GC": [range(1 << (SIZE // 4 * 30), 0)],
    "time zone": [datetime.datetime(2020, 1, 1, tzinfo=Zone())],
}
EMPTY = {
    "mapped file": [mapped_file()],
    "closed": closed(appended(), io.StringIO("text"), io.BytesIO(data()), mmap.mmap(-1, SIZE)),
    "impostor": [Impostor()],
}

try:
    import pyarrow as pa
except ImportError:
    pass
else:
    HELD["arrow slices"] = [each[start:] for each in [pa.array(texts())] for start in range(5)]
    HELD["arrow table"] = [pa.table({"a": pa.array(texts()).dictionary_encode()})]
    HELD["arrow over NumPy"] = [[each, pa.array(each)] for each in [doubles()]]
    HELD["arrow over bytes"] = [[each, pa.py_buffer(each)] for each in [data()]]
    HELD["arrow strings"] = [pd.Series(texts(), dtype="string[pyarrow]")]
    kinds = (pa.Table, pa.RecordBatch, pa.ChunkedArray, pa.Int64Array, pa.Buffer)
    EMPTY["arrow, never set up"] = [kind.__new__(kind) for kind in kinds]

serve(globals())
