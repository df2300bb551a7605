"""A file from a browser, which cannot unpack it first as `ddms import` does."""

import os
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, closing
from dataclasses import dataclass, field
from pathlib import Path

import trio

from ddms_server.files.unpacking import DumpInput, is_packed
from ddms_server.files.writing import name_for
from ddms_server.model.errors import BadDump, InvalidRequest, StorageFailed, cause_of
from ddms_server.model.values import Dump
from ddms_server.service.dumps.written import pieces_of
from ddms_server.store.intake import Intake, Transfer
from ddms_server.store.store import DumpOrigin
from protocol import formats, other_formats

MOST_RECEIPTS = 200  # a tab sends one file at a time, and asks at once about one that it cancels


@dataclass
class Receipt:
    """What has become of one upload. `transfer` is None until there is something to store."""

    has_begun: bool = False
    transfer: Transfer | None = None
    ended: trio.Event = field(default_factory=trio.Event)


class Receipts:
    """The latest uploads, by names that their browsers chose. One that cancels hears no answer."""

    def __init__(self) -> None:
        self._by_name: dict[str, Receipt] = {}

    def issue(self, name: str | None) -> Receipt:
        """Return the receipt of an upload that begins. Raises if it has been abandoned."""
        receipt = self._named(name) if name else Receipt()
        if receipt.has_begun or receipt.ended.is_set():
            raise InvalidRequest("this upload was cancelled, or sent before; send the file again")
        receipt.has_begun = True
        return receipt

    async def abandon(self, name: str) -> Dump | None:
        """Wait for the end of an upload that was cut off, and return its dump if it has one.

        One that has not begun may still be on its way, and will be refused.
        """
        receipt = self._named(name)
        if not receipt.has_begun:
            receipt.ended.set()
        await receipt.ended.wait()
        return receipt.transfer.dump if receipt.transfer else None

    def _named(self, name: str) -> Receipt:
        receipt = self._by_name.setdefault(name, Receipt())
        if len(self._by_name) > MOST_RECEIPTS:
            del self._by_name[next(iter(self._by_name))]
        return receipt


async def store_upload(
    pieces: AsyncIterator[bytes],
    *,
    file_name: str,
    size: int | None,
    address: str | None,
    intake: Intake,
    scratch_folder: Path,
    receipt: Receipt,
) -> Dump:
    """Store a file, and return its dump. What is no dump raises `BadDump`, and is not stored."""
    origin = DumpOrigin(name_for(Path(file_name)), "import", address=address)
    head = b""
    while len(head) < formats.HEAD_SIZE and (piece := await anext(pieces, None)) is not None:
        head += piece

    async def whole() -> AsyncGenerator[bytes]:
        yield head
        async for piece in pieces:
            yield piece

    async with aclosing(whole()) as content:
        first = head[: formats.HEAD_SIZE]
        if not is_packed(first) and formats.identify(first) == "unknown":
            what = other_formats.describe(first) or "no heap dump or profile"
            raise BadDump(f"{file_name} is {what}")
        if not is_packed(first) and formats.identify(first) != "pprof":  # which may be of no heap
            receipt.transfer = await intake.begin(origin, size, limited=False)
            return await receipt.transfer.fill_from(content)
        with closing(await _spooled(content, file_name, scratch_folder)) as source:
            async with aclosing(pieces_of(source)) as unpacked:
                receipt.transfer = await intake.begin(
                    origin, source.plain_size, limited=source.is_packed
                )
                return await receipt.transfer.fill_from(unpacked)


async def _spooled(content: AsyncIterator[bytes], name: str, folder: Path) -> DumpInput:
    """In a file with no name, which goes when it is closed. A zip cannot be read as it comes."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            async for piece in content:
                await trio.to_thread.run_sync(file.write, piece)
            file.seek(0)  # which also flushes it
            return await trio.to_thread.run_sync(
                DumpInput, Path(name), lambda *_: os.dup(file.fileno())
            )
    except OSError as error:
        raise StorageFailed(f"cannot unpack {name} in {folder}: {cause_of(error)}") from None
