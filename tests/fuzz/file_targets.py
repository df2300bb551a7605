"""What users type, and what the daemon reads back from its folder or a bucket."""

import json
import mmap
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from ddms_server import DdmsError, Dump, heap
from ddms_server.files import discovery
from ddms_server.heap.formats.mapping import Mapping
from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.model import text
from ddms_server.model.class_checksums import packed
from ddms_server.model.fleet import S3Url
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.service.archive import layout as archive_layout
from ddms_server.service.config import read_config
from ddms_server.service.settings import Settings
from ddms_server.store.store import Store
from ddms_server.timeline import layout
from ddms_server.timeline.charts import Charts
from ddms_server.timeline.recorder import Recorder
from ddms_server.timeline.region import EventRegion
from ddms_server.timeline.trace import trace_pieces
from protocol import trailer
from tests.fuzz.registry import compact, saved, target
from tests.support import wire
from tests.support.art import Art
from tests.support.process_facts import account, facts, with_facts

EXAMPLES = Path(__file__).parents[2] / "examples"


@target(lambda _: [b"# R8\na.B -> a.a:\n    int count -> a\n    1:2:void f():3 -> b\n"])
def mapping(data, folder):
    with suppress(DdmsError):
        assert Mapping(saved(folder / "mapping", data)).class_name("no such[]") == "no such[]"


@target(lambda _: [(EXAMPLES / "ddms.toml").read_bytes(), b'listen=1\nallow="::/0"\nlog_file="~"'])
def settings(data, folder):
    with suppress(DdmsError):
        found = read_config(saved(folder / "ddms.toml", data))
        found.pop("dump_above", None)
        Settings(data_dir=folder, **found)


@target(lambda _: [b"1.5 GiB", b"1h 30m", b"75%", b"[::1]:80", b"2030-01-31T08:00+01:00"])
def typed_values(data, _):
    words = data.decode(errors="surrogateescape")
    assert text.printable(words).isprintable()
    for parse in (text.parse_size, text.parse_duration, text.parse_pace):
        with suppress(DdmsError):
            assert 0 <= parse(words) < float("inf")
    for parse in (text.Threshold.parse, text.parse_moment):
        with suppress(DdmsError):
            str(parse(words))
    with suppress(DdmsError):
        assert text.Address.parse(str(address := text.Address.parse(words))) == address


def _dump_endings(_):
    text, head = facts(account=account(heap=(5, 1), other=2)).to_text(), wire.hprof_header()
    return [head + trailer.hprof_record(text, head), b"{" + trailer.snapshot_ending(text)]


@target(_dump_endings)
def process_facts(data, _):
    if found := ProcessFacts.from_text(trailer.text_in(memoryview(data))):
        assert ProcessFacts.from_text(found.to_text()).account == found.account


def _full_facts(minute=0):
    parts = account(heap=(5, 1), malloc=(9, 2), classes=3)
    places = {"folder": "/app", "file_space": "a"}
    given = facts(minute, started=12, account=parts, uncollected=parts, runtime="jvm", **places)
    return replace(given, start_time=given.taken, class_folders={"/app": packed([1, 2])})


@target(lambda _: [compact(json.loads(_full_facts(minute=1).to_text()))])
def dump_trailer(data, folder):
    """Whatever text ends a dump, the facts that it gives can be compared and passed on."""
    head = wire.hprof_header()
    ending = head + trailer.hprof_record(data.decode(errors="replace"), head)
    if not (found := ProcessFacts.from_text(trailer.text_in(memoryview(ending)))):
        return False
    json.dumps(found.redacted().to_json(), allow_nan=False)
    files = CodeFiles([], found)
    list(files.find("Shop.class")), files.predates_process(folder), files.postdates_process(folder)

    earlier = folder / "earlier.hprof"
    if not earlier.exists():
        with_facts(Art().save(earlier), _full_facts())
    later = with_facts(Art().save(saved(folder / "later.hprof", b"")), found)
    json.dumps(heap.diff(earlier, later).to_json(), allow_nan=False)
    return True


def _blocks(_):
    with EventRegion.in_memory(0) as region:
        recorder, who = Recorder(region, "ring"), layout.Subject("p1", 7, "app", "jvm")
        recorder.sample(who, 5, None, 3, 2, 1)
        for kind in list(layout.Kind)[1:]:
            recorder.note(kind, who, 9, "a", "b", lasted=2)
        return [region.memory[layout.BLOCK_SIZE :].rstrip(b"\0")]


@target(_blocks)
def timeline(data, _):
    """A power cut can leave any bytes in a block."""
    with EventRegion.in_memory(0) as region:
        region.memory.seek(layout.BLOCK_SIZE)
        region.memory.write(data[: mmap.PAGESIZE])
        Recorder(region, "ring").sample(layout.Subject("p2", 8, "new", "jvm"), 6, 1, 1, 1, 1)
        events = json.loads(b"".join(trace_pieces(region, layout.Filter())))["traceEvents"]
        assert any(event["args"] == {"name": "new"} for event in events)
        charts = Charts(0, 10**6)
        for block in region.read(layout.Filter()):
            for event in block:
                charts.add(event)


def _notes(_):
    note = {"version": 1, "id": "0a0a0a0a", "process": "app", "state": "complete", "pid": 7}
    note |= {"time": "2030-01-31T08:00:00Z", "received_bytes": 4, "checksum": "xxh128:0"}
    contact = {"version": 1, "pid": 1, "listen": "127.0.0.1:1", "api": "x", "token": "y"}
    return [json.dumps(each).encode() for each in (note, contact)]


@target(_notes)
def notes(data, folder):
    """Whatever lies beside a dump, a store that has lost its catalog lists the dump."""
    saved(folder / discovery.FILE_NAME, data)
    with suppress(DdmsError):
        assert isinstance(discovery.read_contact(folder).token, str)
    for path in [*folder.glob("dumps/*"), *folder.glob("catalog.sqlite3*")]:
        path.unlink()
    saved(folder / "dumps/20300131T080000Z-other-0b0b0b0b.bin", b"data")
    stem = folder / "dumps/20300131T080000Z-app-0a0a0a0a"
    saved(stem.with_suffix(".bin"), b"data"), saved(stem.with_suffix(".json"), data)
    with closing(Store(folder)) as store:
        assert [dump.path.read_bytes() for dump in store.dumps()] == [b"data"] * 2


ARCHIVED = Dump(
    id="0a" * 8,
    process="shop",
    state="complete",
    time=datetime(2020, 1, 31, 8, tzinfo=UTC),
    format="hprof",
    received_bytes=4,
    host="a",
    labels={"build": "42"},
)


@target(lambda _: [archive_layout.record_of(ARCHIVED, "xxh128:" + "0" * 32).replace(b"\n", b"")])
def bucket_record(data, _):
    """One that is listed names no key but its own."""
    keys = archive_layout.BucketLayout(S3Url.parse("s3://bucket/prefix"))
    url = keys.url_for(ARCHIVED)
    if not (dump := keys.dump_in(data, archive_layout.stem_of(url))):
        return False
    assert dump.path is None and keys.holds(dump.archive_url)
    assert archive_layout.stem_of(dump.archive_url) == archive_layout.stem_of(url)
    return bool(json.dumps(dump.to_json(), allow_nan=False, ensure_ascii=False).encode())
