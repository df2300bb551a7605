"""The commands that act on stored dumps. None needs a running daemon."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from ddms_server.cli import completion, options
from ddms_server.cli.gates.outcomes import broken, conclude, held
from ddms_server.cli.options import Where
from ddms_server.cli.render import output
from ddms_server.files import discovery
from ddms_server.files.writing import name_for
from ddms_server.model.errors import ArchiveFailed, BadDump, Busy, DumpFailed
from ddms_server.model.values import Dump


@click.command()
@click.option("--process", metavar="NAME", help="Only those of this process; * is a wildcard.")
@click.option("--host", metavar="NAME", help="Only those stored on this host; the same.")
@options.labels("Only those with this label.")
@click.option("--since", type=options.MOMENT, help="Such as 10m (ago) or 2030-01-31T08:00.")
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest N.")
@options.archive
@options.where
@options.as_json
def dumps(where: Where, limit: int | None, as_json: bool, **wanted: Any) -> None:
    """List the stored dumps, oldest first.

    \b
      ddms dumps --json
      ddms dumps --process 'shop*' --label build=42 --since 1d --limit 10
    """
    stored, folder = [], discovery.data_folder(where.data_dir)
    place, gap = where.url or where.archive or folder, None
    if where.url or where.archive or not _is_unmade(folder):
        with where.any_daemon() as client:
            stored = client.dumps(**wanted, limit=limit and limit + 1)
            archive = client.status().archive or {}
        if (gap := archive.get("gap")) and where.archive and archive["error"] and not stored:
            raise ArchiveFailed(gap)
    if gap:
        output.say(f"ddms: some of the archive's dumps may be left out: {gap}")
    if limit and len(stored) > limit:
        stored = stored[-limit:]
        output.say(f"older dumps are left out, by --limit {limit}")
    if as_json:
        output.print_json(stored)
    elif stored:
        _show_table(stored)
    elif any(wanted.values()):
        output.say(f"no dump in {place} matches; `ddms dumps` lists them all")
    else:
        output.say(f"no dumps in {place}; take one with `ddms dump`, or add one with `ddms import`")


def _is_unmade(folder: Path) -> bool:
    """Listing must not make a store in a mistyped place."""
    try:
        folder.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _show_table(stored: list[Dump]) -> None:
    headings = ["ID", "TIME", "STATE", ">SIZE", "PROCESS", "NOTE"]
    rows = [list(_row(dump)) for dump in stored]
    if any(dump.archive for dump in stored):
        headings.insert(-1, "HOST")
        for row, dump in zip(rows, stored, strict=True):
            row.insert(-1, dump.host)
    output.table(headings, rows)


def _row(dump: Dump) -> tuple[object, ...]:
    remarks = [f"{key}={value}" for key, value in dump.labels.items()]
    if dump.state == "receiving" and dump.announced_bytes:
        remarks.insert(0, f"of {output.size(dump.announced_bytes)}")
    if dump.format == "unknown":
        remarks.append("not in a known format")
    if dump.rule:
        remarks.append(f"by {dump.rule}: {dump.reason}" if dump.reason else f"by {dump.rule}")
    elif dump.reason:
        remarks.append(dump.reason)
    if dump.redacted:
        remarks.append("redacted")
    if dump.compressed_bytes:
        remarks.append(f"{output.size(dump.compressed_bytes)} compressed")
    if dump.archive == "stored":
        remarks.append("archived" if dump.path else "in the archive only")
    elif dump.archive:
        remarks.append("no longer in the archive")
    note = dump.error or dump.flaw or ", ".join(remarks)
    size = output.size(dump.received_bytes)
    return dump.id, output.local_time(dump.time), dump.state, size, dump.process, note


@click.command()
@click.argument("dump_id", metavar="ID", shell_complete=completion.dump_ids)
@options.output(
    "copy", "A file, a folder, or - for stdout. [default: the current folder]", default="."
)
@options.archive
@options.where
@options.as_json
def get(where: Where, dump_id: str, copy: Path, as_json: bool) -> None:
    """Copy a dump out of the store, checking its checksum.

    \b
      ddms get 3fa9c1d2 -o app.hprof
    """
    with where.any_daemon(create=False) as client, output.dump_progress("copying") as progress:
        copy = client.download(dump_id, copy, progress=progress)
        dump = client.get_dump(dump_id)
    if as_json:
        output.print_json(dump.to_json() | {"output": str(copy.absolute())})
    else:
        output.say(f"copied dump {dump.id} to {copy}")
    if dump.state != "complete":
        output.say(f"note that this dump is {dump.state}: {dump.error}")


@click.command()
@click.argument(
    "dump_ids", metavar="ID...", nargs=-1, required=True, shell_complete=completion.dump_ids
)
@click.option("--from-archive", is_flag=True, help="Delete them from the bucket, for every host.")
@options.archive
@options.where
@options.as_json
def rm(where: Where, dump_ids: tuple[str, ...], from_archive: bool, as_json: bool) -> None:
    """Delete dumps from the store.

    If one ID is wrong, nothing is deleted. An archived dump loses only its copy on this machine,
    unless --from-archive is given.

    \b
      ddms rm 3fa9c1d2 77b0e4aa
    """
    with where.any_daemon(create=False) as client:
        doomed = [client.get_dump(dump_id) for dump_id in dict.fromkeys(dump_ids)]
        if busy := [dump.id for dump in doomed if dump.state == "receiving"]:
            raise Busy(f"nothing was deleted: dump {busy[0]} is still being received")
        removed = [client.remove(dump, from_archive=from_archive) for dump in doomed]
    if as_json:
        output.print_json(removed)
    else:
        for dump in removed:
            if dump.archive == "stored":
                output.say(f"{dump.id} is now only in the archive; --from-archive deletes it there")
            else:
                output.say(f"removed {dump.id}, {output.size(dump.received_bytes)}")


@click.command()
@click.argument("dump_ids", metavar="[ID]...", nargs=-1, shell_complete=completion.dump_ids)
@options.archive
@options.where
@options.as_json
def verify(where: Where, dump_ids: tuple[str, ...], as_json: bool) -> None:
    """Check stored files against their checksums.

    With no ID, all that are on this machine. Exits 3 if one does not match.

    \b
      ddms verify 3fa9c1d2
    """
    results = []
    with where.any_daemon(create=False) as client:
        for dump_id in dump_ids or [dump.id for dump in client.dumps() if _is_kept_here(dump)]:
            results.append(result := client.verify(dump_id))
            if not as_json:
                output.line(f"{result.id}  {'ok' if result.ok else f'DAMAGED: {result.error}'}")
    if as_json:
        output.print_json(results)
    elif not results:
        output.say("no dumps to verify")
    if results:  # an empty store has nothing that could be damaged
        conclude([held() if result.ok else broken() for result in results])


def _is_kept_here(dump: Dump) -> bool:
    return bool(dump.checksum) and bool(dump.path or not dump.archive)


@click.command("import")
@click.argument("file", type=click.Path(readable=False, path_type=Path))
@click.option("--name", help="The process to list it under. [default: the file's name]")
@options.labels("Record this with the dump.")
@options.archive
@options.where
@options.as_json
def import_(
    where: Where, file: Path, name: str | None, labels: dict[str, str], as_json: bool
) -> None:
    """Add a dump file of any size to the store.

    FILE may be compressed, in a zip or tar, or a pipe. It is stored unpacked, and left as it is.

    \b
      ddms import java_pid42.hprof.gz --name billing
      ssh lab cat crash.rawheap | ddms import /dev/stdin --name crash
    """
    from ddms_server.files.dating import when_taken
    from ddms_server.files.unpacking import DumpInput

    def pieces() -> Iterator[bytes]:
        done = 0
        try:
            for piece in source.pieces():
                yield piece
                show(done := done + len(piece), source.plain_size)
        except BadDump as error:
            raise BadDump(f"{error}; `ddms dumps` lists what was read as partial") from None

    try:
        with (
            closing(DumpInput(file)) as source,
            where.any_daemon() as client,
            output.progress_bar("importing") as show,
        ):
            source.refuse_if_being_written()
            taken = when_taken(source)
            dump = client.import_dump(pieces(), name or name_for(file), labels=labels, taken=taken)
    except DumpFailed as failure:
        output.stored(failure.dump, as_json)
        raise
    output.stored(dump, as_json)
