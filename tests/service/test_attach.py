"""Runtimes that listen."""

import json
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ddms_server import Disconnected, InvalidRequest
from ddms_server.service.connectors.kept import KeptAttachments
from tests.support import wire
from tests.support.child import PYTHON_CONSOLE
from tests.support.daemon import until


def test_attach_redials_until_detach(daemon, listening_vm):
    vm = listening_vm()
    first = daemon.client.attach(vm.target)
    assert (first.name, first.address) == ("com.example.app", vm.target)
    assert daemon.client.attach(vm.target) == first
    vm.close()
    until(lambda: not daemon.client.processes())
    vm = listening_vm(port=vm.port, pid=7)
    assert daemon.client.dump(daemon.client.wait_for(7)).state == "complete"
    daemon.client.detach(7)
    until(vm.sessions[0].has_ended)
    time.sleep(1)
    assert len(vm.sessions) == 1
    assert daemon.client.status().attached == daemon.client.processes() == []


def test_redialling_backs_off(daemon):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        target = f"jdwp:127.0.0.1:{listener.getsockname()[1]}"
        with ThreadPoolExecutor() as pool:
            pool.submit(daemon.client.attach, target, keep_trying=True)
            times = []
            for _ in range(5):
                listener.accept()[0].close()
                times.append(time.monotonic())
    assert times[4] - times[3] >= 1.5  # the pause has doubled from 0.25 s to 2 s


def test_nothing_listens(daemon, ddms, listening_vm):
    vm = listening_vm()
    vm.close()
    with pytest.raises(Disconnected, match="Connection refused"):
        daemon.client.attach(vm.target)
    assert daemon.client.status().attached == []
    assert daemon.client.attach(vm.target, keep_trying=True) is None
    assert daemon.client.status().attached == [vm.target]
    daemon.client.attach((there := listening_vm()).target)
    rows = [line.split() for line in ddms("status").stdout.splitlines() if "jdwp:" in line]
    assert rows == [["attached", there.target], ["waits", "for", vm.target]]
    daemon.client.detach(there.target)
    daemon.client.detach(vm.target)
    assert daemon.client.status().attached == []


def test_a_request_gives_the_connection_back(daemon, listening_vm):
    vm = listening_vm()
    assert daemon.client.heap(vm.target).objects == 1234
    assert daemon.client.dump(vm.target).process == "com.example.app"
    until(lambda: all(session.has_ended() for session in vm.sessions))
    assert daemon.client.processes() == []


def test_with_no_daemon(ddms, listening_vm, tmp_path):
    vm = listening_vm()
    assert ddms.json("heap", vm.target)["objects"] == 1234
    dump = ddms.json("dump", vm.target, "-o", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == wire.hprof()
    assert ddms.json("dumps") == [dump]


def test_assume_ddm_skips_the_version(daemon, listening_vm):
    vm = listening_vm()
    daemon.client.attach(vm.target, assume_ddm=True)
    assert vm.sessions[0].heard == ["HELO"]


@pytest.mark.parametrize("target", ["localhost:5005", "jdwp:host", "jdwp:host:99999"])
def test_malformed_targets(daemon, target):
    with pytest.raises(InvalidRequest, match="such as jdwp:"):
        daemon.client.attach(target)


def test_the_connection_is_kept_for_an_unasked_dump(daemon, listening_vm):
    data = wire.dump(wire.hprof())
    vm = listening_vm(void=False, on_HPIF=lambda vm, _: vm.send(wire.heap_info() + data[:100]))
    daemon.client.heap(vm.target)
    daemon.wait_for_bytes(81)
    vm.sessions[0].send(data[100:])
    assert daemon.ended_dumps()[0].state == "complete"
    until(vm.sessions[0].has_ended)


def test_attachments_and_detaching_outlast_the_daemon(serve, listening_vm):
    kept, detached, from_settings = (listening_vm(pid=pid) for pid in (7, 8, 9))
    daemon = serve("--attach", from_settings.target)
    daemon.client.attach(kept.target)
    daemon.client.attach(detached.target)
    daemon.client.detach(detached.target)
    daemon.kill()
    daemon = serve()
    assert daemon.client.wait_for(7).address == kept.target
    assert daemon.client.status().attached == [kept.target]


def test_a_pid_is_attached_again_only_if_it_is_the_same_process(serve, child, data_dir):
    daemon = serve()
    same, replaced = (child(sys.executable, "-c", PYTHON_CONSOLE) for _ in range(2))
    for python in (same, replaced):
        daemon.client.attach(python.wait_until_running().target)
    daemon.kill()
    stored = json.loads((path := data_dir / "attachments.json").read_text())
    stored["attachments"][1]["started"] -= 1  # simulates an earlier owner of the pid
    path.write_text(json.dumps(stored))

    same.process.send_signal(signal.SIGSTOP)
    until(lambda: psutil.Process(same.pid).status() == psutil.STATUS_STOPPED)
    daemon = serve()
    until(lambda: "trying again" in daemon.log)
    assert daemon.client.status().attached == [same.target]
    same.process.send_signal(signal.SIGCONT)
    assert daemon.client.dump(same.target).state == "complete"
    until(lambda: [each.pid for each in daemon.client.processes()] == [same.pid])
    until(lambda: f"{replaced.target} is no longer attached" in daemon.log)


@pytest.mark.parametrize(
    "text",
    [
        "{",
        '{"version": 2, "attachments": []}',
        '{"version": 1, "attachments": [{"target": "nonsense"}]}',
        '{"version": 1, "attachments": [7]}',
    ],
)
def test_a_file_of_attachments_that_cannot_be_used_is_set_aside(tmp_path, text):
    (tmp_path / "attachments.json").write_text(text)
    assert KeptAttachments(tmp_path).all() == {}
    assert (tmp_path / "attachments.old").read_text() == text
