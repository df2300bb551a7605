"""Who is at the other end, by each of the three ways to ask."""

import os
import socket
import sys
from unittest.mock import Mock

import pytest

from ddms_server.agent.agent import Agent
from ddms_server.agent.link import announcement, socket_owners
from ddms_server.files.discovery import default_folder, is_announced
from ddms_server.system import users
from tests.support import needs
from tests.support.daemon import until
from tests.support.strangers import STRANGER, as_user

CALLER = 54322


@pytest.fixture(params=["netlink", "proc"])
def way(request, monkeypatch):
    if request.param == "netlink":
        monkeypatch.setattr(socket_owners, "_rows", lambda: iter([(b":0000", b"", 0, 0, 0)]))
    else:
        monkeypatch.setattr(socket_owners, "_ask_kernel", Mock(side_effect=PermissionError))


@pytest.fixture
def blind(monkeypatch):
    """A simulated system that does not say who owns a socket."""
    monkeypatch.setattr(socket_owners, "_owner", Mock(side_effect=socket_owners.CannotTell))


def listen(host, **options):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, 0), family=family, **options)
    except OSError as error:
        pytest.skip(f"this machine cannot listen on {host}: {error}")


@pytest.mark.parametrize(
    ("bound", "dialled"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("127.0.0.9", "127.0.0.9"),
        ("::1", "::1"),
        ("127.0.0.1", "::ffff:127.0.0.1"),  # as a JVM dials
    ],
)
def test_each_end_knows_the_others_user(way, cleanup, bound, dialled):
    with as_user(STRANGER):
        listener = cleanup.enter_context(listen(bound))
    with as_user(CALLER):
        caller = socket.create_connection((dialled, listener.getsockname()[1]))
    with caller:
        assert users.is_within_machine(caller)
        assert users.owner_of_listener(caller) == STRANGER  # though it has not accepted yet
        with as_user(STRANGER):
            accepted = cleanup.enter_context(listener.accept()[0])
        listener.close()
        assert users.owner_of_listener(caller) == STRANGER
        assert users.owner_of_caller(accepted) == CALLER
        caller.shutdown(socket.SHUT_WR)
        assert users.owner_of_caller(accepted) == CALLER
    assert users.owner_of_caller(accepted) is None  # what is left of it passes for root's


def test_a_listener_does_not_vouch_for_a_caller_that_cannot_be_found(way):
    if sys.platform != "linux":
        needs.missing("only Linux says who owns a socket")
    with listen("127.0.0.1") as listener:
        connection = Mock(family=socket.AF_INET, getpeername=listener.getsockname)
        connection.getsockname.return_value = ("127.0.0.1", 1)
        assert users.owner_of_caller(connection) is None
        assert users.owner_of_listener(connection) == os.geteuid()


@pytest.mark.parametrize(("peer", "is_within"), [("192.0.2.7", False), ("192.0.2.1", True)])
def test_this_machines_own_address_is_within_it(peer, is_within):
    connection = Mock(family=socket.AF_INET)
    connection.getsockname.return_value = ("192.0.2.1", 8750)
    connection.getpeername.return_value = (peer, 40000)
    assert users.is_within_machine(connection) == is_within


def test_other_systems_find_only_the_sockets_of_our_own_processes(blind):
    with listen("127.0.0.1") as listener:
        with socket.create_connection(listener.getsockname()) as caller:
            assert users.owner_of_listener(caller) == users.own_user()
            accepted = listener.accept()[0]
            assert users.owner_of_caller(accepted) == users.own_user()
        with accepted:
            assert users.owner_of_caller(accepted) is None


def test_on_other_systems_the_agent_goes_by_the_folders_lock(blind, daemon):
    agent = Agent(None, "app", daemon.data_dir, False, 1)
    connection = daemon.connect()
    agent._check_daemon(connection)
    daemon.kill()
    until(lambda: not is_announced(daemon.data_dir))  # a child that is starting has lock and port
    with listen("127.0.0.1") as other, socket.create_connection(other.getsockname()) as connection:
        with pytest.raises(ConnectionError, match="no daemon runs"):
            agent._check_daemon(connection)


def test_on_other_systems_a_given_address_must_be_the_folders_daemon(blind, daemon, monkeypatch):
    agent = Agent(to=str(daemon.listen), data_dir=daemon.data_dir)
    agent._check_daemon(daemon.connect())
    with listen("127.0.0.1") as other, socket.create_connection(other.getsockname()) as connection:
        with pytest.raises(ConnectionError, match="listens elsewhere"):
            agent._check_daemon(connection)
        monkeypatch.setenv("DDMS_DAEMON_USER", "*")
        agent._check_daemon(connection)


def test_with_no_folder_the_default_one_must_have_the_daemon(blind, monkeypatch, tmp_path):
    monkeypatch.delenv("DDMS_DATA_DIR", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert announcement.default_folder() == str(default_folder())
    with listen("127.0.0.1") as other, socket.create_connection(other.getsockname()) as connection:
        with pytest.raises(ConnectionError):
            Agent(to=f"127.0.0.1:{other.getsockname()[1]}")._check_daemon(connection)
