"""The data of arrays, streams and buffers counts once, under the object that holds it."""

import sys
import threading
import tracemalloc

import pytest

from ddms_server import RuntimeFailed
from ddms_server.agent.heap.buffers import Buffers
from ddms_server.agent.heap.owned import reader_for
from tests.support.art import top_level
from tests.support.heap import Heap


@pytest.mark.usefixtures("slow")
def test_what_each_kind_of_owner_retains(daemon, launch, in_process):
    program = launch("owners.py")
    program.do("import sys")
    modules = program.ask("sorted(sys.modules)")
    heap = Heap(daemon.client.dump(daemon.client.wait_for("app"), in_process=in_process).path)
    assert heap.dangling() == set()
    held, empty = (
        program.ask(f"{{kind: id(each) for kind, each in {name}.items()}}")
        for name in ("HELD", "EMPTY")
    )
    retained = heap.retained_by_each({**held, **empty})
    expected = dict.fromkeys(held, program.ask("SIZE")) | dict.fromkeys(empty, 0)
    # A StringIO allocates up to a quarter more than it has gathered.
    assert retained.pop("appended StringIO") / expected.pop("appended StringIO") == pytest.approx(
        1.12, abs=0.15
    )
    assert retained == pytest.approx(expected, abs=50_000)
    assert program.ask("CALLS") == []
    assert program.ask("sorted(sys.modules)") == modules
    program.finish()


def test_native_memory_is_scaled_down_to_fit_the_longest_dump(daemon, app):
    app.do("import ctypes; DATA = [ctypes.create_string_buffer(n << 20) for n in (20, 40)]")
    whole = daemon.client.dump("app")
    assert Heap(whole.path).statics("ddms.PythonHeap")["omitted_bytes"] == 0
    longest = whole.received_bytes - (30 << 20)
    app.do(f"agent_module('link.wire').MAX_DUMP = {longest}")
    dump = daemon.client.dump("app")
    heap = Heap(dump.path)
    *_, (sent, _, _) = top_level(dump.path.read_bytes())  # the last record is the daemon's
    assert longest - 1000 < sent <= longest
    assert heap.statics("ddms.PythonHeap")["omitted_bytes"] == pytest.approx(30 << 20, rel=0.02)
    sizes = [heap.sizes[heap.values[own]["<items>"]] for own in app.ask("list(map(id, DATA))")]
    assert sizes == pytest.approx([10 << 20, 20 << 20], rel=0.02)

    app.do("agent_module('link.wire').MAX_DUMP = 1000")
    with pytest.raises(RuntimeFailed, match="over 4 GiB"):
        daemon.client.dump("app")


@pytest.mark.parametrize("make", [threading.Lock, threading.RLock])
def test_a_lock_owns_what_it_takes_from_malloc(make):
    tracemalloc.start()
    locks = [make() for _ in range(1000)]
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    reader = reader_for(type(locks[0]), Buffers(None))
    counted = sys.getsizeof(locks[0]) + (reader.extra_bytes(locks[0]) if reader else 0)
    assert counted * len(locks) >= 0.8 * taken  # the list takes a little


def test_overlapping_buffers_count_each_byte_once():
    buffers = Buffers(file_mappings=[(1000, 2000)])
    buffers.note_owner(3000, 100)
    ranges = [(120, 10), (100, 50), (140, 30), (1500, 9), (2000, 7), (3050, 9)]
    assert buffers.sizes([buffers.at(*each) for each in ranges]) == [0, 50, 20, 0, 7, 0]
    assert buffers.at(100, 50) is buffers.at(100, 50)
