"""A kernel does what Python does with the same function, but that its numbers wrap round."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pytest

from ddms_server.heap.kernels.jit import NumberList, kernel, little_u4, little_u8, u2, u4, u8
from ddms_server.heap.kernels.translation import Unsupported

LOWEST, HIGHEST = -(2**63), 2**63 - 1
SMALL = (-7, -2, -1, 0, 1, 2, 3, 7)
SQUARES, PRIMES = np.arange(5, dtype=np.uint8) ** 2, (2, 3, 5)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (IndexError, ZeroDivisionError, ValueError) as error:
        return type(error)


def arithmetic(a, b) -> tuple[int, int, int, int, int, int, int, int]:
    return a + b, a - b, a * b, a & b, a | b ^ ~a, -a << (b & 7), a >> (b & 7), min(a, b, max(a, 1))


def division(a, b) -> tuple[int, int]:
    return a // b, a % b


def logic(a, b) -> tuple[int, int, bool, bool, bool, bool]:
    return a and b, a or b or 9, not a, -2 < a <= b != 3, a > b, a >= 1 == b


def short_circuits(a, b) -> tuple[int, bool, int]:
    return b and a // b, 0 < b < 9 // b, a // b if b else -1


def tables(a, b) -> tuple[int, int, bool, bool]:
    return SQUARES[a], PRIMES[b], a + b in SQUARES, a not in (b, 2)


def ranges(a, b) -> int:
    digits = 0
    for step in (-3, 1, 2, b):
        for number in range(a, b, step):
            digits = (digits * 31 + number) % 1000003
    return digits


def jumps(a, b) -> int:
    digits = 0
    for index, number in enumerate(range(6)):
        if number == a:
            continue
        while True:
            number += 1
            if number > b:
                break
            digits += index
        if digits > 20:
            return -digits
    return digits


@kernel
def ordered(a, b) -> tuple[int, int]:
    if a == 7:
        raise IndexError
    a, b = (a, b) if a < b else (b, a)
    return a, b


def calls(a, b) -> tuple[int, int, int]:
    low, high = ordered(a, b)
    return high - low, ordered(b, low)[1], a


@pytest.mark.parametrize(
    "function", [arithmetic, division, logic, short_circuits, tables, ranges, jumps, calls]
)
def test_it_agrees_with_python(function):
    compiled = kernel(function)
    for pair in product(SMALL, repeat=2):
        assert outcome(compiled, *pair) == outcome(function, *pair), pair


def test_results_have_their_annotated_types():
    assert list(map(type, kernel(logic)(1, 2))) == [int, int, bool, bool, bool, bool]


def test_numbers_wrap_round():
    assert kernel(arithmetic)(HIGHEST, 2)[:3] == (LOWEST + 1, HIGHEST - 2, -2)
    assert kernel(division)(LOWEST, -1) == (LOWEST, 0)


@kernel
def exchange(items, index, number) -> int:
    had, items[index] = items[index], number
    return had


@pytest.mark.parametrize("dtype", [bool, "i1", "u1", "u2", "i4", "u4", "i8"])
def test_an_item_is_narrowed_and_widened_as_by_numpy(dtype):
    items = np.zeros(3, dtype)
    for number in (-1, 256, 2**31, LOWEST):
        exchange(items, 1, number)
        assert exchange(items, 1, 0) == np.array(number).astype(dtype)
    assert not items.any()


@pytest.mark.parametrize("index", [3, -4, HIGHEST, LOWEST])
def test_an_index_outside_is_refused(index):
    whole = np.zeros(9, np.int32)
    with pytest.raises(IndexError):
        exchange(whole[3:6], index, 1)
    assert not whole.any()


class Cell(NamedTuple):
    grid: np.ndarray
    row: int


@kernel
def add_to(cell, column) -> None:
    cell.grid[cell.row, column] += 100


@pytest.mark.parametrize("view", [np.asarray, np.transpose, np.flip, lambda grid: grid[1:, ::2]])
def test_views_are_followed(view):
    grid, expected = np.arange(12).reshape(3, 4), np.arange(12).reshape(3, 4)
    view(expected)[1, -2] += 100
    assert add_to(Cell(view(grid), row=1), -2) is None
    assert (grid == expected).all()
    with pytest.raises(IndexError):
        add_to(Cell(view(grid), row=0), view(grid).shape[1])


def read(data, at) -> tuple[int, int, int, int, int]:
    return u2(data, at), u4(data, at), u8(data, at), little_u4(data, at), little_u8(data, at)


def test_numbers_are_read_only_within_the_bytes():
    data, compiled = np.arange(246, 256, dtype=np.uint8), kernel(read)
    assert compiled(data, 2)[:2] == (0xF8F9, 0xF8F9FAFB)
    for at in (LOWEST, -1, 0, 2, 3, 10, HIGHEST):
        assert outcome(compiled, data, at) == outcome(read, data, at)


@kernel
def count_up(count, found) -> None:
    for number in range(count):
        found.append(number)


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_a_list_grows(count):
    found = NumberList()
    count_up(count, found)
    assert found.array().tolist() == list(range(count))


def halves(items) -> int:
    return items[0] / 2


def slices(items) -> int:
    return len(items[1:])


def swaps_arrays(items) -> None:
    if items[0]:
        items = SQUARES


def allocates(items) -> int:
    return len(np.zeros(len(items)))


def forgets_a_result(items) -> tuple[int, int]:
    return items[0]


@pytest.mark.parametrize("function", [halves, slices, swaps_arrays, allocates, forgets_a_result])
def test_the_rest_of_python_is_refused(function):
    with pytest.raises(Unsupported, match=function.__name__):
        kernel(function)(np.zeros(2, int))


def test_arrays_that_would_be_misread_or_harmed_are_refused():
    with pytest.raises(Unsupported, match="items cannot be written"):
        exchange(np.frombuffer(b"text", np.uint8), 0, 0)
    for dtype in (float, object, np.dtype(int).newbyteorder()):
        with pytest.raises(TypeError):
            exchange(np.zeros(1, dtype), 0, 0)
