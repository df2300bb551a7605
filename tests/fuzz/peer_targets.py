"""What runtimes send."""

import json
import struct
from contextlib import suppress
from types import SimpleNamespace

import trio
import trio.testing
import wsproto
from wsproto import events as frames

from ddms_server import DdmsError
from ddms_server.agent.link import wire as agent_wire
from ddms_server.link.inspector import WebSocketLink, list_pages
from ddms_server.native.ledger import HeapLedger, Level
from ddms_server.native.symbols.naming import placeholder
from ddms_server.runtimes.javascript.session import JavaScriptSession
from ddms_server.runtimes.jvm.session import program_name
from ddms_server.runtimes.metering import Meter
from protocol import Decoder, ProtocolError, adb, heapprofd, hotspot, jdwp, jvm, pprof
from protocol.events import DumpData, DumpStarted
from tests.fuzz.registry import target
from tests.support import wire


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


@target(lambda _: [wire.version("VM"), b"\0\0\0\2" + b"L12345678" * 2, b"0016serial\tdevice\n12\n"])
def replies(data, _):
    """Of a JVM, of adb, and of the daemon to its agent."""
    commands = [each for each in vars(jvm).values() if isinstance(each, jvm.JvmCommand)]
    for decode in (jdwp.decode_version, *(command.decode for command in commands)):
        with suppress(ProtocolError):
            decode(data)
    jdwp.is_suspended_start(data), agent_wire.texts(data)
    jvm.stopped_thread(data), jvm.passed_breakpoint(data)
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


def _attach_answers(_):
    name = b"sun.rt.javaCommand\0\0"
    counter = struct.pack("<3i4si", 48, 20, 8, b"B", 40) + name + b"Shop -v\0"
    return [
        b"0\n garbage-first heap   total 262144K, used 1024K\n Metaspace used 1K",
        b"0\n eden total 8K, used 1K [0x00f0, 0x00f8, 0x0100)\n Metaspace used 1K, committed 2K",
        b"0\nC-Heap outstanding allocations: 9000K, retained: 300K\n",
        b"0\n ZHeap           used 8M, capacity 256M",
        b"0\nOpenJDK 64-Bit Server VM version 17.0.9+9\nJDK 17.0.9",
        b"0\n-XX:HeapDumpPath=/tmp",
        b"\xca\xfe\xc0\xc0\1\2".ljust(24, b"\0") + struct.pack("<ii", 32, 1) + counter,
    ]


@target(_attach_answers)
def attach(data, _):
    """HotSpot's answers, and its file of counters."""
    with suppress(ProtocolError):
        return bool(hotspot.decode_counters(data))
    with suppress(ProtocolError):
        printed = hotspot.decode_reply(data).text
        assert 0 <= hotspot.version(printed).release < 10_000
        with suppress(ProtocolError):
            hotspot.flag_value(printed)
        with suppress(ProtocolError):
            assert min(hotspot.heap_use(printed)) >= 0
        for read in (hotspot.heap_addresses, hotspot.metaspace_use, hotspot.c_heap_use):
            assert all(figure >= 0 for figure in read(printed) or ())
        return True
    return False


class _Inspector:
    """Stands for the stream to one: it sends a listing, or else some messages, and then ends."""

    socket = SimpleNamespace(getpeername=lambda: ("127.0.0.1", 1), close=lambda: None)

    def __init__(self, listing, messages):
        self._listing, self._messages, self._unread = listing, messages, None

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def send_all(self, request):
        if self._unread is None and b"Upgrade" not in request:
            head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(self._listing)
            self._unread = head + self._listing
        elif self._unread is None:
            server = wsproto.WSConnection(wsproto.ConnectionType.SERVER)
            server.receive_data(request)
            texts = (frames.TextMessage(each.decode(errors="replace")) for each in self._messages)
            self._unread = b"".join(map(server.send, [frames.AcceptConnection(), *texts]))

    async def receive_some(self, _=None):
        unread, self._unread = self._unread, b""
        return unread


def _inspector_lines(_):
    about = {"pid": 7, "script": "/app.js", "version": "v20"}
    worker = {"sessionId": "1", "workerInfo": {"workerId": "2", "title": "[worker 2]"}}
    lines = [
        [{"id": "a", "type": "node", "webSocketDebuggerUrl": "ws://127.0.0.1:1/a"}],
        {"id": 1, "result": {"result": {"value": about}}},
        {"id": 3, "result": {}},
        {"id": 4, "result": {"usedSize": 5, "totalSize": 9}},
        {"id": 5, "result": {"result": {"value": 99}}},
        {"id": 6, "result": {}},
        {"id": 7, "result": {}},
        {"method": "HeapProfiler.addHeapSnapshotChunk", "params": {"chunk": "{}"}},
        {"id": 8, "result": {}},
        {"method": "NodeWorker.attachedToWorker", "params": worker},
        {"id": 10, "result": {}},
        *({"params": {"sessionId": "1", "message": json.dumps({"id": n})}} for n in (11, 13)),
    ]
    return ["\n".join(json.dumps(each, separators=(",", ":")) for each in lines).encode()]


@target(_inspector_lines)
def inspector(data, _):
    """The first line is the list of pages, and each other is a message."""
    listing, *messages = data.split(b"\n")

    async def dial():
        return _Inspector(listing, messages)

    async def converse():
        runtime = SimpleNamespace(measured=lambda figures: figures, meter=Meter())
        pages = await list_pages(dial)
        link = await WebSocketLink.open(dial, pages[0].path if pages else "/")
        session = await JavaScriptSession.open(runtime, link)
        json.dumps((await session.heap()).to_json(), allow_nan=False)
        pieces = session._all_snapshots(facts=None)
        return all([isinstance(piece, bytes) async for piece in pieces])

    with suppress(DdmsError):
        return trio.run(converse, clock=trio.testing.MockClock(autojump_threshold=0))
    return False
