"""A gate on a run sees the programs that a launcher starts, or says that it cannot."""

import os
import sys
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import pytest

from ddms_server.agent.launching import short_lives
from ddms_server.model.run_labels import LAUNCHERS_LABEL, run_labels
from ddms_server.store.store import DumpOrigin, Store
from protocol.hprof import Framing
from tests.support import needs
from tests.support.art import Art

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

NODE_LAUNCHER = """
const { execFileSync } = require("child_process");
execFileSync(process.execPath, ["-e", ""]);
execFileSync(process.execPath, ["tests.js", process.argv[2]]);
"""
NODE_TESTS = "globalThis.kept = Buffer.alloc(process.argv[2] * 2 ** 20, 1);"
NODE_POOL = """
const worker = require("child_process").fork("worker.js", [process.argv[2]]);
const isWriting = () =>
  require("fs").readdirSync(process.env.DDMS_AGENT_RUN).some((name) => name.endsWith(".part"));
if (process.argv[2] === "idles") worker.on("message", () => worker.kill());
else {
  const timer = setInterval(() => isWriting() && worker.kill("SIGKILL"), 5);
  worker.on("exit", () => clearInterval(timer));
}
"""
NODE_WORKER = """
globalThis.kept = Buffer.alloc(60 << 20, 1);
if (process.argv[2] === "idles") process.on("message", Date).send("done");
"""
AGENTLESS = """
import subprocess, sys
for size in (0, 50 << 20):
    code = f"import time; kept = b'.' * {size}; time.sleep({bool(size)})"
    subprocess.run([sys.executable, "-I", "-c", code])
"""


def test_short_programs_take_turns(tmp_path, monkeypatch):
    monkeypatch.setattr(
        short_lives, "os", SimpleNamespace(**vars(os) | {"getpid": count().__next__})
    )
    growths = [1, *range(12, 2, -1), 13, 13]
    dumped = [each for each in growths if short_lives.takes_turn(str(tmp_path), each << 20)]
    assert dumped == [12, 11, 10, 9, 8, 7, 6, 5, 13]


def test_a_short_python_below_a_launcher_is_judged(ddms, tmp_path):
    (tmp_path / "tests.py").write_text("KEPT = b'.' * (12 << 20)")
    launcher = "import subprocess, sys; subprocess.run([sys.executable, 'tests.py'])"
    ddms("run", "--dump-at-exit", sys.executable, "-c", launcher, cwd=tmp_path)
    ddms("analyze", "latest", "--max-bytes", "12MB", status=3)


def test_two_runs_of_a_short_node_are_compared_by_program(ddms, tmp_path):
    (tmp_path / "launcher.js").write_text(NODE_LAUNCHER)
    (tmp_path / "tests.js").write_text(NODE_TESTS)
    for name, size in (("before", 4), ("after", 12)):
        command = needs.program("node"), "launcher.js", size
        ddms("run", "--name", name, "--dump-at-exit", *command, cwd=tmp_path)
    said = ddms("diff", "before", "after", "--max-growth", "5MB", status=3).stderr
    assert "after:tests.js: the heap grew 8.0 MiB" in said


@on_linux
@pytest.mark.parametrize("worker", ["exits", "idles"])
def test_a_worker_that_its_pool_kills(ddms, tmp_path, worker):
    (tmp_path / "pool.js").write_text(NODE_POOL)
    (tmp_path / "worker.js").write_text(NODE_WORKER)
    ddms("run", "--dump-at-exit", needs.program("node"), "pool.js", worker, cwd=tmp_path)
    ddms("analyze", "latest", "--max-bytes", "40MB", status=3)


@on_linux
def test_only_a_large_program_without_our_agent_is_missed(ddms):
    said = ddms("run", "--dump-at-exit", sys.executable, "-c", AGENTLESS).stderr
    assert said.count("ran without our agent") == 1
    ddms("analyze", "latest", "--max-bytes", "1GB", status=1)


@pytest.mark.parametrize(
    ("launchers", "held", "status"), [("7 1", 0, 0), ("7", 0, 1), ("1", 11 << 20, 1)]
)
def test_a_launcher_needs_no_leak_rule(ddms, data_dir, tmp_path, launchers, held, status):
    """The dumps are simulated. A rule applies only to that of pid 2."""
    launcher, tests = Art(), Art()
    launcher.define("ant.Main", statics={"ALL": launcher.bytes(bytes(held))})
    tests.define("android.app.Activity", mDestroyed="Z")
    with closing(Store(data_dir)) as store:
        for pid, art, labels in ((2, tests, {LAUNCHERS_LABEL: launchers}), (1, launcher, {})):
            origin = DumpOrigin(
                f"jvm{pid}", "exit", pid=pid, labels=run_labels("1", "ant") | labels
            )
            writer, framing = store.begin(origin, None), Framing()
            framing.feed(data := art.save(tmp_path / "dump").read_bytes())
            writer.write(data)
            store.finish(writer, framing)
    ddms("analyze", "ant", "--fail-on-leak", status=status)
