"""Each parser as a function of bytes, with sound inputs to start from.

A function checks what must hold for any input, and raises only if it does not. Its second argument
is a folder for files. It may return False to say that the input was refused.
"""

import json
import mmap
import struct
from contextlib import closing, suppress
from pathlib import Path

from ddms_server import DdmsError, heap
from ddms_server.agent import wire as agent_wire
from ddms_server.heap.formats.mapping import Mapping
from ddms_server.model import discovery, text
from ddms_server.native.ledger import HeapLedger, Level
from ddms_server.native.symbols.naming import placeholder
from ddms_server.runtimes.jvm.session import program_name
from ddms_server.service.config import read_config
from ddms_server.service.settings import Settings
from ddms_server.store.store import Store
from ddms_server.timeline import layout
from ddms_server.timeline.charts import Charts
from ddms_server.timeline.recorder import Recorder
from ddms_server.timeline.region import Region
from ddms_server.timeline.trace import trace_pieces
from protocol import Decoder, ProtocolError, adb, heapprofd, jdwp, jvm, pprof
from protocol.events import DumpData, DumpStarted
from protocol.hprof import Framing
from tests.support import rawheap, wire
from tests.support.art import Art

TARGETS = {}
EXAMPLES = Path(__file__).parents[2] / "examples"


def target(seeds):
    """`seeds` makes the sound inputs, given a folder."""

    def register(check):
        TARGETS[check.__name__] = check, seeds
        return check

    return register


def saved(path, data):
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)  # the last one may still be mapped
    path.write_bytes(data)
    return path


def _streams(_):
    packets = [wire.reply(1, wire.hello()), wire.reply(2, wire.version("VM")), wire.heap_info()]
    packets += [wire.dump(wire.hprof(2, 9)), wire.command(b"\2\0\0\0\1\x5a", (64, 100))]
    own = [agent_wire.own_agent("python"), agent_wire.heap_info(1, 2, 3, 4, 5, None)]
    own += [agent_wire.features(("a", "b")), agent_wire.failure("no")]
    return [
        wire.app_name("early") + wire.HANDSHAKE + b"".join(packets),
        wire.HANDSHAKE + b"".join(map(wire.command, own)) + wire.dump(wire.hprof(1, 3)),
    ]


@target(_streams)
def stream(data, _):
    """Any split of a VM's bytes gives the same events."""

    def events(step):
        decoder, found, body = Decoder(), [], b""
        decoder.expect_reply(1, jdwp.DDM), decoder.expect_reply(2, jdwp.VERSION)
        with suppress(ProtocolError):
            for at in range(0, len(data), step):
                decoder.feed(data[at : at + step])
                while event := decoder.next_event():
                    if isinstance(event, DumpData):
                        body += event.data
                    else:
                        found.append(event.length if isinstance(event, DumpStarted) else event)
        return found, body

    assert events(len(data) + 1) == events(7)


@target(lambda folder: [wire.hprof(2, 9), *_snapshots(folder), *_raw_heaps(folder)])
def framing(data, _):
    whole, split = Framing(), Framing()
    whole.feed(data)
    for at in range(0, len(data), 13):
        split.feed(data[at : at + 13])
    assert (whole.flaw, whole.size) == (split.flaw, split.size)


@target(lambda _: [wire.version("VM"), b"\0\0\0\2" + b"L12345678" * 2, b"0016serial\tdevice\n12\n"])
def replies(data, _):
    """Of a JVM, of adb, and of the daemon to its agent."""
    commands = [each for each in vars(jvm).values() if isinstance(each, jvm.Command)]
    for decode in (jdwp.decode_version, *(command.decode for command in commands)):
        with suppress(ProtocolError):
            decode(data)
    jdwp.is_suspended_start(data), jvm.stopped_thread(data), agent_wire.texts(data)
    with suppress(ProtocolError):
        assert 0 <= adb.decode_length(data[:4].ljust(4)) <= 0xFFFF
    words = data.decode(errors="replace")
    adb.decode_devices(words), adb.decode_pids(words), program_name(words, words[:9])


def _rings(_):
    records = [struct.pack("<QQI64s4x", 2, 1, 1, b"libc"), struct.pack("<3QI4x", 0, 2, 16, 1)]
    records.append(struct.pack("<7Q272sIB3x", 1, 1, 8, 8, 16, 0, 0, b"", 1, 4))
    body = b"".join(struct.pack("<II", len(each), 0) + each for each in records)
    return [struct.pack("<3Q40x", 0, 0, len(body)) + body]


@target(_rings)
def ring(data, _):
    reader = heapprofd.RingReader(memoryview(_sized(data, 64 + 1024)), 64)
    ledger = HeapLedger("", level := Level())
    with suppress(ProtocolError):
        for record in map(heapprofd.decode_record, reader.messages()):
            if isinstance(record, heapprofd.Malloc):
                sizes, stack = (record.size, record.sample_size), placeholder(f"{record.size % 3}")
                ledger.allocated(record.sequence, record.address, *sizes, stack)
            elif isinstance(record, heapprofd.Free):
                ledger.apply(record.sequence, record.address)
    ledger.stop_waiting()
    for at_peak, expected in ((False, level.bytes), (True, level.peak_bytes)):
        totals = ledger.totals(at_peak=at_peak)
        samples = [pprof.Sample(stack[0].frames, "", *figures) for stack, figures in totals]
        decoded = pprof.Profile.decode(pprof.Profile(samples).encode())
        assert sum(sample.live_bytes for sample in decoded.samples) == expected


def _sized(data, size):
    return bytearray(data[:size].ljust(size, b"\0"))


def _answers(path, **reading):
    """What can be read can be exported, and the export has the same classes."""
    try:
        opened = heap.Heap(path, **reading)
        analysis = opened.analyze(tree=True)
        json.dumps(analysis.to_json())
        assert sum(row.shallow_bytes for row in analysis.classes) == analysis.total_bytes
        for row in analysis.classes[:2]:
            opened.why(row.name)
        heap.diff(path, path, **reading)
        if analysis.runtime == "native":
            return True
        for row in analysis.classes[:4]:
            for each in opened.objects(row.name, subclasses=True, top=2):
                with suppress(DdmsError):  # damage may have given it the id 0
                    json.dumps(opened.show(each).to_json(), allow_nan=False)
        opened.threads()
        heap.export(path, path.with_name("for devtools"), format="heapsnapshot", **reading)
        heap.export(path, path.with_name("redacted"), redact=True, **reading)
    except DdmsError:
        return False
    json.loads(path.with_name("for devtools").read_bytes())
    if analysis.runtime in ("v8", "ark"):
        again = heap.histogram(path.with_name("for devtools"))
        assert again.classes == heap.histogram(path, **reading).classes
    return True


def _hprofs(folder):
    art = Art()
    art.define("android.app.Activity", mDestroyed="Z", title="L")
    art.define("android.graphics.Bitmap", mWidth="I", mHeight="I")
    art.define("java.lang.String", value="L")
    art.define("sun.misc.Cleaner", "java.lang.ref.Reference", thunk="L")
    art.define("Thunk", **{"this$0": "L", "size": "J"})
    art.define("leakcanary.KeyedWeakReference", "java.lang.ref.Reference")
    art.heap("zygote")
    names = [art.new("java.lang.String", value=art.bytes(b"same")) for _ in range(2)]
    art.heap("app")
    bitmap = art.root(art.new("android.graphics.Bitmap", mWidth=2))
    thunk = art.new("Thunk", **{"this$0": art.new("Thunk", size=9)})
    art.new("sun.misc.Cleaner", referent=bitmap, thunk=thunk)
    art.new("leakcanary.KeyedWeakReference", referent=bitmap)
    screens = [art.new("android.app.Activity", mDestroyed=True, title=name) for name in names]
    art.define("Cache", statics={"all": art.array(*screens), "count": ("I", 2)})
    return [art.save(folder / "seed").read_bytes()]


@target(_hprofs)
def hprof(data, folder):
    return _answers(saved(folder / "dump", data))


def _snapshots(_):
    types = ["hidden", "array", "string", "object", "native", "synthetic", "closure"]
    meta = {
        "node_fields": ["type", "name", "id", "self_size", "edge_count", "detachedness"],
        "node_types": [types],
        "edge_fields": ["type", "name_or_index", "to_node"],
        "edge_types": [["context", "element", "property", "internal", "shortcut", "weak"]],
    }
    nodes = [(5, 0, 1, 0, 1, 0), (3, 1, 3, 8, 3, 0), (3, 1, 5, 8, 2, 0), (1, 0, 7, 40, 2, 0)]
    nodes += [(2, 2, 9, 9, 0, 0), (2, 2, 11, 9, 0, 0), (4, 3, 13, 5, 1, 2)]
    edges = [(4, 2, 6), (2, 2, 12), (3, 2, 18), (1, 7, 36), (2, 2, 24), (5, 2, 6), (3, 4, 30)]
    edges += [(1, 0, 30), (2, 1, 30)]
    pair = "1 / part of key (a @3) -> value (b @11) pair in WeakMap (table @7)"
    whole = {
        "snapshot": {"meta": meta, "node_count": len(nodes), "edge_count": len(edges)},
        "nodes": [number for node in nodes for number in node],
        "edges": [number for edge in edges for number in edge],
        "strings": ["", "Object", 'k\u00e9"y', "<div id=a>", pair],
    }
    return [json.dumps(whole, separators=(",", ":")).encode()]


@target(_snapshots)
def heapsnapshot(data, folder):
    return _answers(saved(folder / "dump", data))


def _raw_heaps(folder):
    """Bare, so that changes fall on the objects; and the unsectioned layout."""
    wholes = [rawheap.write(folder / "seed", 3, version).read_bytes() for version in (1, 2)]
    a_class = struct.pack("<QQII", 64, 2, 0, rawheap.NUMBER["HCLASS"])
    unsectioned = struct.pack("<10Q", 1, 1, 0, 104, 64, 64, 3, 24, 80, 3) + a_class
    bare = [each[: int.from_bytes(each[-8:-4], "little")] for each in wholes]
    return [*bare, unsectioned + struct.pack("<QQ", 1, 3) + b"name\0"]


@target(_raw_heaps)
def raw_heap(data, folder):
    metadata = saved(folder / "metadata", json.dumps(rawheap.METADATA).encode())
    return _answers(saved(folder / "dump", data), metadata=metadata)


@target(lambda _: [json.dumps(rawheap.METADATA, separators=(",", ":")).encode()])
def ark_metadata(data, folder):
    dump = saved(folder / "dump", _raw_heaps(folder)[len(data) % 2])
    return _answers(dump, metadata=saved(folder / "metadata", data))


def _profiles(_):
    frames = (pprof.Frame("f", "a.c", 1, 16, pprof.Module("/a", 1, 99, 0)), pprof.Frame("main"))
    samples = [pprof.Sample(frames[n:], "libc", 2, 20, 1, 10) for n in range(2)]
    return [pprof.Profile(samples, 1, 2, 3, ["lost"]).encode()]


@target(_profiles)
def profile(data, folder):
    return _answers(saved(folder / "dump", data))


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


def _blocks(_):
    with Region.in_memory(0) as region:
        recorder, who = Recorder(region, "ring"), layout.Subject("p1", 7, "app", "jvm")
        recorder.sample(who, 5, None, 3, 2, 1)
        for kind in list(layout.Kind)[1:]:
            recorder.note(kind, who, 9, "a", "b", lasted=2)
        return [region.memory[layout.BLOCK_SIZE :].rstrip(b"\0")]


@target(_blocks)
def timeline(data, _):
    """A power cut can leave any bytes in a block."""
    with Region.in_memory(0) as region:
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
