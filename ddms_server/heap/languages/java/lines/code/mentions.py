"""Finding which of many class files have a name among their constants, without parsing any."""

from collections.abc import Mapping

import numpy as np

from ddms_server.heap.arrays import Array

_LONGEST = 255  # bytes of a name whose length is in one byte


def as_constant(name: str) -> bytes:
    """Return the bytes that a class file has if it mentions a name."""
    text = name.encode(errors="replace")[:0xFFFF]
    return b"\1" + len(text).to_bytes(2) + text


class Mentions:
    """An index of class files by the hashes of their constants, so that a search reads few."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files, self._names = files, list(files)
        data = np.frombuffer(b"".join([*files.values(), bytes(_LONGEST + 3)]), np.uint8)
        starts = np.flatnonzero(data == 1)
        starts = starts[(data[starts + 1] == 0) & (data[starts + 3] >= ord("$"))]
        self._starts, self._hashes = starts, _hashes(data, starts)
        self._ends = np.cumsum([len(each) for each in files.values()])

    def of(self, name: str) -> list[str]:
        """Return the classes that mention a name."""
        constant = as_constant(name)
        if not 0 < len(constant) - 3 <= _LONGEST:
            return []
        [wanted] = _hashes(np.frombuffer(constant, np.uint8), np.zeros(1, np.int64))
        likely = np.unique(self._ends.searchsorted(self._starts[self._hashes == wanted], "right"))
        names = (self._names[each] for each in likely.tolist())
        return [name for name in names if constant in self._files[name]]


def _hashes(data: Array, starts: Array) -> Array:
    """Return for each constant its length, and its first, middle and last byte, in one number."""
    lengths = data[starts + 2]
    picked = (data[starts + 3], data[starts + 3 + lengths // 2], data[starts + 2 + lengths])
    return np.asarray(np.stack([lengths, *picked], axis=1).view(np.uint32).ravel())
