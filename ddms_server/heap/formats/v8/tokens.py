"""Compiled loops over JSON text, which make no Python object for a number or a string."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.kernels.jit import NumberList, kernel, little_u8

QUOTE, BACKSLASH, COMMA, SPACE, ZERO, NINE = b'"\\, 09'
OPEN_LIST, CLOSE_LIST, OPEN_MAP, CLOSE_MAP = b"[]{}"
LARGEST_NUMBER = (1 << 63) - 1
EACH_BYTE = 0x0101010101010101  # times a byte, it gives a word of eight of them


@kernel
def _has_byte(word: int, byte: int) -> bool:
    """Return whether one of the word's eight bytes is this one."""
    others = word ^ (byte * EACH_BYTE)  # in which that byte is zero, so that only it borrows
    return ((others - EACH_BYTE) & ~others) >> 7 & EACH_BYTE != 0


@kernel
def _string_end(text: Array, at: int) -> int:
    """Return the place of the quote that closes the string at `at`, or one past the text."""
    at += 1
    while at + 8 <= len(text):  # long texts are most of many a snapshot
        word = little_u8(text, at)
        if _has_byte(word, QUOTE) or _has_byte(word, BACKSLASH):
            break
        at += 8
    while at < len(text) and text[at] != QUOTE:
        at += 2 if text[at] == BACKSLASH else 1
    return at


@kernel
def value_end(text: Array, at: int) -> int:
    """The place of the comma or bracket after a value, or -1 if the text ends first."""
    depth = 0
    while at < len(text):
        byte = text[at]
        if byte <= NINE:  # the usual case
            if byte == QUOTE:
                at = _string_end(text, at)
            elif byte == COMMA and not depth:
                return at
        elif byte in (OPEN_LIST, OPEN_MAP):
            depth += 1
        elif byte in (CLOSE_LIST, CLOSE_MAP):
            if not depth:
                return at
            depth -= 1
        at += 1
    return -1


@kernel
def count_numbers(text: Array, start: int, end: int) -> int:
    count, was_digit = 0, False
    for at in range(start, end):
        is_digit = ZERO <= text[at] <= NINE
        count += is_digit and not was_digit
        was_digit = is_digit
    return count


@kernel
def read_numbers(text: Array, at: int, numbers: Array) -> tuple[int, int]:
    """Fill `numbers` from inside a list. Gives how many there were, and where it stopped.

    One that is too large reads as `LARGEST_NUMBER`.
    """
    for count in range(len(numbers)):
        while text[at] <= SPACE or text[at] == COMMA:
            at += 1
        number, first = 0, at
        while ZERO <= text[at] <= NINE and number < LARGEST_NUMBER // 10:
            number, at = number * 10 + (text[at] - ZERO), at + 1
        if number >= LARGEST_NUMBER // 10:
            while ZERO <= text[at] <= NINE:
                number, at = LARGEST_NUMBER, at + 1
        elif at == first:
            return count, first
        numbers[count] = number
    return len(numbers), at


def string_spans(text: Array, at: int) -> tuple[Array, int]:
    """Return the inside of each string of a list, and where the strings stopped."""
    bounds = NumberList()
    stop = _find_strings(text, at, bounds)
    return bounds.array().reshape(-1, 2), stop


@kernel
def _find_strings(text: Array, at: int, bounds: NumberList) -> int:
    while True:
        while text[at] <= SPACE or text[at] == COMMA:
            at += 1
        if text[at] != QUOTE:
            return at
        end = _string_end(text, at)
        bounds.append(at + 1)
        bounds.append(end)
        at = end + 1


def hash_spans(text: Array, spans: Array) -> Array:
    """Return a 64-bit hash of each span of the text."""
    hashes = np.empty(len(spans), np.int64)
    _hash_spans(text, spans, hashes)
    return hashes


@kernel
def _hash_spans(text: Array, spans: Array, hashes: Array) -> None:
    for index in range(len(spans)):
        value = 0x4BF29CE484222325
        for at in range(spans[index, 0], spans[index, 1]):
            value = (value ^ text[at]) * 0x100000001B3
        hashes[index] = value


def decimals(numbers: Array) -> Array:
    """Return the text of numbers that are not negative, each with a comma before it."""
    text = np.empty(21 * len(numbers), np.uint8)
    return text[_write_decimals(numbers[::-1], text) :]


@kernel
def _write_decimals(last_first: Array, text: Array) -> int:
    """Fill the text from its end, as digits come, and return where it begins."""
    at = len(text)
    for number in last_first:
        while True:
            at -= 1
            text[at], number = ZERO + number % 10, number // 10
            if not number:
                break
        at -= 1
        text[at] = COMMA
    return at
