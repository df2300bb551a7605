"""Getting every complete dump into the bucket, through outages and kills.

The catalog says which dumps still wait, so there is no queue to lose. While one is being sent, an
empty file in DIR/uploads has its name, and is locked. A file there with no lock marks an attempt
that failed or was killed, and whose parts must be cleared from the bucket.
"""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import trio

from ddms_server.files.locks import exclusively
from ddms_server.fleet.bucket import Bucket
from ddms_server.model.errors import BadDump, Busy, DdmsError, NotFound, cause_of
from ddms_server.model.fleet import ArchivedFile, S3Url
from ddms_server.model.values import Dump, now
from ddms_server.race import all_of
from ddms_server.service.archive.layout import Layout, record_of, stem_of
from ddms_server.service.archive.sending import send
from ddms_server.service.archive.threads import in_thread
from ddms_server.service.settings import Settings
from ddms_server.service.telemetry.journal import Journal
from ddms_server.store.store import Store

MARKS = "uploads"
AT_ONCE = 4  # dumps, of which one is being sent, and the others wait for their reports
REPORT_WAIT = 60.0
SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 15.0
LOOK_AGAIN = 300.0  # for dumps that commands have stored beside the daemon
ABANDONED_AFTER = timedelta(days=2)  # for the parts of a host that never came back

log = logging.getLogger(__name__)


class Uploader:
    """`waiting` has the sizes of the dumps that are not archived yet, by id.

    `sent` has those of them whose files the bucket has already. `await_report` returns once a dump
    has its report, or is to get none.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        bucket: Bucket,
        layout: Layout,
        await_report: Callable[[Dump], Awaitable[None]],
        journal: Journal,
    ) -> None:
        self.waiting: dict[str, int] = {}
        self.sent: dict[str, ArchivedFile] = {}
        self.error: str | None = None
        self._store, self._bucket, self._layout = store, bucket, layout
        self._await_report, self._journal = await_report, journal
        self._only_redacted = settings.redact
        self._marks = settings.data_dir / MARKS
        self._under_way: set[str] = set()
        self._news = trio.Event()
        self._sending = trio.Lock()
        self._pause = 0.0

    def wants(self, dump: Dump) -> bool:
        may_leave = dump.redacted or not self._only_redacted
        return dump.state == "complete" and dump.archive is None and may_leave

    def consider(self, dump: Dump) -> None:
        if self.wants(dump):
            self.waiting[dump.id] = dump.file_bytes
            self._news.set()

    async def run(self) -> None:
        await all_of(*[self._keep_uploading] * AT_ONCE)

    async def keep_looking(self) -> None:
        """Without this, only the dumps given to `consider` are sent."""
        has_cleared_others = False
        while True:
            try:
                find = self._store.archived.never_archived
                self.waiting |= await trio.to_thread.run_sync(find, self.wants)
                self._news.set()
                await self._clear_old_attempts()
                if not has_cleared_others:
                    has_cleared_others = True
                    prefix, before = f"{self._layout.dumps.key}/", now() - ABANDONED_AFTER
                    await in_thread(self._bucket.abort_uploads, prefix, before)
            except (DdmsError, OSError) as error:
                log.debug("cannot look for what is left to upload: %s", error)
                await trio.sleep(LONGEST_PAUSE)
            else:
                await trio.sleep(LOOK_AGAIN)

    async def _keep_uploading(self) -> None:
        while True:
            dump_id = next((each for each in self.waiting if each not in self._under_way), None)
            if dump_id is None:
                await self._news.wait()
                if self._news.is_set():
                    self._news = trio.Event()
                continue
            self._under_way.add(dump_id)
            try:
                await self._upload(dump_id)
            except Busy:  # a command beside us is sending it
                await trio.sleep(SHORTEST_PAUSE)
            except Exception as error:  # a fault must not end the daemon, and cost dumps
                self._note_failure(error)
                self.waiting[dump_id] = self.waiting.pop(dump_id)  # so that it holds up no other
                await trio.sleep(self._pause)
            else:
                del self.waiting[dump_id]
            finally:
                self._under_way.remove(dump_id)
                self.sent.pop(dump_id, None)

    async def _upload(self, dump_id: str) -> None:
        """Returns once the dump is archived, or is no longer wanted."""
        if not (dump := await self._if_still_wanted(dump_id)):
            return
        url = self._layout.url_for(dump)
        mark = self._marks / url.key.rpartition("/")[2]
        was_tried = mark.exists()
        self._marks.mkdir(mode=0o700, exist_ok=True)
        mark.touch(mode=0o600)
        with exclusively(mark):
            try:
                if was_tried:
                    await in_thread(self._bucket.abort_uploads, url.key)
                await self._write_all(dump, url)
            except (NotFound, BadDump) as error:
                log.warning("dump %s is not archived: %s", dump_id, error)
                with suppress(NotFound):
                    await trio.to_thread.run_sync(self._store.verify, dump_id)  # which records it
                await in_thread(self._clear, url)
            mark.unlink(missing_ok=True)

    async def _write_all(self, dump: Dump, url: S3Url) -> None:
        stem = str(stem_of(url))
        async with self._sending:
            record, file = await trio.to_thread.run_sync(self._store.open_file, dump.id)
            with file:
                checksum = await send(self._bucket, url.key, record, file)
        self.sent[dump.id] = ArchivedFile(url, dump.received_bytes, checksum)
        with trio.move_on_after(REPORT_WAIT):
            await self._await_report(dump)
        if not await self._if_still_wanted(dump.id):
            raise NotFound("it was removed meanwhile")
        had_report = await in_thread(self.send_report, dump, url)
        await in_thread(
            self._bucket.write, self._layout.record_key(stem), record_of(dump, checksum)
        )
        note = self._store.archived.note_stored
        if stored := await trio.to_thread.run_sync(note, dump.id, str(url), checksum):
            self._journal.dump_archived(stored)
            if not had_report:  # one that is made from now on is sent by whoever makes it
                await in_thread(self.send_report, dump, url)
        self.error, self._pause = None, 0

    def send_report(self, dump: Dump, url: S3Url | str) -> bool:
        """It blocks. False if the dump has no report here."""
        try:
            report = self._store.report_file(dump).read_bytes()
        except FileNotFoundError:
            return False
        self._bucket.write(self._layout.report_key(str(stem_of(url))), report)
        return True

    async def _if_still_wanted(self, dump_id: str) -> Dump | None:
        with suppress(NotFound):
            if self.wants(dump := await trio.to_thread.run_sync(self._store.get, dump_id)):
                return dump
        return None

    async def forget(self, dump_id: str) -> None:
        """For a dump that has been removed: clear what a failed attempt has left of it."""
        with suppress(DdmsError, OSError):
            await self._clear_old_attempts(f"*-{dump_id}.*")

    async def _clear_old_attempts(self, pattern: str = "*") -> None:
        """Of dumps that no longer wait. The others' are cleared when they are tried again."""
        for mark in list(self._marks.glob(pattern)):
            if stem_of(mark.name) and not await self._if_still_wanted(_id_in(mark)):
                with suppress(Busy), exclusively(mark):
                    await in_thread(self._clear, self._layout.dumps / mark.name)
                    mark.unlink(missing_ok=True)

    def _clear(self, url: S3Url) -> None:
        stem = str(stem_of(url))
        self._bucket.abort_uploads(url.key)
        if not self._bucket.has(self._layout.record_key(stem)):
            for key in (self._layout.report_key(stem), url.key):
                if self._bucket.has(key):  # most keys may not delete, and need not
                    self._bucket.delete(key)

    def _note_failure(self, error: Exception) -> None:
        is_expected = isinstance(error, DdmsError | OSError)
        if self.error is None:
            log.warning("%s; dumps wait here meanwhile", cause_of(error), exc_info=not is_expected)
        self.error = cause_of(error)
        self._pause = min(max(2 * self._pause, SHORTEST_PAUSE), LONGEST_PAUSE)


def _id_in(mark: Path) -> str:
    return mark.name.rpartition("-")[2].partition(".")[0]
