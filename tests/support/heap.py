"""A plain reader for the Python agent's dumps, for looking at single objects."""

import struct
from collections import defaultdict

INSTANCE, ARRAY, PRIMITIVES = map(struct.Struct, (">xQ4xQI", ">xQ4xIQ", ">xQ4xIB"))
WIDTHS = {5: 2, 8: 1}
FIELD_CODES = {2: "Q", 7: "d", 11: "q"}
ROOTS = {
    0x05: ("class", ">Q"),
    0x01: ("native", ">Q8x"),
    0x08: ("thread", ">Q8x"),
    0x03: ("frame", ">Q8x"),
}


class Heap:
    """`values` maps an id to a dict of fields or statics, a list of ids, or bytes or text."""

    def __init__(self, path):
        self._data, self._at = path.read_bytes(), 31
        self._strings, self._layouts = {}, {}
        readers = {0x20: self._class, 0x21: self._instance, 0x22: self._array, 0x23: self._bytes}
        self.names, self.values, self.sizes, self.kinds = {}, {}, {}, {}
        self.instances, self.roots = defaultdict(list), defaultdict(set)
        while self._at < len(self._data):
            tag, length = self._take(">B4xI")
            end = self._at + length
            if tag == 0x01:
                [key] = self._take(">Q")
                self._strings[key], self._at = self._data[self._at : end].decode(), end
            elif tag == 0x02:
                own, name = self._take(">4xQ4xQ")
                self.names[own] = self._strings[name]
            while tag == 0x1C and self._at < end:
                readers.get(self._data[self._at], self._root)()
            assert self._at <= end
            self._at = end

    def statics(self, name):
        return next(self.values[own] for own, each in self.names.items() if each == name)

    def plain(self, own):
        """Numbers, text and bytes as themselves, and collections as lists."""
        value = self.values[own]
        if isinstance(value, list):
            return [self.plain(item) for item in value if item]
        if self.kinds[own] in ("builtins.int", "builtins.float"):
            return value["value"]
        contents = self.values[value["value"]]
        is_ascii_text = self.kinds[own] == "builtins.str" and isinstance(contents, bytes)
        return contents.decode() if is_ascii_text else contents

    def references(self, own):
        value, kind = self.values[own], self.kinds[own]
        if self.names.get(own) in ("ddms.PythonHeap", "java.lang.Class$Atomic"):
            return []  # their statics are numbers
        if kind == "builtins.float":
            return []
        if kind == "builtins.int":
            return [value["<digits>"]]
        if isinstance(value, dict):
            return [each for name, each in value.items() if not name.startswith("<value ")]
        return value if isinstance(value, list) else []

    def dangling(self):
        targets = set().union(*self.roots.values(), *map(self.references, self.values))
        return {own for own in targets - self.values.keys() if own > 4096}

    def retained_by_each(self, holders):
        """For ids by name: the bytes that each reaches, and no root does without passing one."""
        elsewhere = self._reach(set().union(*self.roots.values()), set(holders.values()))
        return {
            name: sum(self.sizes[each] for each in self._reach({own}, elsewhere))
            for name, own in holders.items()
        }

    def _reach(self, starts, avoided):
        reached, pending = set(starts), list(starts)
        while pending:
            new = set(self.references(pending.pop())) - reached - avoided - {0}
            reached |= new
            pending += new
        return reached

    def _take(self, layout):
        values = struct.unpack_from(layout, self._data, self._at)
        self._at += struct.calcsize(layout)
        return values

    def _add(self, own, kind, value, size):
        assert own not in self.values
        self.values[own], self.kinds[own], self.sizes[own] = value, kind, size
        self.instances[kind].append(own)

    def _root(self):
        kind, layout = ROOTS[self._take(">B")[0]]
        self.roots[kind].add(*self._take(layout))

    def _class(self):
        own, count = self._take(">xQ58xH")
        statics = self._take(">" + "QxQ" * count)
        fields = [self._take(">QB") for _ in range(*self._take(">H"))]
        layout = struct.Struct(">" + "".join(FIELD_CODES[kind] for _, kind in fields))
        self._layouts[own] = [self._strings[name] for name, _ in fields], layout
        names = map(self._strings.__getitem__, statics[::2])
        self._add(own, "class", dict(zip(names, statics[1::2], strict=True)), 0)

    def _instance(self):
        own, kind, size = INSTANCE.unpack_from(self._data, self._at)
        names, layout = self._layouts[kind]
        assert size == layout.size
        values = layout.unpack_from(self._data, self._at + INSTANCE.size)
        self._at += INSTANCE.size + size
        self._add(own, self.names[kind], dict(zip(names, values, strict=True)), 16 + size)

    def _array(self):
        own, count, kind = ARRAY.unpack_from(self._data, self._at)
        items = struct.unpack_from(f">{count}Q", self._data, self._at + ARRAY.size)
        self._at += ARRAY.size + 8 * count
        self._add(own, self.names[kind], list(items), 24 + 8 * count)

    def _bytes(self):
        own, count, kind = PRIMITIVES.unpack_from(self._data, self._at)
        start = self._at + PRIMITIVES.size
        self._at = start + count * WIDTHS[kind]
        data = self._data[start : self._at]
        contents = data if kind == 8 else data.decode("utf-16-be", "surrogatepass")
        self._add(own, "primitive", contents, 24 + len(data))
