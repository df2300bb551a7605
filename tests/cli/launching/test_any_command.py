"""`ddms run` with commands other than a script."""

import os
import signal
import sys

import pytest

from tests.support import needs
from tests.support.child import NODE_CONSOLE, PYTHON_CONSOLE, listening_ports
from tests.support.daemon import DDMS, until
from tests.support.jvm import java_program

WAITS = "import sys, time; time.sleep(60)"
STARTERS = """
import os, subprocess, sys, time
python = sys.executable
subprocess.Popen([python, "inherits.py"])
subprocess.Popen([python, "copies.py"], env={**os.environ, "PYTHONPATH": "elsewhere"})
subprocess.Popen([python, "bare.py"], env={})
subprocess.Popen([python, "-I", "isolated.py"])
os.posix_spawn(python, [python, "spawned.py"], os.environ)
os.environ["PYTHONPATH"] = "changed"
os.system(f"{python} orphan.py &")
if not os.fork():
    os.execve(python, [python, "main.py", "as a reloader does"], os.environ)
time.sleep(60)
"""


def names(daemon):
    return sorted(process.name for process in daemon.client.processes())


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def run(child, tmp_path):
    return lambda *words, **how: child(DDMS, "run", *words, cwd=tmp_path, **how)


def test_every_python_descendant_however_it_is_started(run, daemon, tmp_path):
    others = ["bare.py", "copies.py", "inherits.py", "isolated.py", "orphan.py", "spawned.py"]
    for name in others:
        (tmp_path / name).write_text(WAITS)
    (tmp_path / "main.py").write_text(f"import sys\nif sys.argv[1:]:\n {WAITS}\n{STARTERS}")
    run("main.py")
    until(lambda: names(daemon) == sorted([*others, "main.py", "main.py:worker"]))
    by_pid = [each.name for each in daemon.client.processes() if each.address.startswith("pid:")]
    assert by_pid == ["isolated.py"]


def test_a_descendant_sees_the_environment_that_it_was_given(run, tmp_path):
    (tmp_path / "main.py").write_text(
        "import os, subprocess, sys\n"
        'show = \'import os, sys; print(os.environ["PYTHONPATH"], sys.path[1], '
        '[n for n in os.environ if "AGENT" in n])\'\n'
        "subprocess.run([sys.executable, '-c', show], env={**os.environ, 'PYTHONPATH': '/mine'})\n"
        "subprocess.run(['/usr/bin/env'], env={'ONLY': 'this'})\n"
    )
    assert run("main.py").finish() == ("/mine /mine []\nONLY=this\n", "")


def test_a_descendants_own_start_still_counts(run, daemon, tmp_path):
    own = f"from ddms_server import agent; agent.start(name='mine'); {WAITS}"
    (tmp_path / "main.py").write_text(
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {own!r}])"
    )
    run("main.py")
    until(lambda: names(daemon) == ["main.py", "mine"])
    with pytest.raises(AssertionError):
        until(lambda: len(names(daemon)) > 2, timeout=1.5)


def test_a_shell_script_with_every_runtime(run, daemon, ddms, tmp_path, classes):
    (tmp_path / "job.py").write_text(WAITS)
    (tmp_path / "web.js").write_text(NODE_CONSOLE + "setInterval(() => {}, 1000)")
    node, python = needs.program("node"), sys.executable
    script(
        tmp_path / "start.sh",
        f"#!/bin/sh\nfor n in 1 2 3 4 5 6 7 8; do {python} -c pass; done\n"
        f"{python} job.py & {node} web.js & {node} web.js &\n"
        f"env -i {java_program()} -cp {classes} Workload idle 1\n",
    )
    run("start.sh")
    until(lambda: names(daemon) == ["Workload", "job.py", "web.js", "web.js-2"])
    assert daemon.endings() == []
    assert listening_ports(daemon.client.wait_for("web.js").pid) == []
    dumps = ddms.json("dump", "--all", "*")
    assert sorted(each["runtime"] for each in dumps) == ["jvm", "node", "node", "python"]
    assert len(ddms.json("dump", "--all", "web.js")) == 2
    assert "no process matches" in ddms("dump", "--all", "web", status=1).stderr


def test_nodes_cluster_under_a_rule(run, configured, tmp_path):
    daemon = configured('dump_above = "1GB"')
    forks = (
        "const c = require('cluster'); if (c.isPrimary) c.fork(), c.fork(); setInterval(Date, 999)"
    )
    (tmp_path / "web.js").write_text(forks)
    run(needs.program("node"), "web.js")
    until(lambda: names(daemon) == ["web.js", "web.js-2", "web.js-3"])
    for process in daemon.client.processes():
        assert daemon.client.heap(process).allocated_bytes > 1 << 20
        assert listening_ports(process.pid) == []


@pytest.mark.parametrize("ending", ["exit 0", "exit 7", "kill -TERM $$", "kill -KILL $$"])
def test_streams_and_status_pass_through(child, run, tmp_path, ending):
    program = script(tmp_path / "it", f'#!/bin/sh\ncat; echo "$@" >&2; {ending}\n')

    def outcome(started):
        return started.process.communicate("typed"), started.process.returncode

    assert outcome(run(program, "--name", "a b")) == outcome(child(program, "--name", "a b"))


def test_signals_pass_through_and_a_kill_takes_the_command_too(run, tmp_path):
    text = "#!/bin/sh\ntrap 'echo got' USR1 TERM\necho running\nwhile :; do sleep 0.02; done\n"
    shell = run(script(tmp_path / "it", text)).wait_until_running()
    for number in (signal.SIGUSR1, signal.SIGTERM):
        shell.process.send_signal(number)
        assert shell.process.stdout.readline() == "got\n"
    shell.process.kill()
    shell.finish(status=-signal.SIGKILL)  # its pipes close only when the shell has gone too


def test_python_takes_our_place(run, daemon, tmp_path):
    (tmp_path / "app.py").write_text(PYTHON_CONSOLE)
    program = run(sys.executable, "-u", "-m", "app")
    assert daemon.client.wait_for("app").pid == program.pid


def test_what_cannot_be_run(ddms, tmp_path):
    (tmp_path / "app.jar").touch(), (tmp_path / "node").mkdir()
    script(tmp_path / "plain.sh", "true\n")
    for word, said in [
        ("no-such-command", "no command on PATH"),
        ("app.jar", "ddms run java -jar app.jar"),
        ("plain.sh", "#!/bin/sh"),
    ]:
        assert said in ddms("run", word, status=1, cwd=tmp_path).stderr


def test_a_data_folder_that_cannot_be_made_stops_only_a_gate(ddms):
    nowhere = "--data-dir", os.devnull + "/data"
    assert ddms("run", *nowhere, "sh", "-c", "echo ran").stdout == "ran\n"
    assert ddms("run", *nowhere, sys.executable, "-c", "pass").stderr == ""
    assert ddms("run", *nowhere, "--dump-at-exit", "sh", "-c", "echo ran", status=1).stdout == ""


def test_ended_runs_leave_no_heap_of_folders(ddms, data_dir):
    for _ in range(3):
        ddms("run", sys.executable, "-c", "pass")
    assert len(list((data_dir / "runs").iterdir())) <= 1


@pytest.mark.usefixtures("slow")
def test_dump_at_exit_feeds_a_gate(ddms, tmp_path):
    (tmp_path / "test_leak.py").write_text(
        "import subprocess, sys\nSEEN = []\n"
        "def test_it():\n"
        "    SEEN.extend(bytes(1000) + b'%d' % n for n in range(40_000))\n"
        "    subprocess.run([sys.executable, '-c', 'pass'])\n"
        "    assert False\n"
    )
    done = ddms("run", "--dump-at-exit", "pytest", "-q", cwd=tmp_path, status=1)
    assert "1 failed" in done.stdout
    [dump] = ddms.json("dumps")
    assert (dump["process"], dump["reason"], dump["runtime"]) == ("pytest", "at exit", "python")
    assert "test_leak.SEEN" in ddms("analyze", "latest", "--max-bytes", "20MB", status=3).stdout


def test_dump_at_exit_in_a_script_with_a_daemon(ddms, daemon, tmp_path):
    (tmp_path / "web.js").write_text(NODE_CONSOLE)
    (tmp_path / "job.py").touch()
    line = f"{needs.program('node')} web.js; {sys.executable} job.py; {DDMS} status"
    ddms("run", "--dump-at-exit", "sh", "-c", line, cwd=tmp_path, input="")
    assert [dump.process for dump in daemon.client.dumps()] == ["web.js", "job.py"]
    assert len(daemon.client.objects("web.js", "Planted")) == 1000


def test_a_gate_with_no_dump_fails(ddms):
    done = ddms(
        "run", "--dump-at-exit", sys.executable, "-c", "import posix; posix._exit(0)", status=1
    )
    assert "no dump was stored at exit" in done.stderr
