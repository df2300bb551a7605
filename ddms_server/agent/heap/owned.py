"""What objects of certain C types own, beyond what the collector and `__sizeof__` show.

`_TABLE` has an entry for each such type, by name, which also serves its subclasses. So nothing is
imported. An entry uses only the type's own C functions and the members of its C structure. It must
not run the program's code or release the GIL.
"""

from __future__ import annotations

import gc
import sys

from ..interpreter import pointers, reflect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .buffers import Buffers

# The C structures of the standard library's types are known up to this version.
_LAYOUTS_ARE_KNOWN = sys.version_info < (3, 16)

# From a version of a library, or an array on a GPU, that an entry does not fit. The dump goes on,
# and that memory is among what it leaves unexplained.
_LIBRARY_DIFFERS = (AttributeError, LookupError, NotImplementedError, TypeError, ValueError)


class OwnedReader:
    """How to read the instances of one type. The base class finds nothing."""

    FIELDS: tuple[str, ...] = ()  # attributes whose getters only read a pointer

    def __init__(self, kind: type, buffers: Buffers) -> None:
        self._buffers = buffers
        self._c_attributes: dict[str, Any] = {}
        for base in filter(reflect.is_written_in_c, reversed(reflect.bases(kind))):
            self._c_attributes.update(reflect.named_items(reflect.class_dict(base)))
        self.getters = {name: self._c_attributes[name].__get__ for name in self.FIELDS}

    def items(self, instance: Any) -> list[Any]:
        """Return the objects and native buffers that an instance holds, beside its `FIELDS`."""
        try:
            return self._items(instance)
        except _LIBRARY_DIFFERS:
            return []

    def extra_bytes(self, instance: Any) -> int | None:
        """Return the bytes that it alone owns outside its structure, or None for `__sizeof__`."""
        try:
            return self._extra_bytes(instance)
        except _LIBRARY_DIFFERS:
            return None

    def _items(self, instance: Any) -> list[Any]:
        return []

    def _extra_bytes(self, instance: Any) -> int | None:
        return None

    def _get(self, instance: Any, name: str) -> Any:
        """Return an attribute as C defines it, whatever a subclass has put in its place."""
        return self._c_attributes[name].__get__(instance, type(instance))


class _WithTimeZone(OwnedReader):
    FIELDS = ("tzinfo",)


class _WithBase(OwnedReader):
    FIELDS = ("base",)


class _NumpyArray(_WithBase):
    """A view leads to the owner of its data by `base`. `__sizeof__` counts the data of an owner."""

    _DATA = 0  # the first member of `PyArrayObject`

    def _items(self, instance: Any) -> list[Any]:
        flags, base = self._get(instance, "flags"), self._get(instance, "base")
        if flags.owndata:
            return self._elements(instance)
        # A C library that hands over its own memory leaves a capsule to free it, or nothing.
        if flags.forc and (base is None or reflect.name_of(type(base)) == "builtins.PyCapsule"):
            return [self._buffers.at(*self._data(instance))]
        return []

    def _extra_bytes(self, instance: Any) -> None:
        """Note that the array owns its buffer, and leave its size to `__sizeof__`."""
        if self._get(instance, "flags").owndata:
            self._buffers.note_owner(*self._data(instance))

    def _data(self, instance: Any) -> tuple[int, int]:
        return pointers.word(instance, self._DATA), self._get(instance, "nbytes")

    def _elements(self, instance: Any) -> list[Any]:
        """Return the objects in an array that owns its data, where they lie side by side."""
        dtype = self._get(instance, "dtype")
        if not dtype.hasobject:
            return []
        start, count = pointers.word(instance, self._DATA), self._get(instance, "size")
        found = []
        for offset in _object_offsets(dtype):
            found += pointers.objects_spaced(start + offset, count, dtype.itemsize)
        return found


def _object_offsets(dtype: Any) -> list[int]:
    """Return the offsets of the objects in an element, however deep in records and subarrays."""
    if dtype.kind == "O":
        return [0]
    if dtype.subdtype is not None and dtype.hasobject:
        inner, within = dtype.base, _object_offsets(dtype.base)
        return [at + each for at in range(0, dtype.itemsize, inner.itemsize) for each in within]
    fields = [dtype.fields[name] for name in dtype.names or ()]
    return [field[1] + each for field in fields for each in _object_offsets(field[0])]


class _PandasHashTable(OwnedReader):
    """The table that a pandas index builds at its first lookup."""

    def _extra_bytes(self, instance: Any) -> int:
        return int(self._get(instance, "sizeof")())


def _wraps_nothing(instance: Any) -> bool:
    """Return whether a pyarrow object has only been through `__new__`, so that methods crash.

    All members but Cython's table of methods are still NULL or None.
    """
    count = (reflect.basic_size(type(instance)) - pointers.HEADER) // pointers.WORD
    return sum(pointers.word(instance, each) not in (0, id(None)) for each in range(count)) <= 1


class _ArrowBuffer(OwnedReader):
    def _items(self, instance: Any) -> list[Any]:
        if _wraps_nothing(instance):
            return []
        return [self._buffers.at(self._get(instance, "address"), self._get(instance, "size"))]


class _ArrowData(OwnedReader):
    """An array, chunked array, batch or table. Slices and copies share their buffers.

    The way to the buffers makes pyarrow wrap each part, and for an extension type it does that by
    calling the type's Python class. So if the program defines any, only the total is asked for.
    """

    def __init__(self, kind: type, buffers: Buffers) -> None:
        super().__init__(kind, buffers)
        extension = reflect.module_attribute("pyarrow.lib", "ExtensionType")
        self._may_look_inside = all(
            reflect.module_of(each).partition(".")[0] in ("pyarrow", "pandas")
            for each in type.__subclasses__(extension)
        )

    def _items(self, instance: Any) -> list[Any]:
        if not self._may_look_inside or _wraps_nothing(instance):
            return []
        if "_column" in self._c_attributes:
            count, column = self._get(instance, "num_columns"), self._get(instance, "_column")
            columns = [column(index) for index in range(count)]
        else:
            columns = [instance]
        arrays = [array for column in columns for array in self._chunks(column)]
        dictionary_array = reflect.module_attribute("pyarrow.lib", "DictionaryArray")
        arrays += [array.dictionary for array in arrays if type(array) is dictionary_array]
        buffers = (each for array in arrays for each in array.buffers() if each is not None)
        return [self._buffers.at(each.address, each.size) for each in buffers]

    def _extra_bytes(self, instance: Any) -> int:
        if self._may_look_inside or _wraps_nothing(instance):
            return 0
        return int(self._get(instance, "get_total_buffer_size")())

    @staticmethod
    def _chunks(column: Any) -> list[Any]:
        if type(column) is reflect.module_attribute("pyarrow.lib", "ChunkedArray"):
            return [column.chunk(index) for index in range(column.num_chunks)]
        return [column] if reflect.is_written_in_c(type(column)) else []


class _BytesIO(OwnedReader):
    """Its contents are a `bytes`, which it may share, and then `__sizeof__` leaves them out."""

    _BUF = 0

    def _items(self, instance: Any) -> list[Any]:
        return pointers.members(instance, self._BUF)

    def _extra_bytes(self, instance: Any) -> int:
        return 0


class _StringIO(OwnedReader):
    """It gathers strings while it is only appended to, and otherwise has four bytes a character."""

    _BUF, _BUF_SIZE, _GATHERED = 0, 3, 5  # words of CPython's `stringio`

    def _items(self, instance: Any) -> list[Any]:
        if sys.version_info >= (3, 12):
            return []
        return pointers.members(instance, self._GATHERED, self._GATHERED + 1)  # two lists

    def _extra_bytes(self, instance: Any) -> int:
        has_buf = pointers.word(instance, self._BUF)
        size = 4 * pointers.word(instance, self._BUF_SIZE) if has_buf else 0
        if sys.version_info >= (3, 12) and pointers.word(instance, self._GATHERED):
            # A writer, or from 3.14 a pointer to one. It starts with a string, which is only
            # partly filled, and so is measured but not read.
            writer = id(instance) + pointers.HEADER + self._GATHERED * pointers.WORD
            if sys.version_info >= (3, 14):
                writer = pointers.word(instance, self._GATHERED)
            size += sum(map(str.__sizeof__, pointers.objects_spaced(writer, 1, pointers.WORD)))
        return size


class _CtypesData(OwnedReader):
    _B_PTR, _B_SIZE = 0, 3  # `ctypes.sizeof` may look up the instance's `__class__`
    _INLINE_BYTES = 16  # smaller data lies in the object itself

    def _extra_bytes(self, instance: Any) -> int:
        size = pointers.word(instance, self._B_SIZE)
        if not self._get(instance, "_b_needsfree_") or size <= self._INLINE_BYTES:
            return 0
        self._buffers.note_owner(pointers.word(instance, self._B_PTR), size)
        return size


class _MemoryMap(OwnedReader):
    """An `mmap`, of which only the anonymous pages count."""

    _DATA, _SIZE = 0, 1

    def _extra_bytes(self, instance: Any) -> int:
        start, size = pointers.word(instance, self._DATA), pointers.word(instance, self._SIZE)
        return self._buffers.anonymous_bytes(start, size) if start else 0


class _Pickler(OwnedReader):
    """Its memo holds all that it has written, which older versions hide from the collector."""

    _MEMO = 0  # it is NULL until `__init__`, and then even the `memo` attribute's methods crash
    _ALLOCATED, _ENTRIES = 2, 3  # words of `PyMemoTable`; an entry is an object and its number

    def _items(self, instance: Any) -> list[Any]:
        memo = pointers.word(instance, self._MEMO)
        if not memo:
            return []
        count = pointers.word_at(memo + self._ALLOCATED * pointers.WORD)
        entries = pointers.word_at(memo + self._ENTRIES * pointers.WORD)
        written = pointers.objects_spaced(entries, count, 2 * pointers.WORD)
        shown = set(map(id, gc.get_referents(instance)))
        return [each for each in written if id(each) not in shown]


class _Lock(OwnedReader):
    """A lock of the system's, which Python up to 3.12 takes from `malloc`."""

    _BYTES = 48  # a POSIX semaphore, with glibc's header; other systems' locks are no smaller

    def _extra_bytes(self, instance: Any) -> int:
        return self._BYTES


_TABLE: dict[str, type[OwnedReader]] = {
    "datetime.datetime": _WithTimeZone,
    "datetime.time": _WithTimeZone,
    "numpy.ndarray": _NumpyArray,
    "numpy.void": _WithBase,
    "numpy.flatiter": _WithBase,
    "pandas._libs.hashtable.HashTable": _PandasHashTable,
    "pyarrow.lib.Array": _ArrowData,
    "pyarrow.lib.ChunkedArray": _ArrowData,
    "pyarrow.lib.RecordBatch": _ArrowData,
    "pyarrow.lib.Table": _ArrowData,
    "pyarrow.lib.Buffer": _ArrowBuffer,
}
if _LAYOUTS_ARE_KNOWN:
    _TABLE.update(
        {
            "_io.BytesIO": _BytesIO,
            "_io.StringIO": _StringIO,
            "_ctypes._CData": _CtypesData,
            "_pickle.Pickler": _Pickler,
            "mmap.mmap": _MemoryMap,
        }
    )
if sys.version_info < (3, 13):
    _TABLE.update({"_thread.lock": _Lock, "_thread.RLock": _Lock})


def reader_for(kind: type, buffers: Buffers) -> OwnedReader | None:
    """Return the reader of what the type's instances own, or None if the table has none."""
    for base in reflect.bases(kind):
        entry = _TABLE.get(reflect.name_of(base))
        if entry is not None and reflect.is_written_in_c(base):
            return entry(kind, buffers)
    return None
