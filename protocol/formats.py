"""Telling a dump's format from its first bytes, and from its last whether it is whole."""

import re
import struct
import zlib
from contextlib import suppress
from typing import Literal

HEAD_SIZE = 512
TAIL_SIZE = 32
GZIP = b"\x1f\x8b"

Format = Literal["hprof", "heapsnapshot", "rawheap", "pprof", "unknown"]

_JSON = rb'(\xef\xbb\xbf)?\s*\{\s*"'
_SNAPSHOT = re.compile(
    _JSON + rb'(snapshot|nodes|edges|trace_function_infos|trace_tree)"\s*:(?!\s*\[\s*\{)'
)
_SECTIONED = re.compile(rb"\d\.\d+\.\d+\0|\0{8}....\x08\0\0\0", re.DOTALL)
_PROFILE = re.compile(rb"(\x48[\x80-\xff]{8}[\0-\x7f])?[\x0a\x5a][\x04-\x0c]\x08")
_COUNTS = struct.Struct("<4Q")


def identify(head: bytes) -> Format:
    if head.startswith(b"JAVA PROFILE "):
        return "hprof"
    if _SNAPSHOT.match(head):
        return "heapsnapshot"
    if _SECTIONED.match(head) or unsectioned_counts(head):
        return "rawheap"
    if head.startswith(GZIP):  # as profiles usually are
        with suppress(zlib.error):
            head = zlib.decompressobj(wbits=31).decompress(head, HEAD_SIZE)
    return "pprof" if _PROFILE.match(head) else "unknown"


def unsectioned_counts(head: bytes) -> tuple[int, int, int] | None:
    """The objects, the roots and the strings' offset, if this is Ark's raw heap of 2024."""
    if len(head) < _COUNTS.size:
        return None
    objects, roots, shared, strings_at = _COUNTS.unpack_from(head)
    is_sound = shared <= objects < 2**32 and 32 + 8 * roots + 48 * objects <= strings_at < 2**48
    return (objects, roots, strings_at) if objects and is_sound else None


def flaw(head: bytes, tail: bytes, size: int) -> str | None:
    """Why a heap snapshot or a raw heap is not whole, if its ends show that."""
    kind = identify(head)
    if kind == "heapsnapshot" and not re.search(rb"[\]}]\s*\}\s*$|^\s*\}?\s*$", tail):
        return "the heap snapshot is cut off: its JSON does not end"
    if kind == "rawheap" and (counts := unsectioned_counts(head)):
        if size < counts[2] + 8 or tail[-1]:
            return "the raw heap is cut off: it ends before its string table does"
    elif kind == "rawheap" and not head.startswith(b"3."):
        first, last = struct.unpack("<II", tail[-8:].rjust(8, b"\xff"))
        if last != 4 and first + last + 8 != size:
            return "the raw heap is cut off: its table of sections is missing"
    return None
