"""Bringing the catalog back in line with the files, after a crash or a lost catalog."""

import logging
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from ddms_server.model.errors import StorageFailed, cause_of
from ddms_server.model.values import Dump, DumpState
from ddms_server.store import disk
from ddms_server.store.catalog import Catalog
from ddms_server.store.contents import format_of, read_through, unpacked_framing
from ddms_server.store.folder import Folder, plain_path, read_note, write_note

INTERRUPTED = "the receiver was killed or crashed before the dump was stored"

log = logging.getLogger(__name__)


def reconcile_all(folder: Folder, catalog: Catalog) -> None:
    rows = {dump.id: dump for dump in catalog.all()}
    files = {dump.id: dump for dump in folder.scan()}
    for dump_id in rows.keys() | files.keys():
        if not _agree(rows.get(dump_id), files.get(dump_id)):
            reconcile(folder, catalog, dump_id, files.get(dump_id))
    for dump_id, draft in folder.drafts():
        with suppress(OSError), closing(folder.claim(dump_id)) as claim:
            if claim.acquire():
                draft.unlink()


def reconcile(folder: Folder, catalog: Catalog, dump_id: str, seen: Dump | None = None) -> None:
    """Settle one dump, unless its writer is alive. `seen` spares a search for its file."""
    claim = folder.claim(dump_id)
    try:
        if not claim.acquire():
            return
        # Look again: the writer may have finished just before the claim was ours.
        row = catalog.get(dump_id)
        file = seen if seen and seen.path and seen.path.exists() else None
        file = file or [None, *folder.scan(dump_id)][-1]
        if _agree(row, file):
            return
        if file and file.path:
            dump = _from_file(folder, row, file, file.path)
        elif row and row.state == "receiving":
            dump = replace(row, state="partial", path=None, error=INTERRUPTED)
        elif row:
            dump = without_its_file(row)
        else:
            return
        catalog.put(dump)
        log.info("recovered dump %s as %s: %s", dump_id, dump.state, dump.error or dump.path)
    except (OSError, StorageFailed) as error:
        log.error("cannot recover dump %s: %s", dump_id, cause_of(error))
    finally:
        claim.close()


def without_its_file(dump: Dump) -> Dump:
    return replace(dump, state="partial", path=None, error=f"its file is gone: {dump.path}")


def _agree(row: Dump | None, file: Dump | None) -> bool:
    if row is None or row.state == "receiving":
        return row is None and file is None
    if file is None or file.path is None:
        return row.path is None
    try:
        size = file.path.stat().st_size
    except OSError:
        return False
    return (row.path, row.state, row.file_bytes) == (file.path, file.state, size)


def _from_file(folder: Folder, row: Dump | None, named: Dump, path: Path) -> Dump:
    """The record of a file, which is left synced and under the name of its state."""
    size = path.stat().st_size
    dump = row if row and row.path and row.state != "receiving" else read_note(path) or row or named
    error = dump.error
    if named.state != "complete":
        error = error or INTERRUPTED
    is_packed = path != plain_path(path)
    if is_packed and not dump.compressed_bytes:
        dump = _just_packed(dump, path, size)
        error = error or dump.error
    recorded = dump.compressed_bytes or dump.received_bytes
    if dump.checksum and recorded != size:
        error = f"the file was changed: it had {recorded} bytes, and has {size}"
    if not dump.checksum:
        checksum, framing = read_through(path)
        dump = replace(dump, checksum=checksum, format=format_of(framing))
        error = error or framing.flaw
    state: DumpState = "partial" if error else "complete"
    dump = replace(dump, id=named.id, state=state, error=error)
    dump = replace(dump, compressed_bytes=size) if is_packed else replace(dump, received_bytes=size)
    if named.state == "receiving":
        with path.open("r+b") as file:
            file.truncate(size)  # gives back the reservation
            disk.sync_file(file.fileno())
    write_note(dump, path)
    if error:
        path = path.replace(
            plain_path(path).with_suffix(".partial.gz" if is_packed else ".partial")
        )
    disk.sync_folder(folder.path)
    return replace(dump, path=path)


def _just_packed(dump: Dump, path: Path, size: int) -> Dump:
    """A compressed file that no record knows of yet."""
    framing = unpacked_framing(path)
    error = framing.flaw
    if dump.checksum and framing.size != dump.received_bytes:
        error = f"it unpacks to {framing.size} bytes, not {dump.received_bytes}"
    if not error:
        plain_path(path).unlink(missing_ok=True)
    return replace(
        dump,
        checksum=read_through(path)[0],
        format=format_of(framing),
        received_bytes=framing.size,
        compressed_bytes=size,
        error=error,
    )
