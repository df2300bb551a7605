"""Kernels: Python functions that run as machine code, without the interpreter's lock.

A kernel is a top-level function in a small part of Python, which is what makes it quick to compile:

- It takes integers, arrays of integers or booleans, `NumberList`s, and tuples of these. It returns
  nothing, a number or a tuple of numbers, as its annotation says. Its caller makes every array.
- Every number has 64 bits and a sign, and wraps round. True is 1, and a shift is by 0 to 63.
- It has assignments, `if`, `while`, `for`, and `raise IndexError`. It reads its module's constants.
- It calls other kernels, `len`, `min`, `max`, `int`, `range`, `enumerate`, and `primitives.py`.
- Every index is checked, since most come from the dump.

Anything else raises `Unsupported` at the first call.
"""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar, cast, get_args

from ddms_server.heap.kernels import machine_code
from ddms_server.heap.kernels.arguments import NumberList, Type, pack
from ddms_server.heap.kernels.assembly import ERRORS
from ddms_server.heap.kernels.primitives import little_u4, little_u8, prefetch, u2, u4, u8
from ddms_server.heap.kernels.translation import Source, translate

__all__ = ["AHEAD", "NumberList", "kernel", "little_u4", "little_u8", "prefetch", "u2", "u4", "u8"]

AHEAD = 16  # how many items before its use one is prefetched

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Return the function as a kernel. It is compiled at its first call with each set of types."""
    return cast(F, _Kernel(function))


class _Kernel(Source):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._compiled: dict[tuple[Type, ...], machine_code.MachineCode] = {}
        returned = function.__annotations__["return"]
        self._result_types = get_args(returned) or ([returned] if returned else [])

    def __call__(self, *arguments: Any) -> Any:
        words: list[int] = []
        types = tuple(pack(argument, words) for argument in arguments)
        if types not in self._compiled:
            assembly = translate(self, types, len(self._result_types))
            self._compiled[types] = machine_code.load(assembly)
        result_words = (ctypes.c_int64 * len(self._result_types))()
        if status := self._compiled[types]((ctypes.c_int64 * len(words))(*words), result_words):
            raise ERRORS[status - 1](f"in the kernel {self.syntax.name}")
        results = [kind(word) for kind, word in zip(self._result_types, result_words, strict=True)]
        return results[0] if len(results) == 1 else tuple(results) or None
