"""Writing a dump out for other tools."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from ddms_server.files.writing import refuse_to_replace, whole_file
from ddms_server.heap.exports import Format
from ddms_server.heap.exports.hprof_as_snapshot import write_for_devtools
from ddms_server.heap.exports.hprof_writer import write_hprof
from ddms_server.heap.exports.snapshot_writer import write_snapshot
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.inputs import Inputs
from ddms_server.heap.formats.mapped import map_open_file
from ddms_server.heap.formats.mapping import Mapping
from ddms_server.heap.formats.pprof import ProfileDump
from ddms_server.heap.formats.process_facts import facts_in
from ddms_server.heap.formats.v8.model import Snapshot
from ddms_server.heap.index.format_table import OpenDump, dump_bytes, read_dump
from ddms_server.heap.index.indexed_dump import File
from ddms_server.heap.languages.registry import language_of
from ddms_server.heap.redaction.snapshot.redacted import Redacted
from ddms_server.model.errors import InvalidRequest, StorageFailed, cause_of

_NAMED: dict[str, Format] = {".hprof": "hprof", ".heapsnapshot": "heapsnapshot"}


@dataclass(frozen=True)
class Exported:
    format: Format
    partial: bool
    redacted: bool


def export_dump(
    file: File,
    to: File,
    *,
    format: Format | None,
    redact: bool,
    mapping: File | None,
    metadata: File | None,
    which: int,
) -> Exported:
    """Do as `export` does, and return also whether the copy is partial or redacted."""
    target = Path(to)
    refuse_to_replace(Path(file), target, "the dump itself")
    suffix = Path(target.name.removesuffix(".gz")).suffix
    if suffix in (".xz", ".zip", ".zst", ".bz2", ".tar", ".tgz", ".rawheap"):
        raise InvalidRequest(
            f"no {suffix} is written; use .hprof or .heapsnapshot, and .gz at will"
        )
    inputs = Inputs(Path(file))
    with inputs.reading():
        data = inputs.add_dump(dump_bytes(Path(file)))
        dump = read_dump(Path(file), data, mapping, metadata, which)
        if isinstance(dump, ProfileDump):
            raise InvalidRequest("a native profile is a pprof file as it is, and needs no export")
        format = _format_for(dump, format or _NAMED.get(suffix), mapping)
        with whole_file(target, compress=target.suffix == ".gz") as out:
            if not isinstance(dump, HprofDump):
                snapshot = _redacted_snapshot(dump.snapshot) if redact else dump.snapshot
                facts = facts_in(data)
                write_snapshot(snapshot, out, facts.redacted() if facts and redact else facts)
            elif format != "heapsnapshot":
                write_hprof(dump, out, standard=format == "hprof", redact=redact)
            else:
                write_for_devtools(_redacted_hprof(dump, mapping) if redact else dump, out)
            inputs.check()  # before the copy takes its name
        if isinstance(dump, HprofDump):
            return Exported(format, dump.is_partial, redact or dump.is_redacted)
        return Exported(format, dump.snapshot.partial, redact or dump.snapshot.is_redacted())


def _format_for(dump: OpenDump, wanted: Format | None, mapping: File | None) -> Format:
    """Return the wanted format, or else the dump's own. Raises `InvalidRequest`."""
    format = wanted or ("hprof" if isinstance(dump, HprofDump) else "heapsnapshot")
    if format != "heapsnapshot" and not isinstance(dump, HprofDump):
        raise InvalidRequest("a JavaScript heap cannot be HPROF; export it as a heapsnapshot")
    if format != "heapsnapshot" and mapping:
        raise InvalidRequest("a mapping is applied only to the heapsnapshot format")
    return format


def _redacted_snapshot(snapshot: Snapshot) -> Snapshot:
    if snapshot.is_marked:
        return snapshot
    return Redacted(language_of(snapshot.producer).snapshot_redaction(snapshot))


def _redacted_hprof(dump: HprofDump, mapping: File | None) -> HprofDump:
    """Return the dump without its data, by way of a temporary file that has no name."""
    try:
        with tempfile.TemporaryFile() as scratch:
            write_hprof(dump, scratch, standard=False, redact=True)
            scratch.flush()
            data = map_open_file(scratch, Path(tempfile.gettempdir()))
    except OSError as error:
        raise StorageFailed(
            f"cannot redact into the temporary folder {tempfile.tempdir}: {cause_of(error)}; "
            "make room there, or name another as TMPDIR"
        ) from None
    return HprofDump(data, Mapping(mapping), which=1)
