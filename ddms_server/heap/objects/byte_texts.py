"""The text that bytes spell, in any language's heap."""

import codecs

from ddms_server.heap.arrays import Array

LONGEST_UTF8 = 4  # bytes, of one character


def text_of_bytes(data: Array, most: int) -> str | None:
    """Return the text of bytes up to the zeros at their end, if they are printable UTF-8."""
    start = data[: LONGEST_UTF8 * most].tobytes()
    try:
        decoder = codecs.getincrementaldecoder("utf-8")()
        text = decoder.decode(start, final=len(start) == len(data))[:most].rstrip("\0")
    except UnicodeDecodeError:
        return None
    # Joiners, as in emoji, and byte order marks are not printable to Python.
    visible = "".join(text.replace("\u200d", "").removeprefix("\ufeff").split())
    return text if text and visible.isprintable() else None
