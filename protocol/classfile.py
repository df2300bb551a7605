"""As much of Java's class file format as it takes to write one small class.

No class of the JDK delays an exit for a limited time, or deletes a dump in the call that writes it.
So we define our own in a JVM, and write them here, so that installing needs no Java.
"""

from collections.abc import Sequence

from construct import Const, GreedyBytes, Int16sb, Int16ub, Int32ub, Prefixed, PrefixedArray, Struct

Instruction = str | tuple[str, int | str] | bytes
"""An operation, with a two-byte operand or a label to jump to; a `label:`; or finished code."""

_OPERATIONS = {
    "iconst_1": 0x04,
    "sipush": 0x11,
    "ldc_w": 0x13,
    "iload_3": 0x1D,
    "aload_0": 0x2A,
    "aload_1": 0x2B,
    "aload_2": 0x2C,
    "astore_1": 0x4C,
    "pop": 0x57,
    "dup": 0x59,
    "dup_x1": 0x5A,
    "isub": 0x64,
    "i2l": 0x85,
    "ifeq": 0x99,
    "ifne": 0x9A,
    "ifle": 0x9E,
    "goto": 0xA7,
    "lreturn": 0xAD,
    "areturn": 0xB0,
    "return": 0xB1,
    "getfield": 0xB4,
    "putfield": 0xB5,
    "invokevirtual": 0xB6,
    "invokespecial": 0xB7,
    "invokestatic": 0xB8,
    "invokeinterface": 0xB9,
    "new": 0xBB,
    "athrow": 0xBF,
    "checkcast": 0xC0,
    "ifnull": 0xC6,
}
_UTF8, _CLASS, _STRING, _FIELD, _METHOD, _INTERFACE_METHOD, _NAME_AND_TYPE = 1, 7, 8, 9, 10, 11, 12
_PUBLIC, _STATIC, _FINAL, _SUPER, _VOLATILE = 0x01, 0x08, 0x10, 0x20, 0x40

_NONE = Const(0, Int16ub)
_HANDLER = Struct("start" / Int16ub, "end" / Int16ub, "handler" / Int16ub, "only_of" / _NONE)
_CODE = Struct(
    "most_stack" / Const(8, Int16ub),
    "most_locals" / Const(4, Int16ub),
    "code" / Prefixed(Int32ub, GreedyBytes),
    "handlers" / PrefixedArray(Int16ub, _HANDLER),
    "attributes" / _NONE,
)
_MEMBER = Struct(
    "flags" / Int16ub,
    "name" / Int16ub,
    "type" / Int16ub,
    "attributes"
    / PrefixedArray(Int16ub, Struct("name" / Int16ub, "body" / Prefixed(Int32ub, _CODE))),
)
_HEAD = Struct(
    Const(b"\xca\xfe\xba\xbe"),
    "version" / Const(49, Int32ub),  # Java 5's, the last that needs no stack maps
    "constants_end" / Int16ub,
)
_BODY = Struct(
    "flags" / Const(_PUBLIC | _FINAL | _SUPER, Int16ub),
    "own" / Int16ub,
    "parent" / Int16ub,
    "interfaces" / _NONE,
    "fields" / PrefixedArray(Int16ub, _MEMBER),
    "methods" / PrefixedArray(Int16ub, _MEMBER),
    "attributes" / _NONE,
)


class ClassFile:
    """Names are ASCII. A number that a method gives is a constant's, for use as an operand."""

    def __init__(self, name: str, parent: str) -> None:
        self._constants: dict[bytes, int] = {}
        self._name = name
        self._own, self._parent = self.type(name), self.type(parent)
        self._fields: list[dict[str, object]] = []
        self._methods: list[dict[str, object]] = []

    def add_field(self, name: str, signature: str) -> int:
        """A volatile one."""
        self._fields.append(self._member(_VOLATILE, name, signature, []))
        return self._reference(_FIELD, self._name, name, signature)

    def add_method(
        self,
        name: str,
        *instructions: Instruction,
        signature: str = "()V",
        is_static: bool = False,
        catches: Sequence[tuple[str, str]] = (),
    ) -> None:
        """Add a public method. A throw between two labels of `catches` goes to the second."""
        body, at = _assemble(instructions)
        handlers = [{"start": at[a], "end": at[b], "handler": at[b]} for a, b in catches]
        code = {"name": self._text("Code"), "body": {"code": body, "handlers": handlers}}
        access = _PUBLIC | _STATIC if is_static else _PUBLIC
        self._methods.append(self._member(access, name, signature, [code]))

    def interface_call(self, owner: str, name: str, signature: str, arguments: int) -> Instruction:
        """None of the `arguments` may be a long or a double."""
        method = self._reference(_INTERFACE_METHOD, owner, name, signature)
        return _assemble((("invokeinterface", method),))[0] + bytes([1 + arguments, 0])

    def method(self, owner: str, name: str, signature: str) -> int:
        return self._reference(_METHOD, owner, name, signature)

    def type(self, name: str) -> int:
        return self._constant(_CLASS, self._text(name))

    def string(self, text: str) -> int:
        return self._constant(_STRING, self._text(text))

    def encode(self) -> bytes:
        head = _HEAD.build({"constants_end": len(self._constants) + 1})
        members = {"fields": self._fields, "methods": self._methods}
        body = _BODY.build({"own": self._own, "parent": self._parent, **members})
        return head + b"".join(self._constants) + body

    def _member(
        self, flags: int, name: str, signature: str, attributes: list[object]
    ) -> dict[str, object]:
        texts = {"name": self._text(name), "type": self._text(signature)}
        return {"flags": flags, **texts, "attributes": attributes}

    def _reference(self, kind: int, owner: str, name: str, signature: str) -> int:
        member = self._constant(_NAME_AND_TYPE, self._text(name), self._text(signature))
        return self._constant(kind, self.type(owner), member)

    def _text(self, text: str) -> int:
        return self._constant(_UTF8, len(text), tail=text.encode("ascii"))

    def _constant(self, kind: int, *numbers: int, tail: bytes = b"") -> int:
        encoded = bytes([kind]) + b"".join(map(Int16ub.build, numbers)) + tail
        return self._constants.setdefault(encoded, len(self._constants) + 1)


def _assemble(instructions: tuple[Instruction, ...]) -> tuple[bytes, dict[str, int]]:
    """Return the code, and where its labels are. The first pass finds those for the second."""
    labels: dict[str, int] = {}
    for _ in range(2):
        code = bytearray()
        for instruction in instructions:
            if isinstance(instruction, bytes):
                code += instruction
            elif isinstance(instruction, tuple):
                operation, operand = instruction
                if isinstance(operand, str):
                    operand = labels.get(operand, 0) - len(code)
                code += bytes([_OPERATIONS[operation]]) + Int16sb.build(operand)
            elif instruction.endswith(":"):
                labels[instruction] = len(code)
            else:
                code.append(_OPERATIONS[instruction])
    return bytes(code), labels
