"""The messages of a watch, and the wire to our agent in a Node, which carries them too."""

import itertools
import json
import re
import struct
from collections import deque
from contextlib import suppress
from types import SimpleNamespace

import trio
import trio.testing

from ddms_server import DdmsError
from ddms_server.agent.link import wire as agent_wire
from ddms_server.agent.watching import requests as agent_requests
from ddms_server.api.watches import probes_in
from ddms_server.link.devtools import AgentLink
from ddms_server.model import serial
from ddms_server.model.lines import Place
from ddms_server.model.probes import (
    ArrayLengths,
    Bytecode,
    Collection,
    JvmProbe,
    NodeProbe,
    PythonProbe,
)
from ddms_server.model.sightings import Sightings, merged_lines
from ddms_server.runtimes import python_watch
from ddms_server.runtimes.javascript.session import JavaScriptSession
from ddms_server.runtimes.javascript.watching import watch_node
from ddms_server.runtimes.jvm.sampled_lines import sampled_lines
from ddms_server.runtimes.metering import Meter
from ddms_server.runtimes.watch import Watch
from protocol import ProtocolError, chunks, jfr_samples
from tests.fuzz.registry import compact, target
from tests.support import flight_recordings

ADDS = Place("/app/shop.js", 3, "keep").as_line("adds")
REMOVES = Place("/app/shop.js", 9, "drop").as_line("removes", text="orders.pop();")
NODE_PROBE = NodeProbe(lines=[ADDS, REMOVES], collection=Collection("Array", 5), sizes=[32])
PYTHON_PROBE = PythonProbe(lines=[ADDS], container_ids=[16], way_ids=[32, 16])
JVM_PROBE = JvmProbe(
    classes=["int[]"],
    arrays=[ArrayLengths("int[]", least=1, most=9, telling=[4])],
    bytecodes=[Bytecode(line=Place("B.java", 7, "a.B.run").as_line("adds"), offset=1, checksum=2)],
)

ANY_ID = 7777  # in an input, this stands for the id of the call that is answered
_CALL_ID = re.compile(b"%d" % ANY_ID)


def _check_sightings(all_seen):
    """They must reach the client as strict JSON, and merge with the lines of the code."""
    sent = json.dumps(serial.to_json(all_seen), allow_nan=False)
    for seen in map(Sightings.from_json, json.loads(sent)):
        assert seen.seconds >= 0
        assert all((line.count or 0) >= 0 for line in merged_lines([ADDS, REMOVES], seen))


class _Agent:
    """Stands for the stream to a Node's agent. For each call it sends lines, up to a reply."""

    socket = SimpleNamespace(close=lambda: None)

    def __init__(self, script):
        self._lines, self._unread = deque(script.split(b"\n")), b""

    async def send_all(self, request):
        call = json.loads(request)
        call_id = json.loads(call["params"].get("message", request))["id"]
        while self._lines:
            line, is_reply = _CALL_ID.subn(b"%d" % call_id, self._lines.popleft())
            self._unread += line + b"\n"
            if is_reply:
                break

    async def receive_some(self, _=None):
        """Return a few bytes at a time, so that lines arrive in pieces."""
        piece, self._unread = self._unread[:100], self._unread[100:]
        return piece


def _talking_to_agent(script, converse):
    """Return what a conversation returns, or False if it ends in one of our errors."""

    async def run():
        link = AgentLink(_Agent(script))
        link._ids = itertools.count(1)  # not from a random number, so that every run is the same
        return await converse(link)

    with suppress(DdmsError):
        return trio.run(run, clock=trio.testing.MockClock(autojump_threshold=0))
    return False


def _reply(**result):
    return {"id": ANY_ID, "result": result}


def _value(value):
    return _reply(result={"value": value})


def _from_worker(message):
    about = {"sessionId": "1", "message": compact(message).decode()}
    return {"method": "NodeWorker.receivedMessageFromWorker", "params": about}


def _visits(_):
    worker = {"sessionId": "1", "workerInfo": {"title": "[worker 2]"}}
    usage, parts = _reply(usedSize=5, totalSize=9), _value([9, 5, 2])
    chunk = {"method": "HeapProfiler.addHeapSnapshotChunk", "params": {"chunk": '{"a":[]}'}}
    snapshot = [_reply(), chunk, _reply(), _reply()]
    lines = [
        _value({"pid": 7, "script": "/app.js", "version": "v20"}),
        {"method": "NodeWorker.attachedToWorker", "params": worker},
        _reply(),
        *(usage, _value(99), _reply(), _from_worker(usage), _from_worker(_value(99))),
        *(_value(50), parts, _reply(), _from_worker(parts)),
        *snapshot,
        _reply(),
        *map(_from_worker, snapshot),
    ]
    return [b"\n".join(map(compact, lines))]


@target(_visits)
def node_agent(data, _):
    """Each line is a message. A visit asks for figures, for the parts, and for snapshots."""

    async def converse(link):
        runtime = SimpleNamespace(measured=lambda figures: figures, meter=Meter())
        session = await JavaScriptSession.open(runtime, link)
        json.dumps((await session.heap()).to_json(), allow_nan=False)
        await session.parts.survey_from_inside()
        pieces = [piece async for piece in session._all_snapshots(facts=None)]
        return b'"whole"' in b"".join(pieces)

    return _talking_to_agent(data, converse)


def _node_reports(_):
    places = Place(ADDS.file, ADDS.line, "keep", column=2), Place("file:///app/a%20b.js", 1, "")
    stack = [place.to_json() for place in places]
    change = {"adds": 4, "removes": 1, "stack": stack}
    grown = {"gain": 3, "may_have_lost": False, "is_full": False, "seconds": 2, "changes": [change]}
    other = grown | {"changes": [change | {"stack": stack[1:]}]}
    samples = [{"sizes": [32, 32, 8], "stack": stack}]
    reports = ({"seconds": 2, "holders": [own], "samples": samples} for own in ([grown, other], []))
    return list(map(compact, reports))


@target(_node_reports)
def node_watch(data, _):
    """What the watcher in a Node reports at its end."""
    begun = compact(_value(True))
    report = compact(_value("REPORT")).replace(b'"REPORT"', data)

    async def converse(link):
        [seen] = await watch_node(link, [NODE_PROBE], Watch(seconds=1), is_tracking=False)
        _check_sightings([seen])
        return bool(seen.lines)

    return _talking_to_agent(b"\n".join([begun, begun, report]), converse)


def _python_messages(_):
    line = chunks.SeenLine("adds", 4, (chunks.SeenFrame("a.py", 3, "f"),) * 2)
    ended = chunks.WatchEnded((chunks.SeenHolder((line,), True, 2000, ("note",)),))
    messages = ended, python_watch.begin_request([PYTHON_PROBE], seconds=2)
    return [each.encode()[chunks.CHUNK_HEADER_SIZE :] for each in messages]


@target(_python_messages)
def python_watch_chunks(data, _):
    """As the agent's report, which the daemon reads; and as a request, which the agent reads."""
    with suppress(ProtocolError):
        _check_sightings(python_watch.sightings_in(chunks.FROM_VM.decode("DSWE", data)))
    with suppress(struct.error):
        fields = agent_wire.Fields(data)
        fields.u4()
        assert len(fields.counted(lambda: agent_requests._holder_in(fields))) <= len(data)


@target(lambda _: [compact([each.to_json()]) for each in (NODE_PROBE, PYTHON_PROBE, JVM_PROBE)])
def probes(data, _):
    """A client's request for a watch. What is accepted can be passed on to its runtime."""

    async def pieces():
        yield data

    try:
        found = trio.run(probes_in, pieces())
        python_watch.begin_request([p for p in found if isinstance(p, PythonProbe)], 1).encode()
    except DdmsError:
        return False
    json.dumps(serial.to_json(found), allow_nan=False)
    return True


def _recordings(_):
    return [flight_recordings.recording(), flight_recordings.recording_of_a_survivor()]


@target(_recordings)
def flight_recording(data, _):
    with suppress(ProtocolError):
        samples = jfr_samples.samples_in(data)
        assert all(frame.line >= 0 for sample in samples for frame in sample.stack)
        lines = sampled_lines(JVM_PROBE, samples)
        _check_sightings([Sightings(lines, seconds=1)])
        return bool(lines)
    return False
