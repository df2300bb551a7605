"""The text that ddms adds to the end of a dump that it takes. Other tools pass over it.

In HPROF it is a last string record. In a heap snapshot it is a string under a last key:

    "ddms_process": {"facts": TEXT}

No `]` appears in that, because DevTools takes the last one for the end of the snapshot's strings.

It is at the end because a JVM must also be measured after the dump's own collection. No byte then
has to be rewritten, or hashed twice.
"""

import json
import struct

from protocol.hprof import RECORD_HEADER_SIZE

LONGEST = 64 << 10  # a reader looks no further back, and ours have about 1 KiB

_STRING_TAG = 0x01
_RECORD_HEADER = struct.Struct(">B4xI")
_ID_SIZE_AT = slice(19, 23)  # in HPROF's header
_ID_PIECE = b"DDMP"  # repeated, it is neither an address nor a serial number
_HPROF_OPENING = b"ddms: the process of this dump "
_SNAPSHOT_OPENING = b',\n"ddms_process":{"facts":'
_SNAPSHOT_CLOSING = b"}}"


def hprof_record(text: str, head: bytes) -> bytes:
    """Return the record to append to an HPROF file that begins with `head`."""
    body = _string_id(head) + _HPROF_OPENING + text.encode()
    return _RECORD_HEADER.pack(_STRING_TAG, len(body)) + body


def snapshot_ending(text: str) -> bytes:
    """Return what takes the place of a snapshot's last brace."""
    quoted = json.dumps(text).replace("]", "\\u005d")
    return _SNAPSHOT_OPENING + quoted.encode() + _SNAPSHOT_CLOSING


def text_in(dump: memoryview) -> str | None:
    """Return the text at the end of a dump in either format, or None if it has none."""
    head, tail = bytes(dump[: _ID_SIZE_AT.stop]), bytes(dump[-LONGEST:])
    return _hprof_text(head, tail) if head.startswith(b"JAVA PROFILE") else _snapshot_text(tail)


def _string_id(head: bytes) -> bytes:
    is_narrow = int.from_bytes(head[_ID_SIZE_AT]) == len(_ID_PIECE)
    return _ID_PIECE if is_narrow else _ID_PIECE * 2


def _hprof_text(head: bytes, tail: bytes) -> str | None:
    opening = _string_id(head) + _HPROF_OPENING
    body_at = tail.rfind(opening)
    header = _RECORD_HEADER.pack(_STRING_TAG, len(tail) - body_at)
    is_last_record = body_at >= RECORD_HEADER_SIZE and tail.endswith(header, 0, body_at)
    return tail[body_at + len(opening) :].decode(errors="replace") if is_last_record else None


def _snapshot_text(tail: bytes) -> str | None:
    # An editor or a checkout may have changed the line ends, so they are not looked for.
    _, opening, rest = tail.rpartition(_SNAPSHOT_OPENING.lstrip(b",\n"))
    if not opening or not rest.startswith(b'"'):
        return None
    try:
        return str(json.loads(rest.rstrip().removesuffix(_SNAPSHOT_CLOSING)))
    except ValueError:
        return None
