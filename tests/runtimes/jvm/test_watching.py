"""Watching a real JVM: by its Flight Recorder if it is reached by pid, and by breakpoints."""

import json
import signal
import subprocess
from collections import Counter
from dataclasses import replace

import pytest
import trio

from ddms_server import DaemonUnavailable, DdmsError, Disconnected
from ddms_server.client.for_commands import CommandClient
from ddms_server.local.activity import ProcessorTime
from ddms_server.local.process import LocalProcess
from ddms_server.runtimes.jvm import recorder
from ddms_server.runtimes.jvm.breakpoints import MOST_PASSES, PASSES_WITH_STACK
from ddms_server.runtimes.jvm.recorder import KEEPS_COMPILED_CODE_FROM
from protocol import jfr_samples
from tests.support import needs
from tests.support.adb import free_port
from tests.support.child import leftovers
from tests.support.daemon import until
from tests.support.jvm import QUICK_JIT, java_release, jcmd
from tests.support.stock import line_that, probe_of, watched

# With buffers this small, hundreds of the items are sampled, so no luck is needed.
# Code from Java 8's quick compiler takes no samples.
SAMPLES_OFTEN = ("-XX:TLABSize=2k", "-XX:-ResizeTLAB", "-XX:+UseSerialGC", "-Xint")


@pytest.fixture
def stock(plain_java, tmp_path):
    def start(*flags):
        (tmp_path / "tmp").mkdir(exist_ok=True)
        tmp = f"-Djava.io.tmpdir={tmp_path / 'tmp'}"
        return plain_java(QUICK_JIT, tmp, *flags, main=("Stock", "idle"))

    return start


@pytest.fixture
def probe(classes):
    return probe_of(classes)


def debugged(stock):
    """Return a JVM that listens for a debugger, and its target."""
    address = f"127.0.0.1:{free_port()}"
    jvm = stock(f"-agentlib:jdwp=transport=dt_socket,quiet=y,suspend=n,server=y,address={address}")
    return jvm, f"jdwp:{address}"


def test_samples_name_what_is_kept_and_leave_nothing_behind(stock, daemon, probe, tmp_path):
    jvm = stock(*SAMPLES_OFTEN)
    lines = watched(daemon, jvm.target, probe, lambda: jvm.ask("3000"))
    made_at = {line.line for line in lines if line.kind == "allocates"}
    assert made_at == {line_that("makes a label")}  # and not the busier line that makes garbage
    assert "No available recordings" in jcmd(jvm.pid, "JFR.check")
    assert leftovers(jvm.pid) == list((tmp_path / "tmp").iterdir()) == []
    assert jvm.finish() == ("", "")


def test_a_recording_is_taken_out_if_we_are_killed(stock, daemon, probe, tmp_path):
    jvm = stock()
    with pytest.raises(DaemonUnavailable):
        watched(daemon, jvm.target, probe, daemon.process.kill)
    until(lambda: "No available recordings" in jcmd(jvm.pid, "JFR.check"), 60)
    until(lambda: not leftovers(jvm.pid))
    assert list((tmp_path / "tmp").iterdir()) == []
    assert jvm.ask("1") == "1"
    assert jvm.finish() == ("", "")


def test_a_users_recording_is_left_alone_and_is_read_as_the_jdk_reads_it(
    stock, daemon, probe, tmp_path
):
    jvm, settings, path = stock(*SAMPLES_OFTEN), tmp_path / "own.jfc", tmp_path / "own.jfr"
    settings.write_bytes(jfr_samples.settings(with_survivors=False))
    jcmd(jvm.pid, "JFR.start", "name=own", f"settings={settings}")
    with pytest.raises(DdmsError, match="is making a flight recording"):
        watched(daemon, jvm.target, probe, lambda: None)
    jvm.ask("200")
    jcmd(jvm.pid, "JFR.stop", "name=own", f"filename={path}")

    command = [needs.program("jfr"), f"-J{QUICK_JIT}", "print", "--json", path]
    events = json.loads(subprocess.check_output(command))["recording"]["events"]
    theirs = Counter(filter(None, (_made_in_stock(event["values"]) for event in events)))
    ours = Counter()
    for sample, count in jfr_samples.samples_in(path.read_bytes()).items():
        if sample.stack and sample.stack[0].class_name == "Stock":
            ours[sample.class_name, *sample.stack[0][1:]] += count
    assert ours == theirs
    assert ours["byte[]", "deliver", line_that("makes a label")]


def _made_in_stock(event):
    """Return the class, the method and the line of a sample that `jfr` has printed."""
    for frame in (event["stackTrace"] or {"frames": []})["frames"][:1]:
        if frame["method"]["type"]["name"] == "Stock":
            made = jfr_samples.source_name(event["objectClass"]["name"])
            return made, frame["method"]["name"], frame["lineNumber"]
    return None


def test_a_plain_leak_is_not_worth_the_jvms_compiled_code(stock, daemon, classes):
    jvm, probe = stock(), probe_of(classes, is_plain=True)
    client = CommandClient(data_dir=daemon.data_dir)
    [seen] = client.watch_holders(jvm.target, [probe], seconds=100, work=lambda: None)
    with LocalProcess(jvm.pid) as process:
        has_recorder = any(name.startswith("JFR") for name in process.thread_names())
    assert has_recorder == (java_release() >= KEEPS_COMPILED_CODE_FROM)
    assert any("was not watched" in note for note in seen.notes) != has_recorder


def test_a_busy_jvm_is_not_made_to_compile_its_code_again(monkeypatch):
    """Its processor time is simulated, since a crowded machine gives a busy one little."""
    monkeypatch.setattr(recorder, "GLANCE", 0.001)

    def glance_at(*readings):
        times = (ProcessorTime(seconds, {}) for seconds in readings)
        monkeypatch.setattr(recorder, "processor_time", lambda pid: next(times))
        trio.run(recorder._refuse_if_busy, 0)

    glance_at(0, 1, 1, 1)  # it has come to rest
    with pytest.raises(DdmsError, match="the JVM is busy"):
        glance_at(*range(6))


@pytest.mark.parametrize(
    ("flag", "reason"),
    [("-Xmx24m", "of heap left"), ("-XX:MaxMetaspaceSize=15m", "of Metaspace left")],
)
def test_the_recorder_is_not_started_near_a_limit(stock, daemon, probe, flag, reason):
    with pytest.raises(DdmsError, match=reason):
        watched(daemon, stock(flag).target, probe, lambda: None)


def test_breakpoints_count_and_a_busy_line_is_soon_let_go(stock, daemon, probe):
    jvm, target = debugged(stock)
    daemon.client.attach(target)  # so that no watch must wait for it to listen again
    passes = PASSES_WITH_STACK[3]  # the JVM waits there, so no event is still on its way
    adds, removes, stack = watched(daemon, target, probe, lambda: jvm.ask(str(passes)))
    assert (adds.line, adds.evidence, adds.count) == (line_that("adds"), "watched", passes)
    assert [caller.function for caller in stack.callers] == ["Stock.deliver", "Stock.main"]
    assert stack.callers[0].line == line_that("calls")
    assert (removes.line, removes.count) == (line_that("removes"), 0)  # though its `if` ran

    adds, *_ = watched(daemon, target, probe, lambda: jvm.ask("5000"))
    assert (adds.count, adds.is_capped) == (MOST_PASSES, True)

    call = probe.bytecodes[0]
    astray = [replace(call, offset=call.offset + 1), replace(call, checksum=0)]
    assert watched(daemon, target, replace(probe, bytecodes=astray), lambda: jvm.ask("1")) == []
    jvm.finish()


def test_a_watch_that_lost_its_jvm_gives_no_counts(stock, daemon, probe):
    jvm, target = debugged(stock)
    with pytest.raises(Disconnected):
        watched(daemon, target, probe, jvm.finish)


def test_no_thread_waits_at_a_breakpoint_if_we_are_killed(stock, daemon, probe):
    jvm, target = debugged(stock)
    with pytest.raises(DaemonUnavailable):
        watched(daemon, target, probe, daemon.process.kill)
    assert jvm.ask("30") == "30"


def test_no_thread_waits_at_a_breakpoint_while_we_are_suspended(stock, daemon, probe):
    jvm, target = debugged(stock)

    def work_while_suspended():
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            assert jvm.ask("30") == "30"
        finally:
            daemon.process.send_signal(signal.SIGCONT)

    with pytest.raises(Disconnected):
        watched(daemon, target, probe, work_while_suspended)
