"""Small dumps of ART's shape: 4-byte ids, heap names, and classes after their objects."""

import itertools
import struct

from tests.support import wire

CODES = {"L": 2, "Z": 4, "D": 7, "B": 8, "I": 10, "J": 11}
FORMATS = {"L": "I", "Z": "?", "D": "d", "B": "b", "I": "i", "J": "q"}
SIZES = {4: 1, 5: 2, 6: 4, 7: 8, 8: 1, 9: 2, 10: 4, 11: 8}


class Art:
    def __init__(self, *, classes_are_roots=True):
        self._classes_are_roots = classes_are_roots
        self._ids = itertools.count(0x1000, 0x100)
        self._top, self._objects, self._classes, self._known = [], [], [], {}
        self._segments = []
        self.define(
            "java.lang.Object", parent=None, **{"shadow$_klass_": "L", "shadow$_monitor_": "I"}
        )
        self.define("java.lang.ref.Reference", referent="L")
        self.define("java.lang.Object[]")

    def define(self, name, parent="java.lang.Object", statics=None, is_root=True, **fields):
        """A static is an id, or a type's letter and a value.

        A name is written without any trailing `#`, so that several can be the same.
        """
        own = next(self._ids)
        parent_id, inherited = self._known.get(parent, (0, []))
        self._known[name] = own, [*fields.items(), *inherited]
        self._top.append(wire.record(2, struct.pack(">4I", own, own, 0, self.string(name))))
        size = struct.calcsize(">" + "".join(FORMATS[kind] for _, kind in self._known[name][1]))
        record = struct.pack(">BIII20xIHH", 0x20, own, 0, parent_id, size, 0, len(statics or {}))
        for key, value in (statics or {}).items():
            kind, value = value if isinstance(value, tuple) else ("L", value)
            record += struct.pack(">IB" + FORMATS[kind], self._member_name(key), CODES[kind], value)
        record += struct.pack(">H", len(fields))
        record += b"".join(
            struct.pack(">IB", self._member_name(k), CODES[v]) for k, v in fields.items()
        )
        root = struct.pack(">BI", 0x05, own) * (is_root and self._classes_are_roots)
        self._classes.append(record + root)

    def id_of(self, name):
        return self._known[name][0]

    def new(self, name, **values):
        kind, fields = self._known[name]
        values["shadow$_klass_"] = kind
        body = b"".join(struct.pack(">" + FORMATS[k], values.get(field, 0)) for field, k in fields)
        return self._add(0x21, struct.pack(">II", kind, len(body)) + body)

    def array(self, *elements, name="java.lang.Object[]"):
        count = len(elements)
        return self._add(0x22, struct.pack(f">II{count}I", count, self._known[name][0], *elements))

    def bytes(self, data, code=8):
        """A primitive array of any type, given its bytes."""
        return self._add(0x23, struct.pack(">IB", len(data) // SIZES[code], code) + data)

    def sub_record(self, raw):
        self._objects.append(raw)

    def class_overhead(self, size):
        """ART makes one up for each class, at the class's id plus one."""
        own = next(self._ids) | 1
        self._objects.append(struct.pack(">BIIIB", 0x23, own, 0, size, 8) + bytes(size))
        return own

    def root(self, own, tag=0x8D):
        self._objects.append(struct.pack(">BI", tag, own) + bytes(8 * (tag == 0x8E)))
        return own

    def heap(self, name):
        self._objects.append(struct.pack(">BII", 0xFE, ord(name[0].upper()), self.string(name)))

    def end_segment(self):
        self._segments.append(b"".join(self._objects))
        self._objects.clear()

    def record(self, tag, body):
        """Add a top-level record before the heap."""
        self._top.append(wire.record(tag, body))

    def string(self, text):
        raw = text if isinstance(text, bytes) else text.encode()
        self.record(1, wire.u4(own := next(self._ids)) + raw)
        return own

    def save(self, path, time_ms=0):
        bodies = [*self._segments, b"".join(self._objects), b"".join(self._classes)]
        segments = [wire.record(0x1C, body) for body in bodies]
        header = wire.hprof_header()[:-8] + time_ms.to_bytes(8)
        path.write_bytes(b"".join([header, *self._top, *segments, wire.END]))
        return path

    def _member_name(self, name):
        return self.string(name.rstrip("#") if isinstance(name, str) else name)

    def _add(self, tag, rest):
        self._objects.append(struct.pack(">BII", tag, own := next(self._ids), 0) + rest)
        return own


def top_level(data):
    """The offset, tag and body of each record of any HPROF file."""
    at = 31
    while at < len(data):
        tag, length = struct.unpack_from(">B4xI", data, at)
        yield at, tag, data[at + 9 : at + 9 + length]
        at += 9 + length
