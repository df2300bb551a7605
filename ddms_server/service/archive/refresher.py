"""Bringing the catalog in line with the bucket's records.

It is done when someone looks at the dumps, so a host that nobody asks costs no requests. Keys are
listed in order, and each page is compared with the same range of the catalog: only new records are
read, and memory does not grow with the bucket. A large bucket is listed whole only now and then.
In between, listing begins at the recent past, which misses only what was uploaded late or removed.
"""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import trio

from ddms_server.fleet.bucket import Bucket
from ddms_server.fleet.bucket_errors import NoSuchObject
from ddms_server.model.errors import ArchiveFailed, Busy, DdmsError, NotFound
from ddms_server.model.values import Dump, now
from ddms_server.race import all_of
from ddms_server.service.archive.layout import LARGEST_RECORD, Layout, stem_before, stem_of
from ddms_server.service.archive.threads import in_thread
from ddms_server.store.store import Store

PAGES_AT_ONCE, READERS = 2, 6  # the readers are for each page
RECENT_PAST = timedelta(hours=1)
PAUSE_FOR_EACH_PAGE = 3.0  # seconds between whole listings, for each page after the first
# How long a request waits for a refresh: in all, with no answer, and the same after a failure.
LONGEST_WAIT, LONGEST_SILENCE, SILENCE_WHILE_FAILING = 45.0, 8.0, 1.0
UNWAITED_PAUSE = 30.0

# A stem is followed by a dot. This sorts next after that, and before any later stem.
_AFTER_STEM, _AFTER_ALL = "/", "~"

log = logging.getLogger(__name__)


class _Page(NamedTuple):
    """`sizes` has, by stem, all the records that sort between `after` and `until`."""

    sizes: dict[str, int]
    after: str
    until: str


class Refresher:
    """`on_change` is called when dumps have been added to the catalog, or have gone from it."""

    def __init__(
        self, store: Store, bucket: Bucket, layout: Layout, on_change: Callable[[], None]
    ) -> None:
        self.error: str | None = None
        self._store, self._bucket, self._layout, self._on_change = store, bucket, layout, on_change
        self._unreadable: set[tuple[str, int]] = set()  # by stem and size
        self._is_wanted, self._next_has_ended = trio.Event(), trio.Event()
        self._is_running = self._has_outlasted_a_wait = False
        self._answered_at = self._ended_at = self._next_whole_at = -math.inf
        self._listed_at: datetime | None = None

    @property
    def gap(self) -> str | None:
        """Why the catalog may lack some of the bucket's dumps."""
        if self.error:
            return self.error
        if self._is_running and self._has_outlasted_a_wait:
            return f"{self._layout.root} is slow or large, and is still being read"
        if self._unreadable:
            first = self._layout.record_key(min(self._unreadable)[0])
            return f"{len(self._unreadable):,} of its records cannot be read, such as {first}"
        return None

    def refresh_soon(self) -> None:
        if not self._is_running and trio.current_time() - self._ended_at > UNWAITED_PAUSE:
            self._is_wanted.set()

    async def catch_up(self) -> None:
        """Wait for a refresh that begins from now on, but only while the bucket answers."""
        has_ended = self._next_has_ended
        self._is_wanted.set()
        if not self._is_running:
            self._answered_at = trio.current_time()
        with trio.move_on_after(LONGEST_WAIT):
            while not has_ended.is_set() and trio.current_time() < self._gives_up_at:
                with trio.move_on_at(self._gives_up_at):
                    await has_ended.wait()
        self._has_outlasted_a_wait |= not has_ended.is_set()

    @property
    def _gives_up_at(self) -> float:
        return self._answered_at + (SILENCE_WHILE_FAILING if self.error else LONGEST_SILENCE)

    async def check(self) -> None:
        """So that wrong keys show at the start."""
        try:
            await in_thread(self._bucket.list_page, f"{self._layout.records.key}/{_AFTER_ALL}", "")
        except ArchiveFailed as error:
            self._note_failure(error)

    async def run(self) -> None:
        while True:
            await self._is_wanted.wait()
            has_ended, self._is_running = self._next_has_ended, True
            self._is_wanted, self._next_has_ended = trio.Event(), trio.Event()
            try:
                await self._refresh()
                self.error = None
            except Exception as error:  # a fault must not end the daemon, and cost dumps
                self._note_failure(error)
            self._is_running = self._has_outlasted_a_wait = False
            self._ended_at = trio.current_time()
            has_ended.set()

    async def _refresh(self) -> None:
        began, after = now(), ""
        if self._listed_at and trio.current_time() < self._next_whole_at:
            after = stem_before(self._listed_at - RECENT_PAST)
        pages = self._pages(after)
        listing, count, stale = trio.Lock(), 0, self._unreadable.copy()

        async def compare_pages() -> None:
            nonlocal count
            while True:
                async with listing:
                    if not (page := await in_thread(lambda: next(pages, None))):
                        return
                self._answered_at, count = trio.current_time(), count + 1
                stale.difference_update(page.sizes.items())
                await self._compare(page)

        await all_of(*[compare_pages] * PAGES_AT_ONCE)
        if not after:
            self._next_whole_at = trio.current_time() + (count - 1) * PAUSE_FOR_EACH_PAGE
            self._unreadable -= stale
        self._listed_at = began

    def _pages(self, after: str) -> Iterator[_Page]:
        """It blocks."""
        prefix = f"{self._layout.records.key}/"
        last_key, has_more = prefix + after, True
        while has_more:
            listed, has_more = self._bucket.list_page(prefix, last_key)
            if has_more and (not listed or listed[-1].key <= last_key):
                raise ArchiveFailed(f"{self._layout.root} does not list its keys in order")
            stems = ((self._layout.stem_of_record(key), size) for key, size in listed)
            sizes = {stem: size for stem, size in stems if stem}
            if sizes or not has_more:
                until = max(sizes) + _AFTER_STEM if has_more else _AFTER_ALL
                yield _Page(sizes, after, until)
                after = until
            last_key = listed[-1].key if listed else last_key

    async def _compare(self, page: _Page) -> None:
        folder, sizes = f"{self._layout.dumps}/", page.sizes
        between = self._store.archived.between
        rows = await trio.to_thread.run_sync(between, folder + page.after, folder + page.until)
        known = {str(stem_of(url)): dump_id for dump_id, url in rows}
        new = [each for each in sizes.items() if each[0] not in known]
        if found := await self._read([each for each in new if each not in self._unreadable]):
            await trio.to_thread.run_sync(self._store.archived.add, found)
            self._on_change()
        for stem in known.keys() - sizes.keys():
            await self._note_if_gone(known[stem], stem)

    async def _read(self, records: list[tuple[str, int]]) -> list[Dump]:
        """Each thread takes record after record, since a hand-over costs as much as a read."""
        left: Iterator[tuple[str, int]] = iter(records)
        found: list[Dump] = []
        clock = trio.lowlevel.current_clock().current_time

        def read_some() -> None:
            for stem, size in left:
                trio.from_thread.check_cancelled()
                key = self._layout.record_key(stem)
                with suppress(NoSuchObject):
                    if dump := self._layout.dump_in(self._bucket.read(key, LARGEST_RECORD), stem):
                        found.append(dump)
                    else:
                        self._unreadable.add((stem, size))
                        log.warning("the archive's %s is no sound record, and is left out", key)
                self._answered_at = clock()

        await all_of(*[lambda: in_thread(read_some)] * min(READERS, len(records)))
        return found

    async def _note_if_gone(self, dump_id: str, stem: str) -> None:
        """The bucket is asked again, since the record may have come after the listing."""
        with suppress(NotFound, Busy):
            dump = await trio.to_thread.run_sync(self._store.get, dump_id)
            if dump.path and dump.archive == "dropped":
                return
            if not await in_thread(self._bucket.has, self._layout.record_key(stem)):
                if dump.path:
                    await trio.to_thread.run_sync(self._store.archived.note_dropped, dump_id)
                else:
                    await trio.to_thread.run_sync(lambda: self._store.remove(dump_id, unlist=True))
                self._on_change()
            self._answered_at = trio.current_time()

    def _note_failure(self, error: Exception) -> None:
        if str(error) != self.error:
            log.warning("%s", error, exc_info=not isinstance(error, DdmsError))
        self.error = str(error)
