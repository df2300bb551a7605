"""A tool's reply: what a command would print, marked as data and cut to size, and the next call."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field

from ddms_server.model.text import cut_to

OPENING, CLOSING = "<program-data>", "</program-data>"
LONGEST_LINE = 600  # so that one long text does not crowd out the rest
CUT = "{:,} more lines were left out. Ask for less, as with a smaller `top`."

_TAG = re.compile(r"<(?=\s*/?\s*program-data)", re.IGNORECASE)


@dataclass
class Reply:
    """`printed` may quote the program. The `remarks` are our own words, and must not."""

    printed: io.StringIO = field(default_factory=io.StringIO)
    remarks: list[str] = field(default_factory=list)

    @contextmanager
    def printing(self) -> Iterator[None]:
        """Take what the block prints. It must not await, or another call would print here too."""
        with redirect_stdout(self.printed):
            yield

    def suggest(self, advice: str) -> None:
        self.remarks.append(f"Next: {advice}")


def call_of(tool: str, **arguments: object) -> str:
    """Return a call as it is suggested: the tool's name, and its arguments in JSON."""
    return f"{tool} {json.dumps(arguments)}"


def as_text(reply: Reply, max_chars: int) -> str:
    """Return the reply in at most so many characters. Its last printed lines go first."""
    printed = _TAG.sub("&lt;", reply.printed.getvalue())  # so that no text can end the block
    lines = [cut_to(LONGEST_LINE, line) for line in printed.strip("\n").split("\n")]
    remarks = cut_to(max_chars // 2, "\n".join(reply.remarks))
    room = max_chars - len("\n".join([OPENING, CLOSING, CUT.format(len(lines)), remarks]))
    kept = []
    for line in lines:
        room -= len(line) + 1
        if room < 0:
            break
        kept.append(line)
    cut = [CUT.format(len(lines) - len(kept))] if len(kept) < len(lines) else []
    return "\n".join([OPENING, *kept, CLOSING, *cut, remarks]).rstrip()
