"""A program that ends with no exit handlers is dumped or missed, unless it is small."""

import os
import subprocess
import sys

import pytest

from ddms_server.cli.launching import exit_agent, missing_dumps
from ddms_server.cli.launching.command_line import Launch
from ddms_server.cli.launching.sightings import Sightings
from ddms_server.files.runs import RunFolder
from ddms_server.local.liveness import is_alive
from tests.support import needs
from tests.support.jvm import java_program

LEAK = "import os, threading, time\nKEPT = b'.' * (60 << 20)\n"
SERVE = "import time; print(flush=True); time.sleep(600)"
PYTHON_JOB = """
import os, pickle, subprocess, sys, time
assert pickle.loads(pickle.dumps(os._exit)) is os._exit

def start(name):
    helper = subprocess.Popen([sys.executable, name], stdout=subprocess.PIPE, process_group=0)
    helper.stdout.readline()
    return helper

def end(helper, how):
    how(helper)
    helper.wait()
"""
LAST = """
print(flush=True)
os.close(2)
while not os.path.exists("over"):
    time.sleep(0.1)
"""
UNUSUAL_ENDS = """
import multiprocessing
forks = multiprocessing.get_context("fork")

def work(size):
    global KEPT
    KEPT = b"." * size

for size in (0, 60 << 20):
    (worker := forks.Process(target=work, args=[size])).start()
    worker.join()
with forks.Pool(1) as pool:
    pool.map(work, [60 << 20])
end(start("stopped.py"), subprocess.Popen.terminate)
end(start("group.py"), lambda helper: os.killpg(helper.pid, 15))
start("lasting.py")
"""
LASTING = """
class Lasting {
    static final byte[] KEPT = new byte[60 << 20];
    public static void main(String[] words) throws Exception {
        System.out.println();
        while (!new java.io.File("over").exists()) Thread.sleep(100);
    }
}
"""
SUDDEN_EXIT = """
import atexit, os
KEPT = [b"." * (40 << 20)]

def main():
    rows = [b"." * (20 << 20)]
    os._exit(7)

atexit.register(os.write, 1, b"late")
print(flush=True)
main()
"""
NODE_JOB = """
const { spawn } = require("child_process");
for (const [name, signal] of [["stopped.js"], ["killed.js", "SIGKILL"]]) {
  const helper = spawn(process.execPath, [name]);
  helper.stdout.once("data", () => helper.kill(signal));
}
"""
NODE_SERVER = "globalThis.kept = Buffer.alloc(6e7, 1); console.log(); setTimeout(() => {}, 6e5)"


@pytest.fixture
def run(ddms, tmp_path):
    """Runs the first of some scripts, and gives the processes whose dumps are missing."""

    def run(scripts, *before, **how):
        for name, code in scripts.items():
            (tmp_path / name).write_text(code)
        ddms("run", "--dump-at-exit", *before, next(iter(scripts)), cwd=tmp_path, **how)
        return {each["process"] for each in ddms.json("dumps") if each["state"] == "partial"}

    return run


def test_a_python_is_dumped_before_os_exit_and_runs_nothing_more(run, ddms):
    job = "helper = start('leak.py'); assert (helper.wait(), helper.stdout.read()) == (7, b'')"
    assert not run({"job.py": PYTHON_JOB + job, "leak.py": SUDDEN_EXIT})
    said = ddms("analyze", "job.py", "--max-bytes", "30MB", status=3).stdout
    assert said.startswith("__main__.KEPT holds 40.0 MiB")
    assert "rows" in said


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a size is only sampled")
def test_which_inner_pythons_are_missed(run, ddms):
    job = """
end(start("small.py"), subprocess.Popen.kill)
end(start("small.py"), subprocess.Popen.terminate)
end(start("killed.py"), subprocess.Popen.kill)
start("threads.py").wait()
"""
    threads = "threading.Timer(600, print).start(); os._exit(0)"
    helpers = {"small.py": SERVE, "killed.py": LEAK + SERVE}
    missed = run({"job.py": PYTHON_JOB + job, "threads.py": LEAK + threads, **helpers})
    assert missed == {"killed.py", "threads.py"}
    assert "send it SIGTERM" in ddms("analyze", "job.py", "--max-bytes", "1GB", status=1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a size is only sampled")
@pytest.mark.usefixtures("slow")
def test_a_large_python_is_dumped_if_it_is_stopped_is_a_fork_or_outlives_the_run(
    run, ddms, tmp_path
):
    helpers = dict.fromkeys(("stopped.py", "group.py"), LEAK + SERVE)
    try:
        assert not run({"job.py": PYTHON_JOB + UNUSUAL_ENDS, "lasting.py": LEAK + LAST, **helpers})
    finally:
        (tmp_path / "over").touch()
    dumped = sorted(each["process"] for each in ddms.json("dumps"))
    assert dumped == ["group.py", "job.py", *["job.py:worker"] * 2, "lasting.py", "stopped.py"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it is only listed as missing")
def test_a_jvm_that_outlives_the_run_is_dumped(run, ddms, tmp_path):
    start = f"subprocess.Popen([{str(java_program())!r}, 'Lasting.java'], stdout=-1, stderr=-3)"
    try:
        assert not run(
            {"job.py": f"{PYTHON_JOB}{start}.stdout.readline()", "Lasting.java": LASTING}
        )
    finally:
        (tmp_path / "over").touch()
    assert "Lasting.KEPT" in ddms("analyze", "job.py", "--max-bytes", "50MB", status=3).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a size is only sampled")
def test_which_inner_nodes_are_missed(run, ddms):
    helpers = dict.fromkeys(("stopped.js", "killed.js"), NODE_SERVER)
    assert run({"job.js": NODE_JOB, **helpers}, needs.program("node")) == {"killed.js"}
    assert "stopped.js" in {each["process"] for each in ddms.json("dumps")}


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a size is only sampled")
@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_small_child_that_vanishes_fails_only_a_budget_that_it_could_have_broken(run, ddms, how):
    job = f"end(start('small.py'), subprocess.Popen.{how})"
    assert not run({"job.py": PYTHON_JOB + job, "small.py": "KEPT = b'.' * (14 << 20); " + SERVE})
    said = ddms("analyze", "job.py", "--max-bytes", "14MiB", status=1).stderr
    assert "small.py was stopped or killed with no dump" in said
    ddms("analyze", "job.py", "--max-bytes", "32MiB")


def test_a_kill_from_outside_fails_a_run_that_has_an_archive(run, bucket):
    """The archive lists no missing dump. The kill passes by our agent, as the kernel's does."""
    leak = LEAK + "import posix; time.sleep(1.5); posix.kill(os.getpid(), 9)"
    scripts = {"job.py": PYTHON_JOB + "start('leak.py').wait()", "leak.py": leak}
    assert run(scripts, env={"DDMS_ARCHIVE": bucket.url}, status=1) == {"leak.py"}


def test_a_process_that_waits_to_be_reaped_is_not_alive():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        assert is_alive(child.pid)
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert not is_alive(child.pid)
    assert not is_alive(child.pid)


def test_a_jvm_owes_a_dump_where_there_is_no_proc(tmp_path, monkeypatch):
    monkeypatch.setattr(exit_agent, "OWN_PROCESS", str(tmp_path / "self"))
    (jar := tmp_path / "agent.jar").write_bytes(exit_agent.jar())
    halting = "class Halt { public static void main(String[] w) { Runtime.getRuntime().halt(0); } }"
    (source := tmp_path / "Halt.java").write_text(halting)
    with subprocess.Popen([java_program(), f"-javaagent:{jar}={tmp_path}", source]) as jvm:
        pass

    def owing():
        launch = Launch("java", ["java"], "Halt", is_python=False)
        folder = RunFolder(tmp_path)
        return missing_dumps.expectations(folder, launch, 1, [], Sightings(folder)).owing

    assert [each.pid for each in owing()] == [jvm.pid]
    (tmp_path / f"exit.jvm.{jvm.pid}.owed").unlink()  # which Java 8 cannot leave
    assert [each.pid for each in owing()] == [None]
