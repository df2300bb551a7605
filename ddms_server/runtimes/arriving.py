"""A dump between its runtime and the store."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import aclosing

import trio

from ddms_server.link.pause import DISK_TOO_SLOW
from ddms_server.link.watchdog import Watchdog
from ddms_server.link.watchdog_process import SILENT_SECONDS
from ddms_server.model.errors import DdmsError, Disconnected
from ddms_server.store.intake import Transfer
from protocol.hprof import Framing

EXPLAIN_TIMEOUT = 2.0

# A write to the timeline's mapped file can hang the whole daemon, which looks just like a stop.
WATCHDOG_LET_GO = (
    f"ddms was stopped for over {SILENT_SECONDS} s, or hung on its disk, so the program was let go"
)


class ArrivingDump:
    """A transfer from a runtime. If its bytes end early, it looks for the true reason.

    `explain` may be set to a function that gives a better reason for the one that it is given.
    """

    def __init__(self, transfer: Transfer, watchdog: Watchdog, began: float) -> None:
        self.transfer = transfer
        self.write = transfer.write
        self.explain: Callable[[str], Awaitable[str]] | None = None
        self._watchdog = watchdog
        self._began = began

    async def finish(self, framing: Framing, cut: str | None = None) -> None:
        await self.transfer.finish(framing, cut and await self._true_reason(cut))

    async def fill_from(
        self,
        pieces: AsyncIterable[bytes | memoryview],
        before_publishing: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """See `Transfer.fill_from`."""

        async def explained() -> AsyncGenerator[bytes | memoryview]:
            try:
                async for piece in pieces:
                    yield piece
            except DdmsError as error:
                raise Disconnected(await self._true_reason(str(error))) from error

        async with aclosing(explained()) as same_pieces:
            await self.transfer.fill_from(same_pieces, before_publishing)

    async def _true_reason(self, cut: str) -> str:
        if self._watchdog.has_let_go_since(self._began):
            return WATCHDOG_LET_GO
        if self.explain and cut != DISK_TOO_SLOW:
            with trio.move_on_after(EXPLAIN_TIMEOUT, shield=True):
                return await self.explain(cut)
        return cut
