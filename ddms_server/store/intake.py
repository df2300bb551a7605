"""Dumps in flight, as trio tasks see them."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from dataclasses import replace
from typing import IO, TypeVar

import trio

from ddms_server.files.redacted import RedactedProcesses
from ddms_server.model.errors import DdmsError, StorageFailed, cause_of
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.model.values import Dump
from ddms_server.store.store import DumpOrigin, Store
from ddms_server.store.writer import DumpWriter
from protocol import trailer
from protocol.hprof import Framing

# Apart from trio's shared pool, and wide enough that a dump's start need not queue behind syncs.
THREADS = 64
BATCH_BYTES = 4 << 20
SMALLEST_COST = 1024  # so that a batch of tiny pieces is bounded too

T = TypeVar("T")


async def file_pieces(file: IO[bytes]) -> AsyncGenerator[bytes]:
    """For `Transfer.fill_from`."""
    try:
        while piece := await trio.to_thread.run_sync(file.read, BATCH_BYTES):
            yield piece
    except OSError as error:
        raise StorageFailed(f"reading failed: {cause_of(error)}") from None


class Transfer:
    """One dump from `Intake.begin` to `finish`, which its owner must call.

    If `facts` is set, they are added to a whole HPROF dump. If `update_facts` is set too, it is
    asked for later ones when the last byte has come. No program waits for that, but `finish` does.
    """

    def __init__(self, intake: "Intake", writer: DumpWriter) -> None:
        self.write = writer.write
        self.announce = writer.announce
        self.facts: ProcessFacts | None = None
        self.update_facts: Callable[[ProcessFacts], Awaitable[ProcessFacts]] | None = None
        self._intake = intake
        self._writer = writer
        self._result: Dump | None = None
        self._finished = trio.Event()

    @property
    def dump(self) -> Dump:
        return self._result or self._writer.dump

    @property
    def has_ended(self) -> bool:
        return self._finished.is_set()

    @property
    def wants_more(self) -> bool:
        """Not once it is refused, or has passed the limit."""
        return self.dump.state == "receiving" and not self._writer.is_over_limit

    async def wait(self) -> Dump:
        await self._finished.wait()
        return self.dump

    async def finish(self, framing: Framing, cut: str | None = None) -> Dump:
        """Sync and publish the dump, and return its record. Call it exactly once.

        `cut` says why the bytes ended early, and makes the dump partial. A disk failure is
        recorded, not raised. Cancellation does not interrupt it.
        """
        intake = self._intake
        try:
            if framing.is_hprof and not (cut or framing.flaw):
                await self._add_facts(framing.head)
            self._result = await intake.blocking(intake.store.finish, self._writer, framing, cut)
        finally:
            del intake.in_flight[self.dump.id]
            self._finished.set()
        intake.on_change(self._result)
        return self._result

    async def fill_from(
        self,
        pieces: AsyncIterable[bytes | memoryview],
        before_publishing: Callable[[], Awaitable[None]] | None = None,
    ) -> Dump:
        """Write all of `pieces` and finish. A `DdmsError` from them is the dump's reason."""
        framing, batched = Framing(), 0
        batch: list[bytes | memoryview] = []
        cut = None

        def flush() -> None:
            for piece in batch:
                framing.feed(piece)
                self.write(piece)
            batch.clear()

        try:
            if self.dump.state == "receiving":
                async for piece in pieces:
                    if self._writer.is_over_limit:
                        break
                    batch.append(piece)
                    batched += max(len(piece), SMALLEST_COST)
                    if batched >= BATCH_BYTES:
                        batched = 0
                        await self._intake.blocking(flush)
                        await trio.lowlevel.checkpoint()
        except DdmsError as error:
            cut = str(error)
        except BaseException as error:
            cut = "it was interrupted" if isinstance(error, trio.Cancelled) else cause_of(error)
            raise
        finally:
            await self._intake.blocking(flush)
            announced = self.dump.announced_bytes
            if not cut and announced not in (None, framing.size):
                cut = f"{announced} bytes were announced, and {framing.size} came"
            if before_publishing:
                await before_publishing()
            await self.finish(framing, cut)
        return self.dump

    async def _add_facts(self, head: bytes) -> None:
        if (facts := self.facts) and self.wants_more:
            if self.update_facts:
                with trio.CancelScope(shield=True):
                    facts = await self.update_facts(facts)
            record = trailer.hprof_record(facts.to_text(), head)
            await self._intake.blocking(self._writer.append, record)


class Intake:
    """`on_change` hears of each dump when it starts to be received, and when it ends.

    Every dump is recorded with `host`, and with those of `labels` that it does not set itself.
    Whoever begins a dump that nobody asked for by hand consults `redacted_processes`.
    """

    def __init__(
        self,
        store: Store,
        on_change: Callable[[Dump], None],
        *,
        limit: int | None,
        host: str,
        labels: dict[str, str],
        redacts_all: bool = False,
        redacted_processes: RedactedProcesses | None = None,
    ) -> None:
        self.store = store
        self.on_change = on_change
        self.in_flight: dict[str, Transfer] = {}
        self.limit = limit
        self.host = host
        self.redacted_processes = redacted_processes or RedactedProcesses()
        self._labels = labels
        self._redacts_all = redacts_all
        self._beginning = 0
        self._threads = trio.CapacityLimiter(THREADS)

    @property
    def under_way(self) -> int:
        """The dumps `in_flight`, and those for which room is still being made."""
        return len(self.in_flight) + self._beginning

    def completed(self, origin: DumpOrigin) -> DumpOrigin:
        """Return an origin as it would be recorded."""
        return replace(
            origin,
            host=self.host,
            labels=self._labels | origin.labels,
            redacted=origin.redacted or self._redacts_all,
        )

    async def begin(
        self, origin: DumpOrigin, announced: int | None, *, limited: bool = True, waited: float = 0
    ) -> Transfer:
        limit = self.limit if limited else None
        origin = self.completed(origin)
        self._beginning += 1
        try:
            writer = await self.blocking(self.store.begin, origin, announced, limit, waited)
        finally:
            self._beginning -= 1
        transfer = self.in_flight[writer.dump.id] = Transfer(self, writer)
        if transfer.dump.state == "receiving":
            self.on_change(transfer.dump)
        return transfer

    async def blocking(self, function: Callable[..., T], *arguments: object) -> T:
        with trio.CancelScope(shield=True):
            result = await trio.to_thread.run_sync(function, *arguments, limiter=self._threads)
        return result
