"""Writing one function in LLVM's assembly language, in which every number has 64 bits and a sign.

The text is as plain as can be, with each variable in memory. LLVM's optimiser does the rest.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.kernels.arguments import ArrayType, NumberList, TupleType, Type

Number = int | str  # a constant, or the register that holds it

ENTRY = "kernel"
# What a kernel can raise. It returns 1 for the first, and so on.
ERRORS = (IndexError, ZeroDivisionError, ValueError, MemoryError)

_FIRST_CAPACITY = 512  # of a `NumberList`: one page


@dataclass(frozen=True)
class ArrayValue:
    dtype: np.dtype[Any]
    address: str
    shape: tuple[Number, ...]
    strides: tuple[Number, ...]
    is_writable: bool

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize


@dataclass(frozen=True)
class ListValue:
    header: str


class Assembly:
    """A function that reads the words at `%arguments`, writes those at `%results`, and returns 0.

    A method that returns a register has written the instructions that fill it.
    """

    def __init__(self) -> None:
        self._tables: dict[bytes, str] = {}
        self._variables: list[str] = []
        self._lines: list[str] = []
        self._names, self._arguments = count(), count()

    def text(self) -> str:
        """Return the whole module. It calls no library, so it loads the same way everywhere."""
        lines = [f'define i32 @{ENTRY}(ptr %arguments, ptr %results) nounwind "no-builtins" {{']
        lines += [*self._variables, *self._lines, "ret i32 0"]
        for status, error in enumerate(ERRORS, 1):
            lines += [f"{error.__name__}:", f"ret i32 {status}"]
        lines += ["}", "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"]
        lines += [f"declare i{bits} @llvm.bswap.i{bits}(i{bits})" for bits in (16, 32, 64)]
        for content, name in self._tables.items():
            escaped = "\\" + content.hex("\\")
            lines.append(f'{name} = private constant [{len(content)} x i8] c"{escaped}", align 8')
        return "\n".join(lines)

    def _compute(self, instruction: str) -> str:
        register = f"%r{next(self._names)}"
        self._lines.append(f"{register} = {instruction}")
        return register

    # Arguments, results and variables

    def argument(self, kind: Type) -> Any:
        """Return the next argument, from the words that `pack` made of it."""
        if isinstance(kind, TupleType):
            return kind.make([self.argument(item) for item in kind.items])
        word = self._word("%arguments", next(self._arguments))
        if kind is int:
            return self.load(word)
        address = self._compute(f"load ptr, ptr {word}")
        if not isinstance(kind, ArrayType):
            return ListValue(address)
        shape = [self.argument(int) for _ in range(kind.dimensions)]
        strides = [self.argument(int) for _ in range(kind.dimensions)]
        if kind.is_contiguous:
            strides[-1] = kind.dtype.itemsize  # a constant, which saves a multiplication
        return ArrayValue(kind.dtype, address, tuple(shape), tuple(strides), kind.is_writable)

    def table(self, array: Array) -> ArrayValue:
        """Return a constant copy of an array."""
        array = np.ascontiguousarray(array)
        name = self._tables.setdefault(array.tobytes(), f"@table{len(self._tables)}")
        return ArrayValue(array.dtype, name, array.shape, array.strides, is_writable=False)

    def give_results(self, numbers: Iterable[Number]) -> None:
        for place, number in enumerate(numbers):
            self.store(self._word("%results", place), number)

    def variable(self) -> str:
        """Return the address of a new variable, which starts as 0."""
        address = f"%v{next(self._names)}"
        self._variables += f"{address} = alloca i64", f"store i64 0, ptr {address}"
        return address

    def load(self, address: str) -> str:
        return self._compute(f"load i64, ptr {address}")

    def store(self, address: str, number: Number) -> None:
        self._lines.append(f"store i64 {number}, ptr {address}")

    def _word(self, address: str, place: Number) -> str:
        return self._compute(f"getelementptr i64, ptr {address}, i64 {place}")

    # Jumps

    def label(self) -> str:
        return f"b{next(self._names)}"

    def begin(self, label: str) -> None:
        """Put a label here."""
        self._lines += f"br label %{label}", f"{label}:"

    def jump(self, label: str) -> None:
        self._lines += f"br label %{label}", f"{self.label()}:"

    def jump_unless(self, condition: Number, label: str) -> None:
        self._jump_unless(self._test("ne", condition, 0), label)

    def _jump_unless(self, bit: str, label: str, hint: str = "") -> None:
        following = self.label()
        self._lines += f"br i1 {bit}, label %{following}, label %{label}{hint}", f"{following}:"

    def require(self, comparison: str, left: Number, right: Number, error: type[Exception]) -> None:
        """End the function with one of `ERRORS`, unless the comparison holds."""
        nearly_always = ', !prof !{!"branch_weights", i32 1000000, i32 1}'
        self._jump_unless(self._test(comparison, left, right), error.__name__, nearly_always)

    @contextmanager
    def when(self, condition: Number) -> Iterator[None]:
        """Run what is written in the block only if the condition is not 0."""
        end = self.label()
        self.jump_unless(condition, end)
        yield
        self.begin(end)

    # Arithmetic

    def operate(self, operation: str, left: Number, right: Number) -> str:
        """Return the result of one of LLVM's binary operations, or of `floordiv` or `mod`."""
        if operation in ("floordiv", "mod"):
            quotient, remainder = self._divide(left, right)
            return quotient if operation == "floordiv" else remainder
        if operation in ("shl", "ashr"):
            right = self.operate("and", right, 63)  # LLVM leaves longer shifts undefined
        return self._compute(f"{operation} i64 {left}, {right}")

    def _divide(self, left: Number, right: Number) -> tuple[str, str]:
        """Return the quotient and the remainder. Python rounds down, and LLVM towards zero."""
        self.require("ne", right, 0, ZeroDivisionError)
        negates = self.compare("eq", right, -1)  # apart, since the lowest number by -1 would trap
        divided = self.operate("sdiv", left, self.choose(negates, 1, right))
        truncated = self.choose(negates, self.operate("sub", 0, left), divided)
        is_inexact = self.compare("ne", self.operate("mul", truncated, right), left)
        signs_differ = self.compare("slt", self.operate("xor", left, right), 0)
        quotient = self.operate("sub", truncated, self.operate("and", is_inexact, signs_differ))
        return quotient, self.operate("sub", left, self.operate("mul", quotient, right))

    def compare(self, comparison: str, left: Number, right: Number) -> str:
        """Return 1 if one of LLVM's comparisons holds, or else 0."""
        return self._compute(f"zext i1 {self._test(comparison, left, right)} to i64")

    def _test(self, comparison: str, left: Number, right: Number) -> str:
        return self._compute(f"icmp {comparison} i64 {left}, {right}")

    def choose(self, condition: Number, if_true: Number, if_false: Number) -> str:
        bit = self._test("ne", condition, 0)
        return self._compute(f"select i1 {bit}, i64 {if_true}, i64 {if_false}")

    # Arrays and lists

    def checked_index(self, index: Number, length: Number) -> str:
        """Return an index counted from the start, as a negative one is not, or raise IndexError."""
        is_negative = self._test("slt", index, 0)
        from_end = self.operate("add", index, length)
        index = self._compute(f"select i1 {is_negative}, i64 {from_end}, i64 {index}")
        self.require("ult", index, length, IndexError)
        return index

    def item_address(self, array: ArrayValue, indexes: Iterable[Number]) -> str:
        address = array.address
        for index, length, stride in zip(indexes, array.shape, array.strides, strict=True):
            address = self._step(address, self.checked_index(index, length), stride)
        return address

    def _step(self, address: str, index: Number, stride: Number) -> str:
        if isinstance(stride, int):
            return self._compute(f"getelementptr [{stride} x i8], ptr {address}, i64 {index}")
        return self._step(address, self.operate("mul", index, stride), 1)

    def load_item(self, address: str, dtype: np.dtype[Any]) -> str:
        item = f"i{8 * dtype.itemsize}"
        number = self._compute(f"load {item}, ptr {address}, align 1")
        if not dtype.isnative:
            number = self._compute(f"call {item} @llvm.bswap.{item}({item} {number})")
        if item == "i64":
            return number
        return self._compute(f"{'sext' if dtype.kind == 'i' else 'zext'} {item} {number} to i64")

    def store_item(self, address: str, dtype: np.dtype[Any], number: Number) -> None:
        item = f"i{8 * dtype.itemsize}"
        if dtype.kind == "b":
            number = self.compare("ne", number, 0)
        if item != "i64":
            number = self._compute(f"trunc i64 {number} to {item}")
        self._lines.append(f"store {item} {number}, ptr {address}, align 1")

    def read_bytes(self, data: ArrayValue, at: Number, dtype: np.dtype[Any]) -> str:
        """Return the number that several bytes spell, or raise IndexError."""
        if data.strides != (1,):
            raise TypeError("numbers are read only from contiguous bytes")
        self.require("sge", at, 0, IndexError)
        self.require("sle", at, self.operate("sub", data.shape[0], dtype.itemsize), IndexError)
        return self.load_item(self._step(data.address, at, 1), dtype)

    def prefetch(self, array: ArrayValue, index: Number) -> None:
        address = self._step(array.address, index, array.strides[0])
        to_read_and_keep = "i32 0, i32 3, i32 1"
        self._lines.append(f"call void @llvm.prefetch.p0(ptr {address}, {to_read_and_keep})")

    def append(self, numbers: ListValue, number: Number) -> None:
        address_at = self._word(numbers.header, NumberList.ADDRESS)
        length_at = self._word(numbers.header, NumberList.LENGTH)
        capacity_at = self._word(numbers.header, NumberList.CAPACITY)
        length = self.load(length_at)
        with self.when(self.compare("eq", length, self.load(capacity_at))):
            capacity = self.operate("add", self.operate("mul", length, 2), _FIRST_CAPACITY)
            size = self.operate("mul", capacity, 8)
            reallocate_at = self._word(numbers.header, NumberList.REALLOCATE)
            reallocate = self._compute(f"load ptr, ptr {reallocate_at}")
            moved = self._compute(f"call i64 {reallocate}(i64 {self.load(address_at)}, i64 {size})")
            self.require("ne", moved, 0, MemoryError)
            self.store(address_at, moved)
            self.store(capacity_at, capacity)
        self.store(self._word(self._compute(f"load ptr, ptr {address_at}"), length), number)
        self.store(length_at, self.operate("add", length, 1))
