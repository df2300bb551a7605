"""The SQLite index of the dumps. Any thread or process may use it."""

import logging
import shutil
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from ddms_server.model.errors import StorageFailed
from ddms_server.model.values import Dump

VERSION = 1
BUSY_TIMEOUT = 30.0
RESERVE_BYTES = 256 << 10

_SCHEMA = f"""
BEGIN;
CREATE TABLE dumps (
    id TEXT PRIMARY KEY,
    process TEXT NOT NULL,
    process_id TEXT,
    pid INTEGER,
    runtime TEXT NOT NULL,
    state TEXT NOT NULL,
    time TEXT NOT NULL,
    seconds REAL,
    method TEXT,
    rule TEXT,
    device TEXT,
    api_level INTEGER,
    format TEXT,
    announced_bytes INTEGER,
    received_bytes INTEGER NOT NULL,
    compressed_bytes INTEGER,
    path TEXT,  -- the file's name alone, so that the data folder can move
    checksum TEXT,
    error TEXT
);
PRAGMA user_version = {VERSION};
COMMIT;
"""

log = logging.getLogger(__name__)


class Catalog:
    """Every method raises `StorageFailed` if SQLite does."""

    def __init__(self, data_dir: Path, dumps_folder: Path) -> None:
        self._path = data_dir / "catalog.sqlite3"
        self._reserve = data_dir / "catalog.reserve"
        self._dumps_folder = dumps_folder
        self._mutex = threading.Lock()
        with FileLock(data_dir / "catalog.lock", mode=0o600):
            self.adjust_reserve()
            try:
                self._db = self._open_or_replace()
            except sqlite3.Error as error:
                raise StorageFailed(f"cannot open {self._path}: {error}") from None

    def close(self) -> None:
        with self._mutex:
            self._db.close()

    def all(self) -> list[Dump]:
        return [self._dump(row) for row in self._run("SELECT * FROM dumps")]

    def get(self, dump_id: str) -> Dump | None:
        rows = self._run("SELECT * FROM dumps WHERE id = :id", id=dump_id)
        return self._dump(rows[0]) if rows else None

    def put(self, dump: Dump) -> None:
        row = dump.to_json() | {"path": dump.path and dump.path.name}
        values = ", ".join(f":{column}" for column in row)
        self._run(f"INSERT OR REPLACE INTO dumps ({', '.join(row)}) VALUES ({values})", **row)

    def delete(self, dump_id: str) -> None:
        self._run("DELETE FROM dumps WHERE id = :id", id=dump_id)

    def adjust_reserve(self) -> None:
        """Hold a little space while there is plenty, so that a full disk can still be recorded."""
        with suppress(OSError):
            free = shutil.disk_usage(self._path.parent).free
            if free < RESERVE_BYTES:
                self._reserve.unlink()
            elif free > 4 * RESERVE_BYTES and not self._reserve.exists():
                self._reserve.touch(mode=0o600)
                self._reserve.write_bytes(bytes(RESERVE_BYTES))

    def _run(self, statement: str, **values: Any) -> list[sqlite3.Row]:
        with self._mutex:
            try:
                try:
                    return self._db.execute(statement, values).fetchall()
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                        raise
                    self._reserve.unlink(missing_ok=True)
                    return self._db.execute(statement, values).fetchall()
            except (sqlite3.Error, OSError, UnicodeError) as error:
                raise StorageFailed(f"cannot use {self._path}: {error}") from None

    def _dump(self, row: sqlite3.Row) -> Dump:
        return Dump.from_json(
            dict(row) | {"path": row["path"] and self._dumps_folder / row["path"]}
        )

    def _open_or_replace(self) -> sqlite3.Connection:
        try:
            return self._open()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            aside = self._path.replace(self._path.with_suffix(".damaged"))
            log.warning("the catalog is damaged (%s); kept as %s, and rebuilt", error, aside)
            return self._open()

    def _open(self) -> sqlite3.Connection:
        if not self._path.exists():  # closing an open database's file would drop SQLite's locks
            self._path.touch(mode=0o600)
        db = sqlite3.connect(
            self._path, timeout=BUSY_TIMEOUT, isolation_level=None, check_same_thread=False
        )
        try:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise StorageFailed(
                    f"{self._path} has format {version}, and this ddms-server reads up to "
                    f"{VERSION}; upgrade it, or choose another --data-dir"
                )
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")
            if version == 0:
                db.executescript(_SCHEMA)
            db.execute(
                "SELECT count(error) FROM dumps"
            )  # meet any damage now, while it can be mended
        except BaseException:
            db.close()
            raise
        db.row_factory = sqlite3.Row
        return db
