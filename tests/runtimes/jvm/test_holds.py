"""A program must not wait for us for ever, whatever becomes of us or of the link."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import psutil
import pytest
import trio

from ddms_server import DumpFailed, RuntimeFailed
from ddms_server.link.connection import Connection
from ddms_server.link.watchdog import Watchdog
from ddms_server.runtimes.jvm import exits
from ddms_server.runtimes.jvm.debugger import Debugger
from protocol.jvm import ID_SIZES
from tests.support import wire
from tests.support.daemon import until

TERMINATED = 128 + 15


class Relay:
    """A tunnel to a port, which can hang with both of its connections open."""

    def __init__(self, port, cleanup):
        self.flows = threading.Event()
        self.flows.set()
        self._listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._far = cleanup.enter_context(socket.create_connection(("127.0.0.1", port)))
        self.target = f"jdwp:127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()
        cleanup.callback(self.flows.set)

    def _serve(self):
        with self._listener.accept()[0] as near:
            threading.Thread(target=self._copy, args=(near, self._far), daemon=True).start()
            self._copy(self._far, near)

    def _copy(self, source, sink):
        with suppress(OSError):
            while (piece := source.recv(1 << 16)) and self.flows.wait():
                sink.sendall(piece)


def test_a_jvm_exits_although_the_link_hangs_in_mid_copy(daemon, java, cleanup):
    jvm = java("-Xmx400m", mebibytes=200).wait_until_running()
    relay = Relay(jvm.port, cleanup)

    def hang_and_end_it(dump):
        if dump.received_bytes and relay.flows.is_set():
            relay.flows.clear()
            jvm.process.terminate()
            assert jvm.process.wait(60) == TERMINATED

    with pytest.raises(DumpFailed, match="partial"):
        daemon.client.dump(relay.target, progress=hang_and_end_it)
    assert list(jvm.tmp.iterdir()) == []


def test_a_stopped_daemon_lets_every_program_go(daemon, java):
    """One test for all the holds, since each waits out the same silence."""
    copying = java("-Xmx400m", dial=daemon.listen, mebibytes=200).wait_until_running()
    idle, stopped, outcome = daemon.vm(pid=1), threading.Event(), []

    def stream_a_large_dump(vm, _):
        stopped.wait()
        try:
            vm.send(wire.dump(wire.hprof(64, 1 << 20)))
            outcome.append("sent")
        except OSError:
            outcome.append("cut")

    frozen = daemon.vm(pid=2, on_HPDS=stream_a_large_dump)
    unasked = daemon.vm(pid=3)
    ours = psutil.Process(daemon.process.pid)
    with ThreadPoolExecutor() as pool:
        pool.submit(daemon.client.dump, frozen.pid)
        until(lambda: "HPDS" in frozen.heard)
        pool.submit(daemon.client.dump, daemon.client.wait_for(copying.pid))
        until(lambda: list(daemon.data_dir.glob("dumps/*.receiving")), 60)
        ours.suspend()
        try:
            stopped.set()
            pool.submit(stream_a_large_dump, unasked, None)
            copying.process.terminate()
            starting = java(dial=daemon.listen, suspend="y")
            assert copying.process.wait(60) == TERMINATED
            until(lambda: len(outcome) == 2, 60)
            starting.wait_until_running().finish()
        finally:
            ours.resume()
    dump = daemon.ended_dumps()[0]
    assert dump.state == "partial" and "ddms was stopped" in dump.error
    assert daemon.client.heap(idle.pid).objects == 1234
    [watchdog] = ours.children()
    daemon.kill()
    until(lambda: not watchdog.is_running() or watchdog.status() == psutil.STATUS_ZOMBIE)


def test_no_hook_is_left_behind(daemon, java, ddms):
    jvm = java(dial=daemon.listen).wait_until_running()
    process = daemon.client.wait_for(jvm.pid)
    for _ in range(5):
        daemon.client.gc(process)
    classes = ddms.json("histogram", daemon.client.dump(process).path)["classes"]
    assert [row["instances"] for row in classes if row["name"] == "DdmsExitDelay"] == [1]
    jvm.finish()


def test_a_halt_in_mid_copy_ends_the_jvm(daemon, java):
    jvm = java("-Xmx400m", dial=daemon.listen, mebibytes=200).wait_until_running()

    def halt(dump):
        if dump.received_bytes and not jvm.process.stdin.closed:
            jvm.process.stdin.write("halt\n")
            jvm.process.stdin.close()

    with suppress(DumpFailed):
        daemon.client.dump(daemon.client.wait_for(jvm.pid), progress=halt)
    assert jvm.process.wait(60) == 7


@asynccontextmanager
async def debugger_of(jvm, nursery):
    nursery.start_soon((watchdog := Watchdog()).run)
    async with await trio.open_tcp_stream("127.0.0.1", jvm.port) as stream:
        connection = Connection(stream, "test", stall_timeout=30, watchdog=watchdog)
        debugger = Debugger(connection, nursery)
        receiver = SimpleNamespace(on_event=lambda event: debugger.on_event(event.body))
        await connection.handshake()
        async with trio.open_nursery() as reading:
            reading.start_soon(connection.run, receiver)
            yield debugger
            connection.close("the test is over")


@pytest.mark.parametrize("by_signal", [False, True])
async def test_any_exit_waits_while_we_connect(java, nursery, by_signal):
    """A JVM that ends while one of our calls loads a class hangs for good."""
    jvm = java().wait_until_running()
    async with debugger_of(jvm, nursery) as debugger:
        async with exits.exit_held_back(debugger):
            jvm.process.terminate() if by_signal else jvm.process.stdin.close()
            await trio.sleep(1)
            assert jvm.process.poll() is None
        status = await trio.to_thread.run_sync(jvm.process.wait, 30)
    assert status == (TERMINATED if by_signal else 0)


async def test_an_exit_whose_hooks_already_run_is_held_or_we_are_refused(java, nursery):
    jvm = java().wait_until_running()
    print("leave", file=jvm.process.stdin, flush=True)
    assert jvm.process.stdout.readline() == "leaving\n"
    async with debugger_of(jvm, nursery) as debugger:
        try:
            async with exits.exit_held_back(debugger):
                jvm.process.stdin.close()  # which ends the hook
                await trio.sleep(1)
                assert jvm.process.poll() is None
        except RuntimeFailed as refusal:  # Java 8
            assert "the JVM is exiting" in str(refusal)
            jvm.process.stdin.close()
        assert await trio.to_thread.run_sync(jvm.process.wait, 30) == 0


async def test_a_jvm_prints_nothing_if_we_leave_with_its_answer_unread(java, nursery, capfd):
    jvm = java().wait_until_running()
    process = psutil.Process(jvm.pid)
    async with debugger_of(jvm, nursery) as debugger:
        process.suspend()
        until(lambda: process.status() == psutil.STATUS_STOPPED)
        with trio.move_on_after(0.1):
            await debugger.ask(ID_SIZES)
        process.resume()
        time.sleep(0.3)  # the answer comes while nobody reads
    while not any(each.status == psutil.CONN_LISTEN for each in process.net_connections()):
        await trio.sleep(0.01)
    jvm.finish()
    assert capfd.readouterr().err == ""
