"""An OutOfMemoryError leaves a dump in the store."""

import signal
from pathlib import Path

import httpx
import psutil
import pytest

from ddms_server import heap
from tests.support.child import in_container
from tests.support.daemon import DDMS, until
from tests.support.jvm import java_installation, java_program, jcmd

QUICK_LEAK = "Leak", 200
NEVER_DUE = '[[rule]]\nname = "watchman"\nevery = "1h"\nlabels = { team = "shop" }\n'
AS_FOUND = {"-XX:-HeapDumpOnOutOfMemoryError", "-XX:HeapDumpPath="}


def dump_flags(pid):
    return [flag for flag in jcmd(pid, "VM.flags").split() if "HeapDump" in flag]


def is_turned_on(pid):
    return "-XX:+HeapDumpOnOutOfMemoryError" in dump_flags(pid)


def first_finding(path):
    with heap.Heap(path) as opened:
        return opened.analyze().suspects[0].name


def test_under_run_with_no_daemon(plain_java, ddms, data_dir):
    jvm = plain_java("-Xmx32m", main=QUICK_LEAK, before=(DDMS, "run"))
    said = jvm.finish(status=1)[1]
    [dump] = ddms.json("dumps")
    assert (dump["process"], dump["reason"]) == ("Leak", "OutOfMemoryError")
    assert f"ddms analyze {dump['id']}" in said
    assert first_finding(dump["path"]) == "Leak.KEPT"
    assert list((data_dir / "runs").iterdir()) == []


@pytest.mark.parametrize("was_listed", [True, False])
def test_the_next_daemon_shows_a_crash_that_none_saw(plain_java, serve, data_dir, was_listed):
    def crashed():
        answer = httpx.get(f"{daemon.api}/v1/ui/processes", headers=daemon.headers)
        rows = answer.json()["rows"]
        return any(row["ending"] and row["ending"]["kind"] == "crashed" for row in rows) and rows

    jvm = plain_java("-Xmx32m", main=QUICK_LEAK, before=(DDMS, "run"))
    if was_listed:
        daemon = serve()
        until(lambda: daemon.client.processes() and any(data_dir.glob("runs/*/*.listed")))
        daemon.kill()
    jvm.finish(status=1)
    daemon = serve()
    [row] = until(crashed)
    assert (row["name"], len(row["gaps"])) == ("Leak", was_listed)
    assert [dump["reason"] for dump in row["dumps"]] == ["OutOfMemoryError"]


def test_a_descendant_under_run_with_no_daemon(plain_java, ddms):
    before = DDMS, "run", "sh", "-c", '"$@"; true', "sh"
    shell = plain_java("-Xmx32m", main=QUICK_LEAK, before=before)
    pid = shell.innermost_pid()
    until(lambda: Path(f"/tmp/.java_pid{pid}").exists() and is_turned_on(pid))
    printed, said = shell.finish()
    assert "Picked up" not in said and "Full thread dump" not in printed
    assert [dump["reason"] for dump in ddms.json("dumps")] == ["OutOfMemoryError"]


@pytest.mark.parametrize("flag", ["+HeapDumpOnOutOfMemoryError", "-HeapDumpOnOutOfMemoryError"])
def test_under_run_the_users_flags_win(child, classes, daemon, tmp_path, flag):
    words = java_program(), "-Xmx32m", "-cp", classes, *QUICK_LEAK
    jvm = child(DDMS, "run", *words, env={"JAVA_TOOL_OPTIONS": f"-XX:{flag}"}, cwd=tmp_path)
    until(lambda: "will write" in daemon.log or "will leave no dump" in daemon.log)
    printed = jvm.finish(status=1)[0]
    is_on = flag.startswith("+")
    assert ("Dumping heap" in printed) == any(tmp_path.glob("java_pid*.hprof")) == is_on


@pytest.mark.parametrize("is_listed_first", [False, True])
def test_under_run_the_timeline_says_how_it_ended(plain_java, daemon, is_listed_first):
    jvm = plain_java("-Xmx32m", main=QUICK_LEAK, before=(DDMS, "run"))
    if is_listed_first:
        daemon.client.wait_for("Leak")
    jvm.finish(status=1)
    [dump] = daemon.client.dumps()
    assert (dump.state, dump.reason, dump.runtime) == ("complete", "OutOfMemoryError", "jvm")
    assert until(daemon.endings) == ["it exited with status 1, after an OutOfMemoryError"]


def test_a_dump_is_stored_while_its_jvm_lives_on(child, classes, daemon, tmp_path):
    script = tmp_path / "start.sh"
    script.write_text(f"#!/bin/sh\n{java_program()} -Xmx32m -cp {classes} Leak 200 survive\ntrue\n")
    script.chmod(0o755)
    shell = child(DDMS, "run", "--name", "shop", script).wait_until_running()
    process = daemon.client.wait_for("shop:Leak")
    shell.tell()
    [dump] = daemon.ended_dumps()
    assert (dump.state, dump.process_id) == ("complete", process.id)
    assert dump.id in shell.finish()[1]
    assert daemon.client.dumps() == [dump]


def test_what_a_killed_run_left_is_stored_by_the_next_daemon(plain_java, serve, data_dir):
    jvm = plain_java("-Xmx32m", main=(*QUICK_LEAK, "survive"), before=(DDMS, "run"))
    jvm.tell()
    assert "survived\n" in iter(jvm.process.stdout.readline, "")
    jvm.process.kill()
    jvm.process.communicate(timeout=30)  # which ends only when the JVM has gone too
    assert serve().ended_dumps()[0].state == "complete"
    until(lambda: not any((data_dir / "runs").iterdir()))


@pytest.mark.parametrize("is_contained", [False, True])
def test_under_a_rule(plain_java, configured, classes, is_contained):
    daemon = configured(NEVER_DUE)
    before = in_container(classes, java_installation()) if is_contained else ()
    jvm = plain_java("-Xmx32m", main=QUICK_LEAK, before=before)
    daemon.client.attach(f"pid:{jvm.innermost_pid() if is_contained else jvm.pid}")
    until(lambda: "will write" in daemon.log)
    written = Path(daemon.log.partition("will write ")[2].split()[0])
    jvm.finish(status=1)
    [dump] = daemon.ended_dumps()
    assert (dump.state, dump.rule, dump.labels) == ("complete", "watchman", {"team": "shop"})
    assert daemon.endings() == ["it exited, after an OutOfMemoryError"]
    until(lambda: not written.exists())


@pytest.mark.parametrize("how", ["detach", "stop", "kill, and detach from the next"])
def test_the_flags_are_restored(plain_java, configured, how):
    jvm = plain_java()
    rule = f'{NEVER_DUE}process = "{jvm.target}"'
    daemon = configured(rule)
    until(lambda: is_turned_on(jvm.pid))
    if how.startswith("kill"):
        daemon.kill()
        daemon = configured(rule)
        until(lambda: "will write" in daemon.log)
    daemon.client.stop() if how == "stop" else daemon.client.detach(jvm.target)
    assert set(dump_flags(jvm.pid)) <= AS_FOUND


def test_a_killed_daemons_flags_are_restored_with_no_other(plain_java, configured, data_dir):
    jvm = plain_java()
    daemon = configured(f'{NEVER_DUE}process = "{jvm.target}"')
    until(lambda: "will write" in daemon.log)
    daemon.kill()
    until(lambda: not any((data_dir / "oom").iterdir()))
    assert set(dump_flags(jvm.pid)) <= AS_FOUND


@pytest.mark.parametrize("stored_by", ["its heir", "the next daemon"])
def test_a_dump_that_lands_after_a_kill(plain_java, configured, classes, ddms, data_dir, stored_by):
    is_contained = stored_by == "its heir"
    before = in_container(classes, java_installation()) if is_contained else ()
    jvm = plain_java("-Xmx16m", main=QUICK_LEAK, before=before)
    daemon = configured(f"{NEVER_DUE}redact = {str(not is_contained).lower()}")
    daemon.client.attach(f"pid:{jvm.innermost_pid() if is_contained else jvm.pid}")
    until(lambda: "will write" in daemon.log)
    written = Path(daemon.log.partition("will write ")[2].split()[0])
    # Later children come and go, to dial a JVM in a container.
    watchdog = min(psutil.Process(daemon.process.pid).children(), key=psutil.Process.create_time)
    assert watchdog.cmdline()[-1].endswith("watchdog_process.py")
    watchdog.send_signal(signal.SIGSTOP if stored_by == "its heir" else signal.SIGKILL)
    daemon.kill()
    assert "Heap dump file created" in jvm.finish(status=1)[0]
    if stored_by == "its heir":
        watchdog.resume()
    else:
        configured("")
    until(lambda: not any((data_dir / "oom").iterdir()), timeout=120)
    [dump] = ddms.json("dumps")
    assert (dump["state"], dump["rule"]) == ("complete", "watchman")
    assert dump["redacted"] == (not is_contained) and not written.exists()


@pytest.mark.parametrize("is_watched", [False, True])
def test_the_users_own_dump_stays_where_it_is(plain_java, configured, tmp_path, is_watched):
    (folder := tmp_path / "crashes").mkdir()
    daemon = configured(NEVER_DUE, *["--watch", folder] * is_watched)
    flags = "-Xmx32m", "-XX:+HeapDumpOnOutOfMemoryError", f"-XX:HeapDumpPath={folder}"
    jvm = plain_java(*flags, main=QUICK_LEAK)
    daemon.client.attach(jvm.target)
    until(lambda: "will write" in daemon.log)
    jvm.finish(status=1)
    [dump] = daemon.ended_dumps()
    assert dump.path.read_bytes() == (folder / f"java_pid{jvm.pid}.hprof").read_bytes()
    assert dump.method == ("watch" if is_watched else "oom")


def test_over_jdwp_on_this_machine(java, configured):
    jvm, daemon = java("-Xmx24m").wait_until_running(), configured(NEVER_DUE)
    daemon.client.attach(jvm.target)
    until(lambda: "will write" in daemon.log)
    daemon.client.detach(jvm.target)
    assert not is_turned_on(jvm.pid)
    daemon.client.attach(jvm.target)
    until(lambda: daemon.log.count("will write") == 2)
    jvm.ask("grow")
    assert daemon.ended_dumps()[0].reason == "OutOfMemoryError"


def test_dump_at_exit(plain_java, ddms, tmp_path):
    folder = tmp_path / "a b's"
    before = DDMS, "run", "--data-dir", folder, "--dump-at-exit"
    plain_java(main=("Workload", "idle", 8), before=before).finish()
    [dump] = ddms.json("dumps", "--data-dir", folder)
    assert (dump["process"], dump["reason"]) == ("Workload", "at exit")
    assert first_finding(dump["path"]) == "Workload.KEPT"
