"""A snapshot without the text that its program held."""

import re

import numpy as np

from ddms_server.heap.jit import Array
from ddms_server.heap.snapshot.dump import class_name
from ddms_server.heap.snapshot.model import ELEMENT, HIDDEN, PROPERTY, Edges, Snapshot

SLAB = 1 << 16

_CONTENTS = ("string", "concatenated string", "sliced string", "slicedstring", "regexp", "bigint")
_IDENTIFIER = re.compile(r"([gs]et )?(#?[A-Za-z_$][\w$]{0,39}|<symbol[\w. ]*>)", re.ASCII)
_PAIR = re.compile(r"(part of key \().*( @\d+\) -> value \().*( @\d+\) pair in)", re.DOTALL)


class Redacted(Snapshot):
    """Only the strings that name code stay. One more, empty, stands for all the others."""

    def __init__(self, whole: Snapshot) -> None:
        self._whole, self._blank = whole, whole.string_count
        self.producer, self.root, self.partial = whole.producer, whole.root, whole.partial
        self.type_names, self.edge_type_names = whole.type_names, whole.edge_type_names
        self.types, self.ids, self.sizes = whole.types, whole.ids, whole.sizes
        self.native_sizes, self.detachedness = whole.native_sizes, whole.detachedness
        self.names = np.where(whole.is_of_type(*_CONTENTS), self._blank, whole.names)
        self._is_used, self._is_key = np.zeros((2, self._blank + 1), bool)
        for first in range(0, len(self.ids), SLAB):
            types, names, _ = whole.edges(first, min(first + SLAB, len(self.ids)))
            self._is_used[names[~np.isin(types, (ELEMENT, HIDDEN, PROPERTY))]] = True
            self._is_key[names[types == PROPERTY]] = True
        for key in np.flatnonzero(self._is_key).tolist():
            self._is_key[key] = bool(_IDENTIFIER.fullmatch(whole.string(key)))
        self._is_used[self.names] = True

    @property
    def starts(self) -> Array:
        return self._whole.starts

    def edges(self, first: int, end: int) -> Edges:
        edges = self._whole.edges(first, end)
        is_data = (edges.types == PROPERTY) & ~self._is_key.take(edges.names, mode="clip")
        return edges._replace(names=np.where(is_data, self._blank, edges.names))

    @property
    def string_count(self) -> int:
        return self._blank + 1

    def string(self, index: int) -> str:
        if index == self._blank or not (self._is_used[index] or self._is_key[index]):
            return ""
        text = self._whole.string(index)
        return _PAIR.sub(r"\1\2\3", text) if "pair in" in text[-50:] else class_name(text)
