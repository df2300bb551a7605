"""Names such as `{id, payload}` for plain objects, chosen as DevTools chooses them."""

import json
import re
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.v8 import tokens
from ddms_server.heap.formats.v8.edges import PROPERTY, Edges, unescaped
from ddms_server.heap.kernels.jit import kernel

LONGEST_NAME = 120
RAREST = 1000  # a shape needs one in so many of the plain objects, and at least two


class PlainObjectShape(NamedTuple):
    name: str
    keys: list[int]  # hashes of their text, which hold in another snapshot too


class PlainObjects:
    """Some `nodes` of a snapshot, with all of its edges and the `spans` of its strings' `text`."""

    def __init__(
        self, nodes: Array, *, starts: Array, edges: Edges, text: Array, spans: Array
    ) -> None:
        self.nodes = nodes
        self._starts, self._edges = starts, edges
        self._text, self._spans = text, spans
        self._hashes = tokens.hash_spans(text, spans)

    def common_shapes(self) -> list[PlainObjectShape]:
        """Return the shapes that many of the objects have, the commonest first."""
        starts, edges = self._starts, self._edges
        [proto] = tokens.hash_spans(np.frombuffer(b"__proto__", np.uint8), np.array([[0, 9]]))
        widths = np.where(self._hashes == proto, -1, np.diff(self._spans).ravel())
        prints, ends = np.zeros((2, len(self.nodes)), np.int64)
        _fingerprint(self.nodes, starts, edges, widths, self._hashes, prints, ends)
        _, firsts, counts = np.unique(prints, return_index=True, return_counts=True)
        is_common = (counts >= max(2, len(self.nodes) / RAREST)) & (prints[firsts] != 0)
        firsts, counts = firsts[is_common], counts[is_common]
        shapes = []
        for first in firsts[np.lexsort([firsts, -counts])]:
            own = slice(starts[self.nodes[first]], ends[first])
            keys = [k for k in edges.names[own][edges.types[own] == PROPERTY] if widths[k] >= 0]
            name = ", ".join(_spelt(self._string(key)) for key in keys)
            shapes.append(PlainObjectShape(f"{{{name}}}", self._hashes[keys].tolist()))
        return shapes

    def match(self, shapes: list[PlainObjectShape]) -> Array:
        """For each, the first of the largest shapes whose keys it has; -1 if there is none."""
        if not shapes:
            return np.full(len(self.nodes), -1)
        hashes, keys = np.unique([k for shape in shapes for k in shape.keys], return_inverse=True)
        nearest = hashes.searchsorted(self._hashes).clip(max=len(hashes) - 1)
        key_of_string = np.where(hashes[nearest] == self._hashes, nearest, -1)
        bounds = np.cumsum([0, *(len(shape.keys) for shape in shapes)])
        # An object is tried only against the shapes whose rarest key it has.
        uses = np.bincount(keys)
        rarest = np.array([own[uses[own].argmin()] for own in np.split(keys, bounds[1:-1])])
        by_key = rarest.argsort()
        first_by_key = rarest[by_key].searchsorted(np.arange(len(hashes) + 1))
        # Old V8 calls every symbol `<symbol>`, so a shape may need a key more than once.
        needed = np.array([shape.keys.count(key) for shape in shapes for key in shape.keys])
        found, last_owner = np.full(len(self.nodes), -1), np.full(len(first_by_key), -1)
        uses = np.zeros(len(first_by_key), np.int64)  # of each key, by its last owner
        _match(
            self.nodes, self._starts, self._edges,
            key_of_string, keys, needed, bounds, by_key, first_by_key, last_owner, uses, found,
        )  # fmt: skip
        return found

    def _string(self, index: int) -> str:
        start, end = self._spans[index]
        return unescaped(self._text[start:end].tobytes())


def _spelt(key: str) -> str:
    return json.dumps(key, ensure_ascii=False) if re.search(r"""[,'"{}]""", key) else key


@kernel
def _fingerprint(
    nodes: Array, starts: Array, edges: Edges, widths: Array, hashes: Array,
    prints: Array, ends: Array,
) -> None:  # fmt: skip
    """Fill in a hash of as many of each node's keys as fit in a name, and the edge after those."""
    for index, node in enumerate(nodes):
        length = 1
        for edge in range(starts[node], starts[node + 1]):
            key = edges.names[edge]
            if edges.types[edge] == PROPERTY and widths[key] >= 0:
                if length > 1 and length + widths[key] > LONGEST_NAME:
                    break
                length += widths[key] + 2 * (length > 1)
                prints[index], ends[index] = prints[index] * 1000003 + hashes[key], edge + 1


@kernel
def _key_at(edges: Edges, edge: int, key_of_string: Array) -> int:
    return key_of_string[edges.names[edge]] if edges.types[edge] == PROPERTY else -1


@kernel
def _match(
    nodes: Array, starts: Array, edges: Edges,
    key_of_string: Array, keys: Array, needed: Array, bounds: Array, by_key: Array,
    first_by_key: Array, last_owner: Array, uses: Array, found: Array,
) -> None:  # fmt: skip
    for index, node in enumerate(nodes):
        for edge in range(starts[node], starts[node + 1]):
            key = _key_at(edges, edge, key_of_string)  # -1 is a spare entry
            uses[key] = uses[key] + 1 if last_owner[key] == node else 1
            last_owner[key] = node
        most = 0
        for edge in range(starts[node], starts[node + 1]):
            key = _key_at(edges, edge, key_of_string)
            if key < 0:
                continue
            for place in range(first_by_key[key], first_by_key[key + 1]):
                shape = by_key[place]
                size = bounds[shape + 1] - bounds[shape]
                fits = size > most or (size == most and shape < found[index])
                for own in range(bounds[shape], bounds[shape + 1]):
                    fits = fits and last_owner[keys[own]] == node and uses[keys[own]] >= needed[own]
                if fits:
                    found[index], most = shape, size
