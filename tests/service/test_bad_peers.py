"""One peer's garbage, silence or flood costs only its own connection."""

import threading
from contextlib import suppress
from ipaddress import ip_network

import pytest

from ddms_server.service.connectors.inbound import is_allowed
from tests.support import wire
from tests.support.daemon import until
from tests.support.vm import Peer


@pytest.mark.parametrize(
    ("data", "logged"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "expected the JDWP handshake"),
        (wire.HANDSHAKE + b"\xa5" * 64, "not a JDWP packet"),
        (wire.HANDSHAKE + bytes.fromhex("00000005 00000001 00 c701"), "length 5"),
        (wire.HANDSHAKE + wire.command(b"HPDS\xff\xff\xff\xff"), "claims 4294967295 bytes"),
        (wire.HANDSHAKE + wire.app_name("half a packet")[:-3], "stalled"),
    ],
)
def test_garbage_ends_that_connection_alone(serve, data, logged):
    daemon = serve("--stall-timeout", "2" if logged == "stalled" else "60")
    vm = daemon.vm()
    peer = Peer(daemon.connect())
    peer.send(data)
    peer.wait_until_closed()
    until(lambda: logged in daemon.log)
    assert daemon.client.dump(4211).path.read_bytes() == vm.dump
    assert len(daemon.client.dumps()) == 1


@pytest.mark.usefixtures("slow")
def test_a_peer_that_never_shakes_hands_is_dropped(daemon):
    Peer(daemon.connect()).wait_until_closed()
    until(lambda: "no JDWP handshake within" in daemon.log)
    assert daemon.client.processes() == []


def test_a_flood_is_slowed(daemon):
    def flood():
        with suppress(OSError):
            peer.send(wire.command(wire.chunk(b"ODD!")) * 2_000_000)

    vm, peer = daemon.vm(), daemon.peer()
    thread = threading.Thread(target=flood)
    thread.start()
    until(lambda: "floods; slowed" in daemon.log)
    assert daemon.client.dump(4211).path.read_bytes() == vm.dump
    assert daemon.log.count("\n") < 10
    peer.close()
    thread.join()


@pytest.mark.usefixtures("slow")
def test_one_too_many_gets_its_handshake_and_is_turned_away(serve):
    daemon = serve("--max-connections", 2)
    daemon.vm(pid=1)
    leaver = daemon.vm(pid=2)
    daemon.peer().wait_until_closed()
    assert "too many connections" in daemon.log
    assert daemon.client.status().counters["turned_away"] == 1
    leaver.close()
    until(lambda: len(daemon.client.processes()) == 1)
    daemon.vm(pid=3)
    assert daemon.client.heap(3).objects == daemon.client.heap(1).objects == 1234


def test_listening_beyond_loopback_needs_a_list(ddms):
    done = ddms("serve", "--listen", "0.0.0.0:0", "--api", "0", status=2)
    assert "--allow" in done.stderr


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        ("192.0.2.7", True),
        ("::ffff:192.0.2.7", True),
        ("127.0.0.1", True),
        ("198.51.100.7", False),
        ("2001:db8::1", False),
    ],
)
def test_the_list_of_networks(host, allowed):
    assert is_allowed(host, [ip_network("192.0.2.0/24")]) is allowed
