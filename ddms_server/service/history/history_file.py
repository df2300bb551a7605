"""`histories.jsonl`, which keeps the histories once the timeline has overwritten their events.

Its first line is `{"version", "until"}`, and each other line is a `History`. All that happened up
to `until` is in it. What came later is read from the timeline, so a kill loses only the
latest `parts`, which the timeline does not have.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import trio

from ddms_server.files.writing import whole_file
from ddms_server.model.errors import StorageFailed
from ddms_server.service.dumps.pacing import Pacer
from ddms_server.service.history.histories import Histories, Identity, identity_of
from ddms_server.service.history.history import Firing, Gap, History, ProcessEnding
from ddms_server.service.history.late_endings import learn_from_store
from ddms_server.service.history.outline import HeapSample, Outline
from ddms_server.service.history.parts_outline import PartsOutline
from ddms_server.service.history.whole_memory import MemoryReading
from ddms_server.store.store import Store
from ddms_server.timeline.layout import BLOCK_SIZE, Filter, Kind, Subject, microseconds
from ddms_server.timeline.region import EventRegion

VERSION = 1  # a key may be added without raising it
CHECK_EVERY = 10.0
SAVE_EVERY = 600.0
EVENT_BYTES = 200  # generous, with the name that a block may repeat for it

# Release 0.1.0 did not store `counts_garbage`, which was true of these runtimes.
_COUNTED_GARBAGE_AT_FIRST = ("jvm", "node")

log = logging.getLogger(__name__)


class HistoryFile:
    """Opening it reads the file and the timeline. No failure is raised: dumps matter more."""

    def __init__(self, path: Path, timeline: EventRegion) -> None:
        self._path = path
        self._events_between_saves = timeline.blocks * BLOCK_SIZE // EVENT_BYTES
        self._until, kept = self._read()
        self.histories = Histories(kept)
        _catch_up(self.histories, timeline, self._until)
        self._saved_changes = -1

    async def keep_saved(self, store: Store, pacer: Pacer, host: str) -> None:
        """Add what the store has learnt since the last save, and then save again and again.

        Each save comes before the timeline can wrap round.
        """
        await learn_from_store(self.histories, store, pacer, host=host, since=self._until)
        saved_at = -SAVE_EVERY
        while True:
            unsaved = self.histories.changes - self._saved_changes
            is_due = trio.current_time() - saved_at >= SAVE_EVERY
            if unsaved >= self._events_between_saves or (unsaved and is_due):
                await self._save_gently(pacer)
                saved_at = trio.current_time()
            await trio.sleep(CHECK_EVERY)

    async def _save_gently(self, pacer: Pacer) -> None:
        changes = self.histories.changes
        lines = [line async for line in pacer.each(self._lines())]
        await trio.to_thread.run_sync(self._write, lines, changes)

    def save(self) -> None:
        if self.histories.changes != self._saved_changes:
            self._write(list(self._lines()), self.histories.changes)

    def _lines(self) -> Iterator[bytes]:
        until, histories = microseconds(), list(self.histories)
        yield json.dumps({"version": VERSION, "until": until}).encode() + b"\n"
        for history in histories:
            yield json.dumps(_to_json(history), separators=(",", ":")).encode() + b"\n"

    def _write(self, lines: list[bytes], changes: int) -> None:
        try:
            with whole_file(self._path) as file:
                file.writelines(lines)
        except StorageFailed as error:
            log.warning("the processes' histories are not saved: %s", error)
        self._saved_changes = changes

    def _read(self) -> tuple[int, list[History]]:
        try:
            with self._path.open("rb") as file:
                header = json.loads(file.readline())
                if header["version"] != VERSION:
                    raise ValueError(f"it has format {header['version']}")
                return int(header["until"]), [_from_json(json.loads(line)) for line in file]
        except FileNotFoundError:
            return 0, []
        except (OSError, ValueError, LookupError, TypeError, OverflowError) as error:
            aside = self._path.with_suffix(".old")
            log.warning("cannot use %s (%s); it is kept as %s", self._path, error, aside.name)
            with suppress(OSError):
                self._path.replace(aside)
            return 0, []


def _catch_up(histories: Histories, timeline: EventRegion, until: int) -> None:
    """With no file, as after an upgrade, the timeline may be the work of several daemons."""
    last_listed: dict[Identity, str] = {}
    for event in chain.from_iterable(timeline.read(Filter(since=until + 1))):
        if not until and event.kind == Kind.CONNECTED:
            if namesake := histories.get(last_listed.get(who := identity_of(event.subject), "")):
                histories.end_if_open(namesake)
            last_listed[who] = event.subject.id
        known = histories.get(event.subject.id)
        if not known or event.time > known.updated:
            histories.add(event)
    for history in list(histories):
        histories.end_if_open(history)


def _to_json(history: History) -> dict[str, Any]:
    return vars(history) | {
        "outline": history.outline.to_json(),
        "parts": history.parts.to_json(),
        "last_parts": history.last_parts and history.last_parts.to_json(),
    }


def _from_json(data: dict[str, Any]) -> History:
    """Raises one of the errors that `_read` expects, for anything that is not a history."""

    def figure(name: str) -> int | None:
        return None if data[name] is None else int(data[name])

    def sample(name: str) -> HeapSample | None:
        return HeapSample(*map(int, data[name])) if data[name] else None

    def firings(rows: list[Any]) -> list[Firing]:
        return [Firing(int(time), str(rule), str(why)) for time, rule, why in rows]

    process_id, pid, name, runtime = data["subject"]
    ending = data["ending"]
    return History(
        ids=[str(data["ids"][0]), *map(str, data["ids"][1:])],
        subject=Subject(str(process_id), int(pid) if pid else None, str(name), str(runtime)),
        began=int(data["began"]),
        updated=int(data["updated"]),
        address=str(data["address"]),
        vm=str(data["vm"]),
        counts_garbage=bool(data.get("counts_garbage", runtime in _COUNTED_GARBAGE_AT_FIRST)),
        limit=figure("limit"),
        objects=figure("objects"),
        first=sample("first"),
        last=sample("last"),
        peak=sample("peak"),
        recent=list(map(int, data["recent"])),
        outline=Outline.from_json(data["outline"]),
        parts=PartsOutline.from_json(data.get("parts", {})),
        last_parts=MemoryReading.from_json(kept) if (kept := data.get("last_parts")) else None,
        gaps=[Gap(int(start), int(end), str(why)) for start, end, why in data["gaps"]],
        firings=firings(data["firings"]),
        failures=firings(data.get("failures", [])),
        ending=ProcessEnding.because(str(ending[1]), int(ending[0])) if ending else None,
    )
