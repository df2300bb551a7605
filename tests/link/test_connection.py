import socket

import pytest
import trio
import trio.testing

from ddms_server import Disconnected, NotSupported, TimedOut
from ddms_server.link import connection as connection_module
from ddms_server.link.connection import Connection
from ddms_server.link.watchdog import Watchdog
from protocol import chunks, jdwp
from tests.support import wire

LARGE = bytes(8 << 20)  # more than the sockets' buffers hold


class Deaf:
    def on_event(self, event):
        pass


@pytest.fixture
async def pair(nursery):
    nursery.start_soon((watchdog := Watchdog()).run)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ours = socket.create_connection(listener.getsockname())
        theirs = listener.accept()[0]
    ours, theirs = (trio.SocketStream(trio.socket.from_stdlib_socket(s)) for s in (ours, theirs))
    async with ours, theirs:
        yield Connection(ours, "test", stall_timeout=30, watchdog=watchdog), theirs


@pytest.fixture
async def link(pair, nursery):
    connection, vm = pair
    await vm.send_all(wire.HANDSHAKE)
    await connection.handshake()
    assert await read(vm, 14) == wire.HANDSHAKE
    nursery.start_soon(connection.run, Deaf())
    return pair


async def read(stream, count):
    data = bytearray()
    while len(data) < count:
        data += await stream.receive_some(count - len(data))
    return bytes(data)


async def read_packet(stream):
    header = await read(stream, 11)
    return int.from_bytes(header[4:8]), await read(stream, int.from_bytes(header[:4]) - 11)


async def test_a_mute_peer_fails_the_handshake(pair, monkeypatch):
    monkeypatch.setattr(connection_module, "HANDSHAKE_TIMEOUT", 0.05)
    with pytest.raises(Disconnected, match="no JDWP handshake"):
        await pair[0].handshake()


async def test_packets_are_atomic_and_replies_find_their_requests(link):
    connection, vm = link
    replies = {}

    async def ask(letter):
        replies[letter] = (await connection.request((1, 7), letter * len(LARGE), timeout=30)).body

    async with trio.open_nursery() as nursery:
        for letter in (b"a", b"b", b"c"):
            nursery.start_soon(ask, letter)
        packets = [await read_packet(vm) for _ in range(3)]
        for packet_id, body in reversed(packets):
            assert body == body[:1] * len(LARGE)
            await vm.send_all(wire.reply(packet_id, body[:1]))
    assert replies == {b"a": b"a", b"b": b"b", b"c": b"c"}


async def test_a_cancelled_write_closes_the_connection(link):
    connection, vm = link
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: connection.request((1, 7), LARGE * 4, timeout=30))
        await read(vm, 1)
        nursery.cancel_scope.cancel()
    with pytest.raises(Disconnected, match="a write was interrupted"):
        await connection.request(jdwp.VERSION, timeout=30)


async def test_a_peer_that_never_reads_is_dropped(link, monkeypatch):
    monkeypatch.setattr(connection_module, "WRITE_TIMEOUT", 0.1)
    with pytest.raises(Disconnected, match="read nothing"):
        await link[0].request((1, 7), LARGE * 4, timeout=30)


async def test_a_late_reply_does_not_disturb_the_next_request(link, nursery):
    connection, vm = link
    with pytest.raises(TimedOut):
        await connection.request(jdwp.VERSION, timeout=0.05)

    async def answer_both():
        for body in (b"late", b"fresh"):
            await vm.send_all(wire.reply((await read_packet(vm))[0], body))

    nursery.start_soon(answer_both)
    assert (await connection.request(jdwp.VERSION, timeout=30)).body == b"fresh"


async def test_open_requests_fail_when_the_peer_goes(link, nursery):
    connection, vm = link

    async def read_and_leave():
        await read_packet(vm)
        await vm.aclose()

    nursery.start_soon(read_and_leave)
    with pytest.raises(Disconnected, match="closed the connection"):
        await connection.request(jdwp.VERSION, timeout=30)


async def test_ddm_is_refused_until_the_peer_is_known_to_speak_it(link):
    connection, vm = link
    with pytest.raises(NotSupported):
        await connection.tell(chunks.HelloRequest())
    assert not vm.socket.is_readable()


async def test_nothing_is_written_during_an_incoming_packet(link, nursery):
    connection, vm = link
    connection.speaks_ddm = True
    packet = wire.app_name("slow")
    await vm.send_all(packet[:15])
    await trio.sleep(0.05)
    nursery.start_soon(connection.tell, chunks.FeaturesRequest())
    await trio.sleep(0.05)
    assert not vm.socket.is_readable()
    await vm.send_all(packet[15:])
    assert (await read_packet(vm))[1] == b"FEAT\0\0\0\0"
