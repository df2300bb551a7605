"""The catalog's table, its rows as records, and the way to it from each earlier version."""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any

from ddms_server.model.values import Dump
from ddms_server.store.record import FileState, Record

VERSION = 4

# Paths are bare file names, so that the data folder can move. `PRAGMA integrity_check` applies the
# checks, so a row that could not be read shows as damage at the start.
_TABLE = """
CREATE TABLE dumps (
    id TEXT NOT NULL PRIMARY KEY,
    process TEXT NOT NULL,
    process_id TEXT,
    pid INTEGER,
    runtime TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('receiving', 'complete', 'partial', 'refused')),
    time TEXT NOT NULL CHECK (time LIKE '%Z' AND julianday(time) IS NOT NULL),
    seconds REAL,
    method TEXT,
    rule TEXT,
    device TEXT,
    api_level INTEGER,
    format TEXT,
    announced_bytes INTEGER,
    received_bytes INTEGER NOT NULL,
    compressed_bytes INTEGER,
    path TEXT,
    checksum TEXT,
    error TEXT,
    sequence INTEGER NOT NULL,
    host TEXT,
    address TEXT,
    gc INTEGER,
    labels TEXT CHECK (labels IS NULL OR json_valid(labels)),
    reason TEXT,
    plain_checksum TEXT,
    is_guess INTEGER NOT NULL DEFAULT 0,
    problem TEXT,
    found_bytes INTEGER,
    found_modified_ns INTEGER,
    found_path TEXT,  -- NULL if it is `path`
    flaw TEXT,
    redacted INTEGER NOT NULL DEFAULT 0,
    archive TEXT,
    archive_url TEXT,
    taken TEXT CHECK (taken IS NULL OR julianday(taken) IS NOT NULL)
)"""
_INDEXES = (
    "CREATE INDEX by_order ON dumps (sequence, time, id)",
    "CREATE INDEX by_time ON dumps (time)",
    "CREATE INDEX by_process ON dumps (process, device, sequence, time, state, problem) "
    "WHERE found_bytes IS NOT NULL",
    "CREATE INDEX by_process_id ON dumps (process_id) WHERE process_id IS NOT NULL",
    "CREATE INDEX by_size ON dumps (found_bytes) WHERE found_bytes IS NOT NULL",
    "CREATE INDEX by_archive_url ON dumps (archive_url) WHERE archive_url IS NOT NULL",
)

_COLUMNS_1 = (
    "id, process, process_id, pid, runtime, state, time, seconds, method, rule, device, api_level, "
    "format, announced_bytes, received_bytes, compressed_bytes, path, checksum, error"
)
_COLUMNS_2 = (
    f"{_COLUMNS_1}, sequence, host, address, gc, labels, reason, "
    "plain_checksum, is_guess, problem, found_bytes, found_modified_ns, found_path"
)
_COLUMNS_3 = f"{_COLUMNS_2}, flaw, redacted, archive, archive_url"
COLUMNS = [*_COLUMNS_3.split(", "), "taken"]
_DUMP_COLUMNS = [field.name for field in fields(Dump)]

# By version: what to select from a table of that version, and the columns here that it fills.
READING = {
    1: (
        f"""{_COLUMNS_1},
        strftime('%s', substr(time, 1, 19)) * 1000000 + CAST(substr(time, 21, 6) AS INTEGER),
        CASE WHEN path IS NOT NULL AND state != 'receiving'
            THEN coalesce(compressed_bytes, received_bytes) END""",
        f"{_COLUMNS_1}, sequence, found_bytes",
    ),
    2: (_COLUMNS_2, _COLUMNS_2),
    3: (_COLUMNS_3, _COLUMNS_3),
    4: (", ".join(COLUMNS), ", ".join(COLUMNS)),
}


def migrate(db: sqlite3.Connection, version: int) -> None:
    """Bring a catalog of an earlier version, or an empty one (0), up to date.

    It is one transaction, so a kill or a failure leaves the catalog as it was.
    """
    steps = [_TABLE]
    if version:
        selected, filled = READING[version]
        copy = f"INSERT OR IGNORE INTO dumps ({filled}) SELECT {selected} FROM earlier"
        steps = ["ALTER TABLE dumps RENAME TO earlier", _TABLE, copy, "DROP TABLE earlier"]
    for step in [
        "BEGIN IMMEDIATE",
        *steps,
        *_INDEXES,
        f"PRAGMA user_version = {VERSION}",
        "COMMIT",
    ]:
        db.execute(step)


def row_of(record: Record) -> dict[str, Any]:
    dump, found = record.dump, record.found
    values = dump.to_json()
    return {column: values[column] for column in _DUMP_COLUMNS} | {
        "path": dump.path and dump.path.name,
        "labels": json.dumps(dump.labels) if dump.labels else None,
        "plain_checksum": record.plain_checksum,
        "is_guess": record.is_guess,
        "problem": record.problem,
        "found_bytes": found and found.size,
        "found_modified_ns": found and found.modified_ns,
        "found_path": found.path.name if found and found.path != dump.path else None,
    }


def record_of(row: Mapping[str, Any], dumps_folder: Path) -> Record:
    values = {column: row[column] for column in _DUMP_COLUMNS}
    values["time"] = datetime.fromisoformat(row["time"])
    values["taken"] = row["taken"] and datetime.fromisoformat(row["taken"])
    values["path"] = row["path"] and dumps_folder / row["path"]
    values["gc"] = None if row["gc"] is None else bool(row["gc"])
    values["redacted"] = bool(row["redacted"])
    values["labels"] = json.loads(row["labels"]) if row["labels"] else {}
    dump, found = Dump(**values), None
    if dump.path and row["found_bytes"] is not None:
        path = dumps_folder / row["found_path"] if row["found_path"] else dump.path
        found = FileState(path, row["found_bytes"], row["found_modified_ns"] or 0)
    return Record(dump, found, row["problem"], row["plain_checksum"], bool(row["is_guess"]))
