"""A dump keeps what it says of its process, wherever it goes."""

import json
import subprocess
from dataclasses import replace

import pytest

from ddms_server import heap
from ddms_server.model.process_facts import ProcessFacts
from protocol.endings import hidden_flaw
from protocol.hprof import Framing
from tests.heap.small_snapshots import Builder
from tests.heap.test_export import HPROF_CONV
from tests.support import devtools, needs
from tests.support.art import Art
from tests.support.jvm import visualvm
from tests.support.process_facts import MIB, account, facts, facts_of, with_facts

FACTS = facts(account=account(heap=5, malloc=(9, 2)), uncollected=account(**{'odd ]}"': 20}))


@pytest.fixture
def hprof(tmp_path):
    art = Art()
    art.root(art.bytes(b"secret"))
    return with_facts(art.save(tmp_path / "in.hprof"), FACTS)


@pytest.fixture
def snapshot(tmp_path):
    built = Builder()
    built.add("object", "Cart", 40, built.root)
    return with_facts(built.write(tmp_path / "in.heapsnapshot"), FACTS)


@pytest.mark.parametrize("kind", ["hprof", "snapshot"])
def test_the_dump_is_still_whole(request, kind):
    path, framing = request.getfixturevalue(kind), Framing()
    framing.feed(data := path.read_bytes())
    assert (framing.flaw, hidden_flaw([data])) == (None, None)
    histogram = heap.histogram(path)
    assert (histogram.partial, histogram.notes) == (False, [])
    assert facts_of(path) == FACTS
    assert (histogram.process_bytes, histogram.account) == (14 * MIB, FACTS.account)


@pytest.mark.parametrize("redact", [False, True])
@pytest.mark.parametrize(
    ("kind", "format"),
    [("hprof", "hprof"), ("hprof", "heapsnapshot"), ("snapshot", "heapsnapshot")],
)
def test_an_export_keeps_them_once(request, tmp_path, kind, format, redact):
    heap.export(request.getfixturevalue(kind), tmp_path / "out", format=format, redact=redact)
    is_converted = (kind, format) == ("hprof", "heapsnapshot")
    assert facts_of(tmp_path / "out") == replace(FACTS, runtime="android" if is_converted else None)
    assert (tmp_path / "out").read_bytes().count(b"uncollected") == 1
    assert not heap.histogram(tmp_path / "out").partial


def test_other_tools_open_the_file(tmp_path):
    (dump := tmp_path / "in").write_bytes(needs.real_dump("jdk17-aarch64.hprof.xz"))
    rows = visualvm(with_facts(dump, FACTS))
    assert rows["class", "java.lang.String"].startswith("7988 ")
    heap.export(dump, tmp_path / "out.heapsnapshot")
    assert devtools.summary(tmp_path / "out.heapsnapshot")["java.lang.String"][0] == 7988


def test_hprof_conv_keeps_them(hprof, tmp_path):
    if not HPROF_CONV.exists():
        needs.missing("Debian's hprof-conv is not installed")
    subprocess.run([HPROF_CONV, hprof, tmp_path / "out"], check=True)
    assert facts_of(tmp_path / "out") == FACTS


def test_a_text_in_the_heap_is_not_taken_for_them(hprof, snapshot, tmp_path):
    art, built = Art(), Builder()
    art.root(art.bytes(hprof.read_bytes()))
    built.add("string", snapshot.read_text(), 40, built.root)
    assert facts_of(art.save(tmp_path / "a")) is None
    assert facts_of(built.write(tmp_path / "b")) is None


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"taken": None},
        {"taken": "2030-01-01T00:00"},
        {"account": {"process_bytes": 1, "parts": [None]}},
        {"account": {"process_bytes": 1, "parts": [{"name": "heap", "bytes": "much"}]}},
        {"account": {"process_bytes": 1, "parts": [{"name": "code", "bytes": 2**61}] * 4}},
    ],
)
def test_facts_that_cannot_be_read_are_left_out(change):
    assert ProcessFacts.from_text(json.dumps(json.loads(FACTS.to_text()) | change)) is None
