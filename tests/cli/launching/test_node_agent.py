"""The agent that `ddms run` starts in a Node, and the heaps of worker threads."""

import errno
import json
import os
import signal
import socket
import sys
from pathlib import Path

import pytest

from ddms_server import heap
from ddms_server.local import node_agent
from ddms_server.local.process import LocalProcess
from tests.support import devtools, needs
from tests.support.child import NOBODY, NODE_CONSOLE, listening_ports
from tests.support.daemon import DDMS, until

HOLDS_JOBS = """
const flat = (text) => Buffer.from(text).toString();
class Job {
  weights = new Array(1250).fill(0.5); // 10 kB of the heap, and next to none of a snapshot
  constructor(n) { this.text = flat(`secret-job-${n}]`); }
}
globalThis.JOBS = Array.from({ length: 3000 }, (_, n) => new Job(n));
require("worker_threads").parentPort.on("message", eval).postMessage("up");
"""
WITH_WORKER = f"""
globalThis.worker = new (require("worker_threads").Worker)({json.dumps(HOLDS_JOBS)}, {{
  eval: true, resourceLimits: {{ maxOldGenerationSizeMb: 100 }},
}});
worker.on("message", () => ((globalThis.isUp = true), worker.unref()));
"""
CHURNS = """
const { Worker } = require("worker_threads");
(function again() { new Worker("", { eval: true }).on("exit", again).unref(); })();
"""


@pytest.fixture
def node(child, tmp_path):
    def start(text="", *options, before=(DDMS, "run")):
        (tmp_path / "shop.js").write_text(text + NODE_CONSOLE)
        command = *before, needs.program("node"), "--inspect-port=0", *options, "shop.js"
        app = child(*command, cwd=tmp_path).wait_until_running()
        app.target = f"pid:{app.ask('process.pid')}"
        until(lambda: text != WITH_WORKER or app.ask("globalThis.isUp") == "true")
        return app

    return start


def count(path, name):
    with heap.Heap(path) as opened:
        return len(opened.objects(name))


def test_it_needs_no_signal_no_port_and_no_daemon(node, ddms):
    app = node("process.on('SIGUSR1', () => process.exit(9)).on('worker', () => process.exit(8));")
    assert count(ddms.json("dump", app.target)["path"], "Planted") == 1000
    assert listening_ports(int(app.ask("process.pid"))) == []
    assert app.finish() == ("", "")


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("process.exit(7)", 7),
        ("process.kill(process.pid, 'SIGTERM')", -signal.SIGTERM),
        ("no_such_name", 1),
    ],
)
def test_no_ending_speaks_of_a_debugger(node, daemon, ending, status):
    app = node()
    daemon.client.heap(daemon.client.wait_for("shop.js"))
    app.tell(ending)
    assert "debugger" not in app.finish(status)[1].lower()


@pytest.mark.parametrize(
    "ending",
    [
        "process.stdin.destroy()",
        "process.removeAllListeners(), process.stdin.destroy()",
        "process.exit()",
        "worker.terminate().then(() => process.exit())",
    ],
)
def test_a_worker_that_was_looked_at_holds_up_no_ending(node, daemon, ending):
    app = node(WITH_WORKER)
    daemon.client.heap(daemon.client.wait_for("shop.js"))
    app.tell(f"void ({ending})")
    assert app.process.wait(30) == 0 and app.process.stderr.read() == ""


def test_dumps_do_not_end_the_tracking_of_allocations(node, ddms):
    app = node("", "--track-heap-objects")
    for _ in range(2):
        path = ddms.json("dump", app.target)["path"]
        with heap.Heap(path) as opened:
            assert json.loads(Path(path).read_bytes())["snapshot"]["trace_function_count"] > 100
            assert len(opened.objects("Planted")) == 1000


def test_no_other_user_can_reach_it_and_it_leaves_no_file(node, daemon):
    if os.geteuid():
        needs.missing("changing user needs root")
    app = node("process.umask(0);")
    with LocalProcess(daemon.client.wait_for("shop.js").pid) as process:
        descriptor = until(lambda: node_agent.socket_of(process))
        file = Path(process.descriptors()[descriptor].removesuffix(" (deleted)"))
    until(lambda: not file.parent.exists())
    with socket.socket(socket.AF_UNIX) as theirs, socket.socket(socket.AF_UNIX) as ours:
        os.seteuid(NOBODY)
        try:
            assert theirs.connect_ex(f"/proc/{process.pid}/fd/{descriptor}") == errno.EACCES
        finally:
            os.seteuid(0)
        assert ours.connect_ex(f"/proc/{process.pid}/fd/{descriptor}") == 0
    app.finish()


def test_a_rule_fires_before_a_small_old_space_runs_out(node, configured):
    daemon = configured('dump_above = "75%"')
    app = node("", "--max-old-space-size=64")
    assert daemon.client.heap(daemon.client.wait_for("shop.js")).max_bytes == 64 << 20
    app.ask("for (let n = 0; n < 47; n++) KEPT.push(new Array(2 ** 17).fill(0.5))")
    assert daemon.ended_dumps()[0].state == "complete"
    app.finish()


@pytest.mark.parametrize("way_in", ["run", "pid", "inspect"])
def test_a_worker_threads_heap_is_in_figures_findings_and_budgets(node, ddms, way_in):
    options = ["--inspect=127.0.0.1:0"] * (way_in == "inspect")
    app = node(WITH_WORKER, *options, before=(DDMS, "run") * (way_in == "run"))
    target = f"inspect:127.0.0.1:{listening_ports(app.pid)[0]}" if options else app.target
    figures = ddms.json("heap", target)
    assert 30e6 < figures["allocated_bytes"] < 60e6
    assert 0.3 < figures["allocated_bytes"] / figures["max_bytes"] < 0.5  # the worker's own share
    said = ddms("analyze", target, "--max-bytes", "20MB", status=3).stdout
    assert (
        "globalThis.JOBS holds" in said and f"in worker thread {app.ask('worker.threadId')}" in said
    )
    [dump] = ddms.json("dumps")
    assert (count(dump["path"], "Job"), count(dump["path"], "Planted")) == (3000, 1000)
    assert len(json.loads(Path(dump["path"]).read_bytes())["ddms_workers"]) == 2  # with `version`
    app.finish()


def test_a_worker_threads_heap_at_exit_and_in_exports(node, ddms, tmp_path):
    node(WITH_WORKER, before=(DDMS, "run", "--dump-at-exit")).finish()
    [dump] = ddms.json("dumps")
    ddms("export", dump["id"], "--redact", "-o", redacted := tmp_path / "redacted.heapsnapshot")
    assert count(dump["path"], "Job") == count(redacted, "Job") == 3000
    assert b"secret-job-" in Path(dump["path"]).read_bytes()
    assert b"secret-job-" not in redacted.read_bytes()


def test_devtools_still_opens_a_dump_with_workers_and_an_export_has_them_all(node, ddms, tmp_path):
    path = ddms.json("dump", node(WITH_WORKER).target)["path"]
    ddms("export", path, "-o", joined := tmp_path / "joined.heapsnapshot")
    assert devtools.summary(path)["Planted"][0] == 1000
    theirs = devtools.summary(joined)
    ours = {row.name: [row.instances, row.shallow_bytes] for row in heap.histogram(path).classes}
    assert [theirs[name][:2] for name in ("Job", "Planted")] == [ours["Job"], ours["Planted"]]


def test_a_blocked_worker_hides_no_other_heap_and_passes_no_gate(node, configured, ddms, tmp_path):
    daemon = configured('dump_above = "75%"')
    app = node(WITH_WORKER, "--max-old-space-size=100")
    os.mkfifo(pipe := tmp_path / "pipe")
    app.ask(f"worker.postMessage(`require('fs').readFileSync('{pipe}')`)")
    with pipe.open("w"):
        app.ask("for (let n = 0; n < 75; n++) KEPT.push(new Array(2 ** 17).fill(0.5))")
        [dump] = until(lambda: [d for d in daemon.client.dumps() if d.state != "receiving"], 60)
    assert dump.state == "partial" and "worker thread 2 is blocked" in dump.error
    assert count(dump.path, "Planted") == 1000
    assert "a partial dump" in ddms("analyze", dump.path, "--max-bytes", "1GB", status=1).stderr
    app.finish()


def test_workers_that_come_and_go(node, daemon):
    app = node(CHURNS)
    process = daemon.client.wait_for("shop.js")
    for _ in range(3):
        daemon.client.gc(process)
        assert count(daemon.client.dump(process).path, "Planted") == 1000
    assert app.finish() == ("", "")


def test_a_node_that_it_starts_under_the_permission_model(node, child, tmp_path):
    options = child(needs.program("node"), "--help").finish()[0]
    flag = "--permission" if " --permission " in options else "--experimental-permission"
    if f" {flag} " not in options:
        pytest.skip("this Node has no permission model")
    words = f"['{flag[:6]}' + '{flag[6:]}', '--no-warnings', '-p', '6 * 7']"
    app = node()
    for call in ("spawnSync", "spawn"):
        started = (
            f"require('child_process').{call}(process.execPath, {words}, {{stdio: [0, 1, 2]}})"
        )
        assert app.ask(f"void {started}") + app.process.stdout.readline() in (
            "42undefined\n",
            "undefined42\n",
        )
    assert app.finish() == ("", "")


@pytest.mark.parametrize("runtime", ["node", "python"])
def test_a_program_that_drops_root_leaves_its_dump_at_exit(ddms, runtime):
    if os.geteuid():
        needs.missing("changing user needs root")
    command = {
        "node": [needs.program("node"), "-e", f"process.setuid({NOBODY})"],
        "python": [sys.executable, "-c", f"import os; os.setuid({NOBODY})"],
    }
    ddms("run", "--dump-at-exit", *command[runtime])
    assert [(each["runtime"], each["state"]) for each in ddms.json("dumps")] == [
        (runtime, "complete")
    ]
