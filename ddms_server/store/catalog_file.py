"""Getting the catalog's file ready for use: made, checked, migrated, mended or copied."""

import logging
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ddms_server.files import discovery
from ddms_server.model.errors import StorageFailed
from ddms_server.store import schema

NAME = "catalog.sqlite3"
OPEN_TIMEOUT = 30.0

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_SIDE_FILES = ("-wal", "-shm")

log = logging.getLogger(__name__)


class _Damaged(Exception):
    pass


@contextmanager
def prepared(data_dir: Path, *, writable: bool) -> Iterator[Path]:
    """A sound catalog of the current version. Raises `StorageFailed` or `OSError`.

    Where the folder's own cannot be written, as on a read-only or full disk, it is a temporary
    copy; so too where it is another folder's, by a hard link. Nothing is lost with that, since the
    next start reads the truth from the files.
    """
    own = data_dir / NAME
    if writable and _may_write(own):
        try:
            with FileLock(data_dir / "catalog.lock", mode=0o600, timeout=OPEN_TIMEOUT):
                _prepare(own)
        except (sqlite3.Error, OSError) as error:
            log.warning("cannot write %s (%s); working on a copy of it", own, error)
        else:
            yield own
            return
    with tempfile.TemporaryDirectory(prefix="ddms-catalog-") as folder:
        for name in (NAME, f"{NAME}-wal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(data_dir / name, Path(folder, name))
        try:
            _prepare(Path(folder, NAME), shown_as=own)
        except sqlite3.Error as error:
            raise StorageFailed(f"cannot open {own}, or a copy in {folder}: {error}") from None
        yield Path(folder, NAME)


def connect(path: Path, timeout: float) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=timeout, isolation_level=None, check_same_thread=False)
    db.text_factory = lambda data: data.decode(errors="replace")
    return db


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


def _may_write(path: Path) -> bool:
    if not path.exists():
        return True
    is_anothers = path.stat().st_nlink > 1 and discovery.is_copy_of_served_folder(path.parent)
    return os.access(path, os.W_OK) and not is_anothers


def _prepare(path: Path, shown_as: Path | None = None) -> None:
    try:
        _check_and_migrate(path, shown_as or path)
    except _Damaged as damage:
        aside = path.with_suffix(".damaged")
        for ending in (*_SIDE_FILES, ""):
            with suppress(FileNotFoundError):
                Path(f"{path}{ending}").replace(f"{aside}{ending}")
        log.warning("the catalog is damaged (%s); kept as %s, and rebuilt", damage, aside)
        _check_and_migrate(path, path)
        _salvage(aside, path)


def _check_and_migrate(path: Path, shown_as: Path) -> None:
    if not path.exists():  # closing an open database's file would drop SQLite's locks
        path.touch(mode=0o600)
    try:
        with closing(connect(path, OPEN_TIMEOUT)) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > schema.VERSION:
                raise StorageFailed(
                    f"{shown_as} has format {version}, and this ddms-server reads up to "
                    f"{schema.VERSION}; upgrade it, or choose another --data-dir"
                )
            (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok" or version < 0:
                raise _Damaged(verdict.splitlines()[-1])
            db.execute("PRAGMA journal_mode = WAL")
            if version < schema.VERSION:
                schema.migrate(db, version)
            db.execute(f"SELECT {', '.join(schema.COLUMNS)} FROM dumps LIMIT 0")
    except UnicodeError:  # in SQLite's own message, which quotes the damaged table
        raise _Damaged("its table cannot be read") from None
    except sqlite3.Error as error:
        if is_damage(error):
            raise _Damaged(error) from None
        raise


def _salvage(damaged: Path, new: Path) -> None:
    """Keep the dumps that have no file, as far as they can be read. Notes give all the others."""
    with closing(connect(damaged, 0)) as old, closing(connect(new, OPEN_TIMEOUT)) as db:
        db.execute("BEGIN")
        with suppress(sqlite3.Error, UnicodeError, KeyError):
            selected, filled = schema.READING[old.execute("PRAGMA user_version").fetchone()[0]]
            for row in old.execute(f"SELECT {selected} FROM dumps NOT INDEXED WHERE path IS NULL"):
                places = ", ".join("?" * len(row))
                db.execute(f"INSERT OR IGNORE INTO dumps ({filled}) VALUES ({places})", row)
        db.execute("COMMIT")
