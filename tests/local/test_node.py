"""Node by its pid, and whatever has a DevTools endpoint."""

import json
import os
import resource
import socket
import time
from pathlib import Path

import psutil
import pytest

from ddms_server import DdmsError, InvalidRequest, NotFound, NotSupported, heap
from ddms_server.runtimes.javascript import heaps
from tests.support import needs
from tests.support.child import NODE_CONSOLE, in_container, listening_ports
from tests.support.daemon import DDMS, until

CLUSTER = """
globalThis.cluster = require("cluster");
if (cluster.isWorker) {
  setInterval(Date, 999);
  return process.on("disconnect", process.exit).send("up");
}
globalThis.online = 0;
cluster.setupPrimary({ inspectPort: 0 });
for (const _ of [1, 2]) cluster.fork().on("message", () => online++);
"""


@pytest.fixture
def node(child, tmp_path):
    def start(*options, before=(), text=""):
        (script := tmp_path / "app" / "shop.js").parent.mkdir(exist_ok=True)
        script.write_text(text + NODE_CONSOLE)
        command = needs.program("node"), *(options or ["--inspect-port=0"]), script
        return child(*before, *command).wait_until_running()

    return start


def planted(path):
    json.loads(Path(path).read_bytes())
    with heap.Heap(path) as opened:
        return len(opened.objects("Planted"))


def test_with_no_daemon_and_the_inspector_closed_again(node, ddms):
    app = node()
    figures = ddms.json("heap", app.pid)
    assert figures["max_bytes"] == int(app.ask("require('v8').getHeapStatistics().heap_size_limit"))
    ddms("gc", app.target)
    dump = ddms.json("dump", app.target)
    assert (dump["process"], dump["runtime"], dump["format"]) == ("shop.js", "node", "heapsnapshot")
    assert planted(dump["path"]) == 1000
    assert listening_ports(app.pid) == []
    assert app.finish()[1].count("Debugger listening") == 1


def test_ids_that_began_afresh_tell_neither_order_nor_what_is_new(node, daemon):
    app = node()
    app.ask("(globalThis.many = Array.from({length: 50000}, (_, i) => ({i}))).length")
    full = daemon.client.dump(app.target)
    app.ask("many.length = 0")
    result = heap.diff(full.path, daemon.client.dump(app.target).path)
    assert result.bytes_delta < -1e6 and (result.true_order, result.warnings) == (None, [])
    assert {row.new_instances for row in result.classes} == {None}


def test_an_inspector_that_was_open_stays_open(node, daemon):
    app = node("--inspect=127.0.0.1:0")
    [port] = listening_ports(app.pid)
    for target in (app.target, f"inspect:127.0.0.1:{port}"):
        dump = daemon.client.dump(target)
        assert (dump.process, dump.pid, planted(dump.path)) == ("shop.js", app.pid, 1000)
        until(lambda: not daemon.client.processes())
        assert listening_ports(app.pid) == [port]
    app.finish()


def test_attaching_keeps_no_port_open_and_no_exit_waiting(node, daemon):
    app = node()
    daemon.client.attach(app.target)
    assert listening_ports(app.pid) == []
    app.tell("process.exit(7)")
    assert "Waiting for the debugger" not in app.finish(status=7)[1]
    until(lambda: not daemon.client.processes())


def test_an_inspector_that_the_program_opened_is_found_and_its_server_is_not_asked(node, daemon):
    server = "require('http').createServer(() => process.exit(9)).listen(0, '127.0.0.1').unref();"
    app = node(text=server + "require('inspector').open(0);")
    before = until(lambda: len(ports := listening_ports(app.pid)) == 2 and ports)
    assert daemon.client.heap(app.target).allocated_bytes
    assert listening_ports(app.pid) == before
    app.finish()


def test_a_busy_node_is_dumped_and_its_inspector_stays_closed(node, daemon, tmp_path):
    app = node()
    app.ask("(globalThis.many = Array.from({length: 1e6}, (_, i) => ({i}))).length")
    waits = f"while (!require('fs').existsSync('{tmp_path}/rest'));"
    app.ask(f"many = 0; console.log('busy'); {waits} 'idle'")
    daemon.client.gc(app.target)
    assert daemon.client.heap(app.target).allocated_bytes < 25 << 20
    assert planted(daemon.client.dump(app.target).path) == 1000
    assert listening_ports(app.pid) == []
    (tmp_path / "rest").touch()
    assert app.process.stdout.readline() == "idle\n"
    assert [app.ask("require('inspector').url()") for _ in range(3)] == ["undefined"] * 3
    assert listening_ports(app.pid) == []


def test_a_blocked_nodes_inspector_is_closed_though_ddms_was_killed(node, child, tmp_path):
    app = node()
    os.mkfifo(pipe := tmp_path / "pipe")
    app.tell(f"require('fs').readFileSync('{pipe}', 'utf8')")
    with pipe.open("w") as writer:
        switches = psutil.Process(app.pid).num_ctx_switches
        before = until(
            lambda: Path(f"/proc/{app.pid}/syscall").read_text()[:2] == "0 " and switches()
        )
        command = child(DDMS, "heap", app.pid)
        until(lambda: switches() != before)  # its handler is being looked at
        command.close()
        time.sleep(0.5)  # for the request to be made while it still reads
        writer.write("not interrupted")
    assert app.process.stdout.readline() == "not interrupted\n"
    assert app.process.stderr.readline().startswith("Debugger listening")
    until(lambda: listening_ports(app.pid) == [])
    app.finish()


def test_a_clusters_workers_close_theirs_too(node, daemon):
    primary = node(text=CLUSTER)
    until(lambda: primary.ask("online") == "2")
    assert daemon.client.heap(primary.target).allocated_bytes
    for worker in psutil.Process(primary.pid).children():
        until(lambda worker=worker: listening_ports(worker.pid) == [])
    primary.tell("cluster.disconnect()")
    assert primary.finish()[1].count("Debugger attached") == 3


@pytest.mark.parametrize(
    ("options", "text", "reason"),
    [
        ([], "process.on('SIGUSR1', () => process.exit(9));", "a handler of its own"),
        (["--heapsnapshot-signal=SIGUSR1"], "", "a handler of its own"),
        ([], "process.on('SIGUSR1', Date).off('SIGUSR1', Date);", "does not catch SIGUSR1"),
        ([], CLUSTER.replace("setInterval(", "process.on('SIGUSR1', "), "its worker \\d+ would"),
        (["--inspect-port=192.0.2.1:0"], "", "other machines can reach it"),
        (["--inspect-port=192.0.2.1"], "", "other machines can reach it"),
        (["--inspect-port", "192.0.2.1:0"], "", "other machines can reach it"),
        (["--track-heap-objects"], "", "ends --track-heap-objects"),
    ],
)
def test_what_could_harm_it_is_refused(node, daemon, options, text, reason):
    app = node("--inspect-port=0", *options, text=text)
    until(lambda: app.ask("globalThis.online ?? 2") == "2")
    with pytest.raises(NotSupported, match=reason + ".*start it with `ddms run`"):
        daemon.client.heap(app.target)
    assert app.ask("globalThis.cluster?.disconnect() ?? 'alive'") == "alive"
    assert app.finish() == ("", "")


def test_a_snapshot_that_a_ulimit_would_abort_is_refused(node, daemon):
    app = node(text="globalThis.many = Array.from({length: 700000}, (_, i) => ({i, s: 'k' + i}));")
    limit = psutil.Process(app.pid).memory_info().data + (150 << 20)
    resource.prlimit(app.pid, resource.RLIMIT_DATA, (limit, limit))
    with pytest.raises(DdmsError, match="could be killed"):
        daemon.client.dump(app.target)
    app.finish()


def test_the_agent_is_not_started_where_its_thread_would_not_fit(node, daemon):
    app = node()
    limit = psutil.Process(app.pid).memory_info().data + (30 << 20)
    resource.prlimit(app.pid, resource.RLIMIT_DATA, (limit, limit))
    with pytest.raises(NotSupported, match="ulimit"):
        daemon.client.heap(app.target)
    until(lambda: listening_ports(app.pid) == [])
    app.finish()


def test_another_programs_port_is_never_dialled(node, daemon, cleanup):
    other = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    app = node(f"--inspect-port={other.getsockname()[1]}")
    with pytest.raises(DdmsError, match="which another program has"):
        daemon.client.heap(app.target)
    other.setblocking(False)
    with pytest.raises(BlockingIOError):
        other.accept()
    app.finish()


def test_a_snapshot_that_could_get_it_killed_is_refused(node, daemon):
    app = node("--inspect=127.0.0.1:0")
    target = f"inspect:127.0.0.1:{listening_ports(app.pid)[0]}"
    app.ask(f"process.availableMemory = () => {heaps.COST_OF_SMALL << 20}")
    with pytest.raises(DdmsError, match="could be killed.*--risk-oom-kill"):
        daemon.client.dump(target)
    assert daemon.client.dump(target, risk_oom_kill=True).state == "complete"


def test_in_a_container(node, daemon, tmp_path):
    (tmp_path / "app").mkdir()
    installed = Path(needs.program("node")).resolve().parents[1]
    app = node(before=in_container(tmp_path / "app", installed))
    assert planted(daemon.client.dump(app.innermost_pid()).path) == 1000
    app.finish()


def test_a_rule_dumps_it(node, configured):
    app = node()
    daemon = configured(f'[[rule]]\nprocess = "{app.target}"\nabove = "20MB"\n')
    daemon.client.wait_for("shop.js")
    app.ask("KEPT.push(new Array(4e6).fill(0.5))")
    assert daemon.ended_dumps()[0].state == "complete"


def test_chromium(child, daemon, tmp_path):
    page = tmp_path / "page.html"
    page.write_text(f"<title>Basket</title><script>{NODE_CONSOLE.split('require')[0]}</script>")
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    quiet.append("--host-resolver-rules=MAP * ~NOTFOUND")
    profile = tmp_path / "profile"
    options = [
        "--headless",
        "--no-sandbox",
        "--remote-debugging-port=0",
        f"--user-data-dir={profile}",
    ]
    child(needs.program("chromium"), *options, *quiet, page.as_uri(), stderr=None)
    announcement = profile / "DevToolsActivePort"
    port = until(lambda: announcement.exists() and announcement.read_text().split())[0]
    daemon.client.attach(f"inspect:127.0.0.1:{port}/Basket", keep_trying=True)
    assert planted(daemon.client.dump(daemon.client.wait_for("Basket")).path) == 1000
    with pytest.raises(NotFound, match=r"matches no page; open now: .*\(Basket\)"):
        daemon.client.heap(f"inspect:127.0.0.1:{port}/Checkout")


def test_a_port_that_speaks_something_else(daemon):
    with pytest.raises(DdmsError, match="does not speak the DevTools protocol"):
        daemon.client.heap(f"inspect:{daemon.api}")
    with pytest.raises(InvalidRequest, match="such as"):
        daemon.client.heap("inspect:")
