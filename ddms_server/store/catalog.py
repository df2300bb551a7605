"""The SQLite index of the dumps, and every query on it. Any thread or process may use it."""

import json
import shutil
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from ddms_server.model.errors import StorageFailed
from ddms_server.model.filters import DumpFilter, DumpSearch
from ddms_server.model.serial import iso_time
from ddms_server.model.values import Dump
from ddms_server.store import catalog_file, schema, searching
from ddms_server.store.folder import Folder
from ddms_server.store.record import Record

BUSY_TIMEOUT = 3.0
RESERVE_BYTES = 256 << 10
PAGE = 100

_SELECT = f"SELECT {', '.join(schema.COLUMNS)} FROM dumps"
_VALUES = f"({', '.join(schema.COLUMNS)}) VALUES ({', '.join(f':{c}' for c in schema.COLUMNS)})"
_NOTE_AS_GONE = "UPDATE dumps SET problem = :problem, found_bytes = NULL WHERE id = :id"

_ORDER_COLUMNS = {
    "time": "sequence",
    "process": "process COLLATE NOCASE",
    "pid": "pid",
    "host": "host COLLATE NOCASE",
    "state": "state",
    "size": "received_bytes",
}

# Retention keeps each process's newest file, and its first and newest complete one. Where none is
# complete, it keeps the first of any kind. The file of a dump that the archive has can always go.
_SIBLING = """SELECT 1 FROM dumps AS other INDEXED BY by_process
    WHERE other.found_bytes IS NOT NULL
    AND other.process = dumps.process AND other.device IS dumps.device"""
_EARLIER = "AND (other.sequence, other.time) < (dumps.sequence, dumps.time)"
_LATER = "AND (other.sequence, other.time) > (dumps.sequence, dumps.time)"
_COMPLETE = "AND other.state = 'complete' AND other.problem IS NULL"
_EXPENDABLE = f"""CASE
    WHEN archive = 'stored' THEN found_bytes IS NOT NULL
    WHEN found_bytes IS NULL THEN state != 'receiving'
    WHEN state = 'complete' AND problem IS NULL
        THEN EXISTS ({_SIBLING} {_COMPLETE} {_EARLIER}) AND EXISTS ({_SIBLING} {_COMPLETE} {_LATER})
    ELSE EXISTS ({_SIBLING} {_LATER})
        AND (EXISTS ({_SIBLING} {_EARLIER}) OR EXISTS ({_SIBLING} {_COMPLETE}))
    END"""


class Usage(NamedTuple):
    files: int
    bytes: int


class _Connection:
    """Threads take turns with it. SQLite's errors become `StorageFailed`."""

    def __init__(self, path: Path, timeout: float) -> None:
        self._path = path
        self._db = catalog_file.connect(path, timeout)
        self._mutex = threading.Lock()

    @contextmanager
    def use(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._mutex:
                yield self._db
        except (sqlite3.Error, UnicodeError) as error:
            is_damaged = isinstance(error, sqlite3.Error) and catalog_file.is_damage(error)
            advice = "; restart the daemon, which rebuilds it" if is_damaged else ""
            raise StorageFailed(f"cannot use {self._path}: {error}{advice}") from error

    def rows(self, query: str, *values: object) -> list[Any]:
        with self.use() as db:
            return db.execute(query, values).fetchall()

    def rows_by_name(self, query: str, values: Mapping[str, object]) -> list[Any]:
        """Return the rows of a query whose parameters have names."""
        with self.use() as db:
            return db.execute(query, values).fetchall()

    def close(self) -> None:
        with self._mutex:
            self._db.close()


class Catalog:
    """Methods raise `StorageFailed` if SQLite fails. Reading never waits for writing.

    `is_locked_out` says that the latest `apply` has not got SQLite's lock.
    """

    def __init__(self, folder: Folder) -> None:
        self.is_locked_out = False
        self._reserve = folder.data_dir / "catalog.reserve"
        self._dumps_folder = folder.path
        self._adjust_reserve()
        with ExitStack() as held:
            path = held.enter_context(
                catalog_file.prepared(folder.data_dir, writable=folder.is_writable)
            )
            self._reader, self._writer, self._impatient_reader = (
                held.enter_context(closing(_Connection(path, timeout)))
                for timeout in (BUSY_TIMEOUT, BUSY_TIMEOUT, 0)
            )
            self.close = held.pop_all().close

    def is_known_to_have(self, dump_id: str) -> bool:
        """It waits for no lock and no other query, and never raises."""
        with suppress(StorageFailed):
            return bool(self._impatient_reader.rows("SELECT 1 FROM dumps WHERE id = ?", dump_id))
        return False

    def get(self, dump_id: str) -> Record | None:
        rows = self._reader.rows(f"{_SELECT} WHERE id = ?", dump_id)
        return self._record(rows[0]) if rows else None

    def last_sequence(self) -> int:
        return int(self._reader.rows("SELECT coalesce(max(sequence), 0) FROM dumps")[0][0])

    def usage(self) -> Usage:
        totals = "count(*), coalesce(sum(found_bytes), 0)"
        return Usage(*self._reader.rows(f"SELECT {totals} FROM dumps WHERE found_bytes >= 0")[0])

    def expected_files(self) -> Iterator[tuple[str, str | None, int | None]]:
        """Each dump's id, its file's name, and that file's size if the dump is in no doubt.

        The name is None for a dump that has ended and is known to have no file.
        """
        query = """SELECT id,
            CASE WHEN found_bytes IS NOT NULL OR state = 'receiving' THEN path END,
            CASE WHEN problem IS NULL AND NOT is_guess AND state = 'complete' THEN found_bytes END
            FROM dumps"""
        with self._reader.use() as db:
            yield from db.execute(query)

    def newest_first(self, wanted: DumpFilter) -> Iterator[Record]:
        conditions, values = [], list[object]()
        for column, pattern in (("process", wanted.process), ("host", wanted.host)):
            if pattern is not None:
                conditions.append(f"({column} = ? OR {column} GLOB ?)")
                values += [pattern, pattern.replace("[!", "[^")]
        for key, value in wanted.labels.items():
            label = "SELECT 1 FROM json_each(labels) WHERE key = ? AND value = ?"
            conditions.append(f"labels IS NOT NULL AND EXISTS ({label})")
            values += [key, value]
        if wanted.since:
            conditions.append("time >= ?")
            values.append(_time_text(wanted.since))
        return self._paged(" AND ".join(conditions) or "1", values, descending=True)

    def search(self, wanted: DumpSearch) -> tuple[list[Record], int]:
        """Return one page of the records that match, and how many do."""
        conditions, rank, values = searching.search_for(wanted.words)
        if wanted.process_ids is not None:
            conditions.append("process_id IN (SELECT value FROM json_each(:process_ids))")
            values["process_ids"] = json.dumps(wanted.process_ids)
        values = {name: _text(value) for name, value in values.items()}
        where = f"WHERE {' AND '.join(conditions)}" if conditions else ""
        sorted_by = rank if wanted.order == "match" else _ORDER_COLUMNS[wanted.order]
        order = f"{sorted_by} {'DESC' if wanted.descending else 'ASC'}"
        if wanted.order != "time":
            order += ", sequence DESC"
        page = f"{_SELECT} {where} ORDER BY {order} LIMIT :top OFFSET :skip"
        rows = self._reader.rows_by_name(page, values | {"top": wanted.top, "skip": wanted.skip})
        total = len(rows)
        if wanted.skip or len(rows) == wanted.top:
            [[total]] = self._reader.rows_by_name(f"SELECT count(*) FROM dumps {where}", values)
        return list(map(self._record, rows)), total

    def expendable(self) -> Iterator[Record]:
        """The dumps with files that retention may delete, oldest first."""
        return self._paged(f"found_bytes IS NOT NULL AND {_EXPENDABLE}", [])

    def expendable_before(self, time: datetime) -> Iterator[Record]:
        """The dumps from before `time` that retention may delete, with a file or not."""
        return self._paged(f"time < ? AND {_EXPENDABLE}", [_time_text(time)], key="time, id")

    def first_and_newest(self, dump: Dump) -> Iterator[Record]:
        """The dumps that retention keeps of the same process, with repeats."""
        same = "found_bytes IS NOT NULL AND process = ? AND device IS ?"
        complete = f"{same} AND state = 'complete' AND problem IS NULL"

        def end(condition: str, order: str) -> list[Any]:
            query = f"{_SELECT} INDEXED BY by_process WHERE {condition} ORDER BY {order} LIMIT 1"
            return self._reader.rows(query, dump.process, dump.device)

        oldest, newest = "sequence, time", "sequence DESC, time DESC"
        first = end(complete, oldest) or end(same, oldest)
        return map(self._record, [*first, *end(complete, newest), *end(same, newest)])

    def never_archived(self) -> Iterator[Record]:
        """The complete dumps with sound files that no archive has had, oldest first."""
        return self._paged("archive IS NULL AND state = 'complete' AND problem IS NULL", [])

    def archived_between(self, first_url: str, last_url: str) -> list[tuple[str, str]]:
        """The `id` and `archive_url` of each dump whose URL sorts between these."""
        query = "SELECT id, archive_url FROM dumps WHERE archive_url BETWEEN ? AND ?"
        return self._reader.rows(query, first_url, last_url)

    def apply(self, changes: Mapping[str, Record | None]) -> None:
        """Store records by their ids, in one transaction. None deletes."""
        self._adjust_reserve()
        try:
            self._apply(changes)
        except StorageFailed as failure:
            if getattr(failure.__cause__, "sqlite_errorcode", None) != sqlite3.SQLITE_FULL:
                raise
            with suppress(OSError):
                self._reserve.unlink()
            self._apply(changes)

    def _apply(self, changes: Mapping[str, Record | None]) -> None:
        with self._writer.use() as db, db:
            db.execute("PRAGMA synchronous = FULL")
            self.is_locked_out = True
            db.execute("BEGIN IMMEDIATE")
            self.is_locked_out = False
            for dump_id, record in changes.items():
                if record is None:
                    db.execute("DELETE FROM dumps WHERE id = ?", [dump_id])
                elif record.problem and not record.found:  # another process may be removing it
                    db.execute(_NOTE_AS_GONE, {"id": dump_id, "problem": _text(record.problem)})
                else:
                    row = {key: _text(value) for key, value in schema.row_of(record).items()}
                    db.execute(f"INSERT OR REPLACE INTO dumps {_VALUES}", row)

    def _paged(
        self,
        condition: str,
        values: list[object],
        *,
        key: str = "sequence, time, id",
        descending: bool = False,
    ) -> Iterator[Record]:
        """A page at a time, so that no query is open while the caller works."""
        columns = key.split(", ")
        order = ", ".join(f"{column} {'DESC' if descending else 'ASC'}" for column in columns)
        onward, last = "", list[object]()
        while True:
            query = f"{_SELECT} WHERE {onward}{condition} ORDER BY {order} LIMIT {PAGE}"
            rows = self._reader.rows(query, *last, *values)
            yield from map(self._record, rows)
            if len(rows) < PAGE:
                return
            onward = f"({key}) {'<' if descending else '>'} ({', '.join('?' * len(columns))}) AND "
            last = [rows[-1][schema.COLUMNS.index(column)] for column in columns]

    def _record(self, values: tuple[Any, ...]) -> Record:
        row = dict(zip(schema.COLUMNS, values, strict=True))
        try:
            return schema.record_of(row, self._dumps_folder)
        except (ValueError, TypeError):
            raise StorageFailed(
                f"the catalog's row of dump {row['id']!r} is damaged; stop the daemon and delete "
                f"{catalog_file.NAME}, which is then rebuilt"
            ) from None

    def _adjust_reserve(self) -> None:
        """Hold a little space while there is plenty, so that a full disk can still be recorded."""
        with suppress(OSError):
            free = shutil.disk_usage(self._reserve.parent).free
            if free < RESERVE_BYTES:
                self._reserve.unlink()
            elif free > 4 * RESERVE_BYTES and not self._reserve.exists():
                self._reserve.touch(mode=0o600)
                self._reserve.write_bytes(bytes(RESERVE_BYTES))


def _time_text(time: datetime) -> str:
    return iso_time(time.astimezone(UTC))


def _text(value: object) -> object:
    """A message may quote a path that is not text, which SQLite would refuse."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
