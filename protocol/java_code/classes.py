"""A class file: its constants, fields and methods. Class names have dots, as in a heap dump."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import NamedTuple

from protocol.errors import ProtocolError

MAGIC = b"\xca\xfe\xba\xbe"
PUBLIC, PRIVATE, PROTECTED, STATIC, SYNTHETIC = 0x1, 0x2, 0x4, 0x8, 0x1000

_UTF8, _LONG, _DOUBLE, _CLASS, _STRING, _HANDLE, _DYNAMIC_CALL = 1, 5, 6, 7, 8, 15, 18
_MEMBERS = (9, 10, 11)
# By tag: the bytes of a constant, with that tag.
_SIZES = {3: 5, 4: 5, 5: 9, 6: 9, 7: 3, 8: 3, 9: 5, 10: 5, 11: 5, 12: 5, 15: 4, 16: 3}
_SIZES |= {17: 5, 18: 5, 19: 3, 20: 3}
_INVOKE_STATIC, _NEW_INVOKE_SPECIAL = 6, 8  # kinds of method handle

_ONE, _TWO, _THREE, _FOUR = (struct.Struct(f">{count}H") for count in (1, 2, 3, 4))
_ATTRIBUTE = struct.Struct(">HI")
_CODE_LENGTH = struct.Struct(">4xI")
_LONGEST_CODE = 0xFFFF  # a JVM refuses more
_TYPE = re.compile(r"\[{0,255}(?:L[^;]{1,1000};|[BCDFIJSZ])")


class Member(NamedTuple):
    """A field or a method, as an instruction names it. `type` is its descriptor."""

    owner: str
    name: str
    type: str


class Handle(NamedTuple):
    member: Member
    has_receiver: bool


class DynamicCall(NamedTuple):
    """An `invokedynamic`. The `member`'s owner is the class that links it, with `arguments`."""

    member: Member
    arguments: list[Handle | str | None]


class Handler(NamedTuple):
    start: int
    end: int
    target: int


class Body(NamedTuple):
    """A method's code. `lines` pairs the offset at which each line begins with its number."""

    code: bytes
    handlers: list[Handler]
    lines: list[tuple[int, int]]

    def line_at(self, offset: int) -> int | None:
        after = bisect_right(self.lines, offset, key=lambda pair: pair[0])
        return self.lines[after - 1][1] if after else None


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turn what a wrong index or length raises into a `ProtocolError`."""
    try:
        yield
    except (struct.error, LookupError):
        raise ProtocolError("a class file is damaged") from None


@lru_cache(maxsize=4096)
def types_in(descriptor: str) -> tuple[tuple[str, ...], str]:
    """Return the descriptors of a method's parameters, and of its result."""
    parameters, _, result = descriptor.partition(")")
    return tuple(_TYPE.findall(parameters)), result


def class_in(descriptor: str) -> str | None:
    """Return `java.util.Map` for `Ljava/util/Map;`, and None for an array or a primitive."""
    return descriptor[1:-1].replace("/", ".") if descriptor.startswith("L") else None


class Method:
    def __init__(self, file: "ClassFile", flags: int, member: Member, code: bytes | None) -> None:
        self.file, self.flags, self.member, self._code = file, flags, member, code
        self.name, self.is_static = member.name, bool(flags & STATIC)

    def may_refer_to(self, indexes: list[int]) -> bool:
        """Return whether the code has the bytes of one of these constants' indexes."""
        return any(_ONE.pack(index) in (self._code or b"") for index in indexes)

    @cached_property
    def body(self) -> Body:
        """The method's code, which is empty if it is abstract or native."""
        if not (data := self._code):
            return Body(b"", [], [])
        with refusing_damage():
            [length] = _CODE_LENGTH.unpack_from(data)
            if length > _LONGEST_CODE:
                raise ProtocolError("a method is too long")
            table_at = _CODE_LENGTH.size + length + 2
            table_end = table_at + _FOUR.size * _ONE.unpack_from(data, table_at - 2)[0]
            handlers = [Handler(*row[:3]) for row in _FOUR.iter_unpack(data[table_at:table_end])]
            attributes, _ = self.file.attributes_at(data, table_end)
            tables = (table[2:] for name, table in attributes if name == "LineNumberTable")
            lines = sorted(pair for table in tables for pair in _TWO.iter_unpack(table))
        return Body(data[_CODE_LENGTH.size : table_at - 2], handlers, lines)


class ClassFile:
    """A parsed class file. Making one raises `ProtocolError` if it is damaged.

    Read its constants within `refusing_damage`.
    """

    def __init__(self, data: bytes) -> None:
        if not data.startswith(MAGIC):
            raise ProtocolError("it is no class file")
        self._data = data
        self._texts: dict[int, str] = {}
        with refusing_damage():
            at = self._find_constants()
            _, own, above, count = _FOUR.unpack_from(data, at)
            self.name = self.class_name(own)
            self.superclass = self.class_name(above) if above else None
            interfaces = struct.unpack_from(f">{count}H", data, at + _FOUR.size)
            self.interfaces = list(map(self.class_name, interfaces))
            fields, at = self._members_at(at + _FOUR.size + 2 * count)
            methods, at = self._members_at(at)
            self.field_flags = {member.name: flags for flags, member, _ in fields}
            self.methods = [Method(self, *each) for each in methods]
            self._attributes = dict(self.attributes_at(data, at)[0])
            source = self._attributes.get("SourceFile")
            self.source_file = self.text(_ONE.unpack(source)[0]) if source else None
        self.source_map = self._attributes.get("SourceDebugExtension", b"").decode(errors="replace")

    def method(self, name: str, descriptor: str) -> Method | None:
        return self._by_signature.get((name, descriptor))

    def text(self, index: int) -> str:
        if index not in self._texts:
            at = self._offset_of(index, _UTF8) + 2
            [length] = _ONE.unpack_from(self._data, at - 2)
            self._texts[index] = self._data[at : at + length].decode(errors="replace")
        return self._texts[index]

    def class_name(self, index: int) -> str:
        [name] = _ONE.unpack_from(self._data, self._offset_of(index, _CLASS))
        return self.text(name).replace("/", ".")

    def member(self, index: int) -> Member:
        owner, signature = _TWO.unpack_from(self._data, self._offsets[index] + 1)
        return Member(self.class_name(owner), *self._signature(signature))

    def constant(self, index: int) -> Handle | str | None:
        """Return a string or a method handle, and None for any other constant."""
        at = self._offsets[index]
        if self._data[at] == _STRING:
            return self.text(_ONE.unpack_from(self._data, at + 1)[0])
        if self._data[at] != _HANDLE:
            return None
        has_receiver = self._data[at + 1] not in (_INVOKE_STATIC, _NEW_INVOKE_SPECIAL)
        return Handle(self.member(_ONE.unpack_from(self._data, at + 2)[0]), has_receiver)

    def dynamic_call(self, index: int) -> DynamicCall:
        bootstrap, signature = _TWO.unpack_from(self._data, self._offsets[index] + 1)
        linker, *arguments = map(self.constant, self._bootstraps[bootstrap])
        owner = linker.member.owner if isinstance(linker, Handle) else ""
        return DynamicCall(Member(owner, *self._signature(signature)), arguments)

    def references_to(self, name: str) -> list[int]:
        """Return the constants by which code may use a field, a method or a class of this name."""
        return self._references.get(name, [])

    def attributes_at(self, data: bytes, at: int) -> tuple[list[tuple[str, bytes]], int]:
        """Return the names and contents in a table of attributes, and where it ends."""
        [count], found = _ONE.unpack_from(data, at), []
        at += 2
        for _ in range(count):
            name, length = _ATTRIBUTE.unpack_from(data, at)
            at += _ATTRIBUTE.size + length
            found.append((self.text(name), data[at - length : at]))
        return found, at

    def _find_constants(self) -> int:
        """Note where each constant is, and return where the last one ends."""
        data, at = self._data, 10
        [count] = _ONE.unpack_from(data, 8)
        offsets = self._offsets = [0]
        while len(offsets) < count:
            offsets.append(at)
            tag = data[at]
            at += 3 + (data[at + 1] << 8 | data[at + 2]) if tag == _UTF8 else _SIZES[tag]
            if tag in (_LONG, _DOUBLE):
                offsets.append(0)
        return at

    def _members_at(self, at: int) -> tuple[list[tuple[int, Member, bytes | None]], int]:
        """Return each member's flags, name and code from a table, and where the table ends."""
        [count], found = _ONE.unpack_from(self._data, at), []
        at += 2
        for _ in range(count):
            flags, name, descriptor = _THREE.unpack_from(self._data, at)
            attributes, at = self.attributes_at(self._data, at + _THREE.size)
            member = Member(self.name, self.text(name), self.text(descriptor))
            found.append((flags, member, dict(attributes).get("Code")))
        return found, at

    def _offset_of(self, index: int, tag: int) -> int:
        if self._data[self._offsets[index]] != tag:
            raise ProtocolError("a constant is of the wrong kind")
        return self._offsets[index] + 1

    def _signature(self, index: int) -> tuple[str, str]:
        name, descriptor = _TWO.unpack_from(self._data, self._offsets[index] + 1)
        return self.text(name), self.text(descriptor)

    @cached_property
    def _by_signature(self) -> dict[tuple[str, str], Method]:
        return {(each.name, each.member.type): each for each in self.methods}

    @cached_property
    def _bootstraps(self) -> list[tuple[int, ...]]:
        """The constants of each bootstrap method: its own, and then its arguments'."""
        data, at, found = self._attributes["BootstrapMethods"], 2, []
        for _ in range(_ONE.unpack_from(data)[0]):
            linker, count = _TWO.unpack_from(data, at)
            found.append((linker, *struct.unpack_from(f">{count}H", data, at + _TWO.size)))
            at += _TWO.size + 2 * count
        return found

    @cached_property
    def _references(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        with refusing_damage():
            for index, at in enumerate(self._offsets):
                for name in self._names_in(index, tag=self._data[at]):
                    found.setdefault(name, []).append(index)
        return found

    def _names_in(self, index: int, *, tag: int) -> list[str]:
        if tag == _CLASS:
            return [self.class_name(index)]
        if tag in _MEMBERS:
            [signature] = _ONE.unpack_from(self._data, self._offsets[index] + 3)
            return [self._signature(signature)[0]]
        if tag == _DYNAMIC_CALL:
            arguments = self.dynamic_call(index).arguments
            return [each.member.name for each in arguments if isinstance(each, Handle)]
        return []
