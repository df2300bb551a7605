"""heapprofd's bytes: a ring that Perfetto's client wrote, and clients simulated by hand."""

import json
import lzma
import mmap
import os
import socket
import struct
import subprocess
from contextlib import ExitStack

import pytest

from protocol import heapprofd
from protocol.heapprofd import HeapName, Malloc, RingReader, decode_record
from tests.support import needs
from tests.support.daemon import DDMS, environment, until

PAGE = mmap.PAGESIZE


@pytest.fixture
def perfettos_ring():
    return bytearray(lzma.decompress(needs.corpus("heapprofd/client-ring.bin.xz").read_bytes()))


def malloc(sequence, address, size, heap=1):
    return struct.pack("<7Q272sIB3x", 1, sequence, size, size, address, 0, 0, b"", heap, 4)


def free(sequence, address, heap=1):
    return struct.pack("<3QI4x", 0, sequence, address, heap)


def test_sizes_and_the_configurations_bytes():
    layouts = ("MALLOC_RECORD", "FREE_RECORD", "HEAP_NAME_RECORD", "CLIENT_CONFIGURATION")
    assert [getattr(heapprofd, name).sizeof() for name in layouts] == [328, 24, 80, 4656]
    built = heapprofd.encode_configuration(
        7, {"a": 9}, block_seconds=1, adapt_below=3, adapt_up_to=4
    )
    heaps = struct.pack("<64sQ", b"a", 9)
    assert built == struct.pack("<5Q4608s4?4x", 7, 10**6, 1, 3, 4, heaps, True, False, False, True)
    assert tuple(decode_record(free(5, 6, 7))) == (5, 6, 7)
    assert heapprofd.FREE_RECORD.parse(free(5, 6, 7)[8:]).heap == 7


def test_a_ring_that_perfetto_wrote(perfettos_ring):
    messages = list(RingReader(memoryview(perfettos_ring), 4096).messages())
    name, *mallocs = map(decode_record, messages)
    assert name == HeapName(1, 1, "libc.malloc") and {type(each) for each in mallocs} == {Malloc}
    assert [each.sequence for each in mallocs] == list(range(1, 302))
    assert sum(each.sample_size for each in mallocs) == 1_032_428
    assert all(m.registers[56:64] == m.stack_pointer.to_bytes(8, "little") for m in mallocs)
    declared = heapprofd.MALLOC_RECORD.parse(messages[1][8:])
    assert [declared[name] for name in Malloc._fields[:-1]] == list(mallocs[0][:-1])
    metadata = heapprofd.RING_METADATA.parse(perfettos_ring)
    assert metadata.read_pos == metadata.write_pos == 754_584


class Client:
    """Writes as Perfetto's does, with stale bytes in the second half of each header."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        until(lambda: not self.socket.connect_ex(str(path)))
        with ExitStack() as held:
            fds = [os.open(f"/proc/self/{name}", os.O_RDONLY) for name in ("maps", "mem")]
            socket.send_fds(self.socket, [b"x"], fds)
            self.config, [ring], _, _ = socket.recv_fds(self.socket, 9999, 1)
            for fd in (*fds, ring):
                held.callback(os.close, fd)
            with pytest.raises(PermissionError):
                os.ftruncate(ring, 0)
            self.memory = mmap.mmap(ring, 0)
        self.size, self.position = len(self.memory) - PAGE, 0

    def send(self, message, length=None):
        record = struct.pack("<II", len(message) if length is None else length, 99) + message
        record += bytes(-len(record) % 8)
        until(lambda: self.position + len(record) - self.word(8) <= self.size)
        at = PAGE + self.position % self.size
        fits = min(len(record), len(self.memory) - at)
        self.memory[at : at + fits] = record[:fits]
        self.memory[PAGE : PAGE + len(record) - fits] = record[fits:]
        self.position += len(record)
        self.set_word(16, self.position)

    def word(self, at):
        return int.from_bytes(self.memory[at : at + 8], "little")

    def set_word(self, at, value):
        self.memory[at : at + 8] = value.to_bytes(8, "little")


@pytest.fixture
def client(tmp_path, data_dir, cleanup):
    command = [
        DDMS,
        "native",
        "--socket",
        tmp_path / "s",
        "--interval",
        "1",
        "--json",
        "-o",
        tmp_path / "p",
    ]
    native = subprocess.Popen(command, env=environment(data_dir), stdout=subprocess.PIPE)
    cleanup.enter_context(native)
    cleanup.callback(native.kill)
    client = Client(tmp_path / "s")
    cleanup.enter_context(client.socket)

    def result():
        client.socket.close()
        said = native.communicate(timeout=60)[0]
        assert native.returncode == 0 and not (tmp_path / "s").exists()
        return json.loads(said)

    client.result = result
    return client


def test_perfettos_records_round_the_ring_twice(client, perfettos_ring):
    assert len(client.config) == 4656
    messages = list(RingReader(memoryview(perfettos_ring), 4096).messages())
    for heap in range(1, 25):
        for message in messages[1:]:
            client.send(message[:328] + struct.pack("<I", heap) + message[332:])
    found = client.result()
    assert client.position > 2 * client.size
    assert (found["live_bytes"], found["losses"]) == (24 * 1_032_428, [])


def test_records_apply_in_sequence_for_each_heap(client):
    client.send(malloc(3, 0x10, 30))
    client.send(free(2, 0x10))
    client.send(malloc(1, 0x10, 700, heap=2))
    client.send(malloc(1, 0x10, 1))
    client.send(free(4, 0x99))
    client.send(malloc(5, 0x20, 9))
    client.send(malloc(6, 0x20, 4000))
    found = client.result()
    assert (found["live_bytes"], found["live_allocations"], found["losses"]) == (4730, 3, [])


@pytest.mark.parametrize(
    ("harm", "loss"),
    [
        (lambda c: c.send(free(5, 0x99)), "3 records were lost"),
        (lambda c: c.send(b"\x07" * 40), "1 records were lost or malformed"),
        (lambda c: c.send(malloc(2, 1, 1)[:99]), "malformed"),
        (lambda c: c.send(free(2, 0x10), length=0), "middle of a record"),
        (lambda c: c.send(free(2, 0x10), length=2**32 - 1), "ring is corrupt"),
        (lambda c: c.set_word(16, 2**63), "ring is corrupt"),
        (lambda c: c.set_word(16, 0), "ring is corrupt"),
        (lambda c: c.set_word(40, 1), "stayed full"),
    ],
)
def test_a_profile_that_lost_records_says_so(client, harm, loss, tmp_path, ddms):
    client.send(malloc(1, 0x10, 5))
    until(lambda: client.word(8))
    harm(client)
    found = client.result()
    assert found["live_bytes"] == 5 and loss in found["losses"][0]
    if loss == "stayed full":
        assert ddms.json("histogram", tmp_path / "p")["partial"]


def test_a_profile_that_go_wrote(tmp_path, ddms, pprof):
    source = """package main
    import ("os"; "runtime"; "runtime/pprof")
    var kept [][]byte
    func hoard() { for n := 0; n < 64; n++ { kept = append(kept, make([]byte, 1<<20)) } }
    func main() { hoard(); runtime.GC(); pprof.WriteHeapProfile(os.Stdout) }"""
    (tmp_path / "a.go").write_text(source)
    env = os.environ | {"GOCACHE": str(tmp_path / "cache"), "GOPROXY": "off", "HOME": str(tmp_path)}
    written = subprocess.check_output([needs.program("go"), "run", tmp_path / "a.go"], env=env)
    (tmp_path / "go.pprof").write_bytes(written)
    [top, *_] = ddms.json("histogram", tmp_path / "go.pprof")["classes"]
    theirs = {
        name.removesuffix(" (inline)"): row for name, row in pprof(tmp_path / "go.pprof").items()
    }
    assert (top["name"], top["shallow_bytes"]) == ("main.hoard", theirs["main.hoard"][0])
