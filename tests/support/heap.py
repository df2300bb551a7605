"""A plain reader for the Python agent's dumps, for looking at single objects."""

import struct
from collections import defaultdict

WIDTHS = {5: 2, 8: 1}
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
        self.names, self.values, self.sizes, self.kinds = {}, {}, {}, {}
        self.instances, self.roots = defaultdict(list), defaultdict(set)
        while self._at < len(self._data):
            tag, length = self._take(">B4xI")
            end = self._at + length
            if tag == 0x01:
                key, text = self._take(f">Q{length - 8}s")
                self._strings[key] = text.decode()
            elif tag == 0x02:
                own, name = self._take(">4xQ4xQ")
                self.names[own] = self._strings[name]
            while tag == 0x1C and self._at < end:
                self._sub_record(*self._take(">B"))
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
            return value.values()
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

    def _sub_record(self, tag):
        if tag in ROOTS:
            self.roots[ROOTS[tag][0]].add(*self._take(ROOTS[tag][1]))
        elif tag == 0x20:
            own, count = self._take(">Q58xH")
            statics = [self._take(">QxQ") for _ in range(count)]
            fields = [self._take(">QB") for _ in range(*self._take(">H"))]
            layout = ">" + "".join({2: "Q", 7: "d", 11: "q"}[kind] for _, kind in fields)
            self._layouts[own] = [self._strings[name] for name, _ in fields], layout
            self._add(own, "class", {self._strings[name]: value for name, value in statics}, 0)
        elif tag == 0x21:
            own, kind, size = self._take(">Q4xQI")
            names, layout = self._layouts[kind]
            assert size == struct.calcsize(layout)
            self._add(
                own, self.names[kind], dict(zip(names, self._take(layout), strict=True)), 16 + size
            )
        elif tag == 0x22:
            own, count, kind = self._take(">Q4xIQ")
            self._add(own, self.names[kind], list(self._take(f">{count}Q")), 24 + 8 * count)
        else:
            assert tag == 0x23
            own, count, kind = self._take(">Q4xIB")
            [data] = self._take(f"{count * WIDTHS[kind]}s")
            contents = data if kind == 8 else data.decode("utf-16-be", "surrogatepass")
            self._add(own, "primitive", contents, 24 + len(data))
