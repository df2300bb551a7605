"""A program behaves under `ddms run` as under `python`."""

import json
import re
import shutil
import signal
import subprocess
import sys
import venv
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from ddms_server import DdmsError
from ddms_server.agent.link.announcement import agents_address
from tests.support.daemon import DDMS, environment, until
from tests.support.heap import Heap

SELF_PORTRAIT = """
import os, sys, threading
print(__name__, sys.argv, sys.orig_argv[1:], sys.path, sorted(os.environ.items()))
print(sys.stdin.read(), threading.active_count(), getattr(sys, "site_hook", None))
"""


@pytest.mark.parametrize("how", [["app.py"], ["-m", "app"]])
@pytest.mark.parametrize(
    "ending", ["", "sys.exit(7)", "1 / 0", "os.kill(os.getpid(), 15)", "raise KeyboardInterrupt"]
)
def test_the_same_as_python(data_dir, tmp_path, how, ending):
    (tmp_path / "app.py").write_text(SELF_PORTRAIT + ending)
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import sys; sys.site_hook = 'ran'")
    env = environment(data_dir, VIRTUAL_ENV="", PYTHONPATH=str(tmp_path / "site"))

    def outcome(*command):
        command = [*command, *how, "--name", "-m", "a b", "--", "--help"]
        done = subprocess.run(command, input=b"typed", capture_output=True, cwd=tmp_path, env=env)
        return done.returncode, done.stdout, done.stderr

    assert outcome(DDMS, "run") == outcome(sys.executable)


def test_signals_reach_the_program(app):
    app.do("import signal; GOT = []; signal.signal(signal.SIGUSR1, lambda *_: GOT.append(1))")
    app.process.send_signal(signal.SIGUSR1)
    until(lambda: app.ask("GOT"))
    app.do("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])")
    app.process.terminate()  # which the agent's thread must not take in its place
    assert app.ask("int(signal.sigwait([signal.SIGTERM]))") == signal.SIGTERM


@pytest.mark.parametrize("chosen_by", ["--python", "VIRTUAL_ENV"])
def test_where_nothing_of_ours_is_installed(daemon, tmp_path, cleanup, chosen_by):
    venv.create(tmp_path / "bare")
    for name in ("protocol", "ddms_server", "session", "wire", "trio"):
        (tmp_path / f"{name}.py").write_text("OWNER = 'the program'")
    (tmp_path / "app.py").write_text(
        "import protocol, sys; print(protocol.OWNER, sys.prefix); input()"
    )
    options = ["--python", tmp_path / "bare/bin/python"] * (chosen_by == "--python")
    env = environment(daemon.data_dir, VIRTUAL_ENV=str(tmp_path / "bare") * (not options))
    pipe = subprocess.PIPE
    command = [DDMS, "run", *options, "app.py"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=env, stdin=pipe, stdout=pipe, text=True
    ) as app:
        process = daemon.client.wait_for("app.py")
        assert (process.pid, process.runtime) == (app.pid, "python")
        assert daemon.client.dump(process).runtime == "python"
        assert app.communicate("\n")[0] == f"the program {tmp_path / 'bare'}\n"


@pytest.mark.parametrize(
    "main",
    [
        "import asyncio; asyncio.run(asyncio.sleep(999))",
        "import trio; trio.run(trio.sleep_forever)",
        "import threading; threading.Thread(target=lambda: [0 for _ in iter(int, 1) if 0]).start()",
    ],
    ids=["asyncio", "trio", "a busy thread"],
)
def test_start_in_any_kind_of_program(daemon, cleanup, main):
    script = f"from ddms_server import agent; agent.start(name='mine'); agent.start(); {main}"
    app = subprocess.Popen([sys.executable, "-c", script], env=environment(daemon.data_dir))
    cleanup.callback(lambda: (app.kill(), app.wait()))
    process = daemon.client.wait_for("mine")
    assert Heap(daemon.client.dump(process).path).dangling() == set()
    assert daemon.client.processes() == [process]
    assert app.poll() is None


def test_start_never_raises_and_imports_nothing_heavy():
    script = (
        "import sys; before = set(sys.modules); from ddms_server import agent; "
        "agent.start('nonsense'); print(*{m.partition('.')[0] for m in set(sys.modules) - before})"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "'nonsense' is not an address" in done.stderr
    loaded = set(done.stdout.split())
    assert loaded - sys.stdlib_module_names == {"ddms_server"}
    assert not loaded & {"re", "json", "typing", "logging", "threading", "inspect", "pathlib"}


def test_it_waits_for_a_daemon_and_follows_it_to_a_new_port(serve, launch):
    program = launch()
    for _ in range(2):
        daemon = serve()
        assert daemon.client.wait_for("app").pid == program.pid
        daemon.kill()
    program.finish()


def test_a_copy_of_a_data_folder_does_not_lead_to_the_originals_daemon(tmp_path):
    original = tmp_path / "original"
    original.mkdir()
    folder_id = f"{original.stat().st_dev}:{original.stat().st_ino}"
    announcement = {"pid": 1, "listen": "127.0.0.1:1234", "folder_id": folder_id}
    (original / "daemon.json").write_text(json.dumps(announcement))
    (tmp_path / "link").symlink_to(original)
    assert agents_address(original) == agents_address(tmp_path / "link") == "127.0.0.1:1234"
    with pytest.raises(OSError, match="another folder"):
        agents_address(shutil.copytree(original, tmp_path / "copy"))


def test_a_forked_worker_makes_its_own_connection(daemon, app):
    parent = daemon.client.wait_for("app")
    app.do("import os, time\nworker = os.fork()\nif not worker: time.sleep(60); os._exit(0)")
    worker = psutil.Process(app.ask("worker"))
    try:
        dump = daemon.client.dump(daemon.client.wait_for("app:worker"))
        assert (dump.pid, Heap(dump.path).dangling()) == (worker.pid, set())
        [connection] = worker.net_connections()
        assert str(connection.laddr.port) != parent.address.rpartition(":")[2]
        assert daemon.client.dump(parent).pid == app.pid
    finally:
        worker.kill()


def test_a_missing_interpreter(ddms):
    assert "--python takes" in ddms("run", "--python", "no-such-python", "x.py", status=1).stderr


def test_the_demo(ddms, data_dir):
    shown = ddms("demo").stdout
    sizes = [float(line.split()[2]) for line in shown.splitlines() if " visits " in line]
    assert len(sizes) > 3 and sizes == sorted(set(sizes))
    [dump] = ddms.json("dumps")
    assert dump["path"] in shown
    assert len(Heap(Path(dump["path"])).instances["__main__.Visit"]) == 4000 * (len(sizes) - 1)
    assert "Shop.recent_visits in __main__.shop holds" in shown
    assert (
        re.search(r"(added|can add) at .*demo_shop.py:\d+ in Shop.serve", shown)
        and "+8,000 entries" in shown
    )
    assert re.search(r"It leaks: [\d.]+ MiB for each run", shown)
    assert re.search(r"health-check +14,000", shown)
    assert not psutil.pid_exists(dump["pid"])


def test_a_program_that_closes_every_descriptor(daemon, app, tmp_path):
    app.do("import os; os.closerange(3, 256); LOGS = [open(f'log{n}', 'w') for n in range(9)]")
    with suppress(DdmsError):
        daemon.client.heap("app")
    assert daemon.client.heap(daemon.client.wait_for("app")).objects
    app.do("for log in LOGS: log.write('mine'); log.close()")
    assert {path.read_text() for path in tmp_path.glob("log?")} == {"mine"}


def test_the_tutorials_gate_fails_until_its_fix_is_made(ddms, tmp_path):
    leaking = Path(__file__).parents[2] / "examples" / "checkout.py"
    fixed = tmp_path / "checkout.py"
    fixed.write_text(re.sub("key = .*", "key = product", leaking.read_text()))
    for program, status in ((leaking, 3), (fixed, 0)):
        ddms("run", "--dump-at-exit", program, 20000)
        said = ddms("analyze", "checkout.py", "--max-bytes", "20MiB", status=status).stderr
        assert ("most by __main__.QUOTES" in said) == bool(status)


def test_what_a_local_held_shows_in_the_peak(ddms, tmp_path):
    (tmp_path / "job.py").write_text("def main(): rows = b'x' * (200 << 20)\nmain()")
    ddms("run", "--dump-at-exit", tmp_path / "job.py")
    passed = ddms("analyze", "job.py", "--max-bytes", "100MiB", "--max-peak", "300MiB")
    assert re.search(r"had 2[012]\d\.\d MiB at its peak", passed.stdout)
    assert "over --max-peak" in ddms("analyze", "job.py", "--max-peak", "100MiB", status=3).stderr
