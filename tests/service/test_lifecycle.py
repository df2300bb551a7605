"""Starting, stopping and being killed."""

import json
import random
import signal
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from ddms_server import DumpFailed
from tests.support import wire
from tests.support.daemon import ANY_PORTS, until

DUMP = wire.hprof()


def half_a_dump(daemon):
    peer = daemon.peer()
    peer.send(wire.app_name("app") + wire.dump(DUMP)[:119])
    daemon.wait_for_bytes(100)
    return peer


@pytest.mark.new_interpreters
def test_detach_status_and_stop(ddms, data_dir, cleanup, tmp_path):
    (tmp_path / "protocol.py").write_text("raise SystemExit('the wrong protocol')")
    assert "no daemon runs" in ddms("status", status=1).stderr
    pid = ddms.json("serve", "--detach", *ANY_PORTS, cwd=tmp_path)["pid"]
    process = psutil.Process(pid)
    cleanup.callback(lambda: process.is_running() and process.kill())
    contact = json.loads((data_dir / "daemon.json").read_text())
    assert contact["pid"] == pid == ddms.json("status")["pid"]
    assert contact["listen"] in (data_dir / "daemon.log").read_text()
    assert f"(pid {pid}) already runs" in ddms("serve", "--detach", *ANY_PORTS, status=1).stderr
    assert ddms.json("stop") == {"stopped": True}
    assert not (data_dir / "daemon.json").exists()
    assert ddms.json("stop") == {"stopped": False}


@pytest.mark.new_interpreters
def test_everything_is_owner_only(daemon):
    daemon.vm()
    daemon.client.dump(4211)
    paths = [daemon.data_dir, *daemon.data_dir.rglob("*")]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_port_in_use_is_named(daemon, ddms, tmp_path):
    other = ("serve", "--data-dir", tmp_path / "other")
    assert "--listen" in ddms(*other, "--listen", daemon.listen, "--api", 0, status=1).stderr
    assert "--api" in ddms(*other, "--listen", 0, "--api", daemon.listen, status=1).stderr


@pytest.mark.new_interpreters
def test_sigterm_lets_a_dump_finish(daemon, ddms):
    peer = half_a_dump(daemon)
    daemon.process.terminate()
    until(lambda: "waiting up to" in daemon.log)
    assert "stopping" in ddms("dump", "app", status=1).stderr
    peer.send(DUMP[100:])
    assert daemon.process.wait() == 0
    assert ddms.json("dumps")[0]["state"] == "complete"


def test_sigterm_waits_for_a_first_pass_and_its_client_hears_the_end(daemon):
    def slow_dump(vm, _):
        daemon.process.terminate()
        time.sleep(0.5)
        vm.send(wire.dump(DUMP))

    daemon.vm(on_HPDS=slow_dump)
    assert daemon.client.dump(4211).path.read_bytes() == DUMP
    assert daemon.process.wait() == 0


def test_the_deadline_cuts_a_dump_and_keeps_it(serve):
    daemon = serve("--stop-timeout", "0.3")
    daemon.vm(void=False, on_HPDS=lambda vm, _: vm.send(wire.dump(DUMP)[:119]))
    with ThreadPoolExecutor() as pool:
        dumping = pool.submit(daemon.client.dump, 4211)
        daemon.wait_for_bytes(100)
        daemon.client.stop()
    with pytest.raises(DumpFailed, match="the daemon stopped") as failure:
        dumping.result()
    assert failure.value.dump.path.read_bytes() == DUMP[:100]
    assert daemon.process.wait() == 0


@pytest.mark.new_interpreters
def test_a_second_signal_stops_at_once(serve, ddms):
    daemon = serve("--stop-timeout", "1h", "--stall-timeout", "1h")
    half_a_dump(daemon)
    daemon.process.send_signal(signal.SIGINT)
    until(lambda: "waiting up to" in daemon.log)
    daemon.process.send_signal(signal.SIGINT)
    assert daemon.process.wait() == 0
    assert ddms.json("dumps")[0]["state"] == "partial"


def test_a_killed_dump_comes_back_partial_at_its_true_size(serve, ddms):
    daemon = serve()
    half_a_dump(daemon)
    daemon.kill()
    assert "no daemon runs" in ddms("ps", status=1).stderr
    [dump] = serve().client.dumps()
    assert (dump.process, dump.state, dump.announced_bytes) == ("app", "partial", len(DUMP))
    assert dump.path.read_bytes() == DUMP[:100]


@pytest.mark.usefixtures("slow")
def test_kill_9_at_random_moments(serve):
    data, chance, seen_complete = wire.hprof(500, 4096), random.Random(2), set()

    def push(peer):
        with suppress(OSError):
            while True:
                peer.send(wire.dump(data))

    def restart_and_check():
        daemon = serve()
        dumps = daemon.client.dumps()
        assert seen_complete <= {dump.id for dump in dumps if dump.state == "complete"}
        for dump in dumps:
            kept = dump.path.read_bytes() if dump.path else b""
            assert kept == (data if dump.state == "complete" else data[: dump.received_bytes])
            assert dump.state in ("complete", "partial")
            assert not dump.path or daemon.client.verify(dump).ok
            daemon.client.remove(dump)
        assert list((daemon.data_dir / "dumps").iterdir()) == []
        return daemon

    daemon = serve()
    for _ in range(7):
        pushers = [threading.Thread(target=push, args=(daemon.peer(),)) for _ in range(3)]
        for pusher in pushers:
            pusher.start()
        daemon.ended_dumps()
        time.sleep(chance.uniform(0, 0.1))
        seen_complete = {dump.id for dump in daemon.client.dumps() if dump.state == "complete"}
        daemon.kill()
        for pusher in pushers:
            pusher.join()
        assert seen_complete
        daemon = restart_and_check()
