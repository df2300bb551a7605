import gzip
import json
import math
import sys
import threading
from pathlib import Path

import psutil
import pytest

from ddms_server.model.text import Threshold
from ddms_server.model.values import HeapFigures
from ddms_server.service.processes.departed import DepartedTriggers, ProgramKey
from ddms_server.service.rules.triggers import Trigger
from ddms_server.service.settings import Rule
from tests.support import needs, wire
from tests.support.daemon import until

MIB = 1 << 20


def firings(samples, **rule):
    """The seconds at which a rule fires, given a sample for each second and a limit of 100."""
    trigger, fired = Trigger(Rule(name="", **rule), 0), []
    for now, allocated in enumerate(samples):
        figures = {"max_bytes": 100, "size_bytes": None, "allocated_bytes": allocated}
        if trigger.check(now, HeapFigures(time=None, objects=None, **figures)):
            trigger.fire(now)
            trigger.rest(now)
            fired.append(now)
    return fired


@pytest.mark.parametrize(
    ("samples", "more", "fired"),
    [
        ([70, 76, 74, 77, 61, 80, 99], {}, [1]),
        ([76, 59, 76], {}, [0, 2]),
        ([76, 10] * 9, {}, [0, 2, 4, 6, 8]),
        ([76, 10] * 9, {"max_dumps": 2}, [0, 2]),
        ([76, 10, 76, 76, 76, 76, 76], {"cooldown": 5}, [0, 5]),
        ([None, 75], {}, []),
    ],
)
def test_a_threshold(samples, more, fired):
    assert firings(samples, above=Threshold.parse("75%"), **more) == fired


@pytest.mark.parametrize(
    ("samples", "count"),
    [
        (range(0, 120, 2), 1),
        ([2 * n + 500 * (n % 3) for n in range(60)], 1),
        (range(200), 0),
        ([500 * (n % 7) for n in range(200)], 0),
        ([0] * 25 + [1000] * 100, 0),
    ],
    ids=["leak", "leak under garbage", "too slow", "sawtooth", "one step"],
)
def test_growth(samples, count):
    assert len(firings(samples, growth=60, over=40)) == count


def hold(vm, allocated):
    """Keep the heap there for some samples."""
    vm.allocated, asked = allocated * MIB, len(vm.asked_when)
    until(lambda: len(vm.asked_when) > asked + 5)


def test_one_dump_for_a_swing_and_another_after_a_fall(serve):
    daemon = serve("--dump-above", "75%", "--sample-every", "20ms")
    vm = daemon.vm()
    for allocated in (190, 195, 180, 200, 185, 195):
        hold(vm, allocated)
    [dump] = daemon.ended_dumps()
    assert (dump.rule, dump.state) == ("--dump-above", "complete")
    vm.close()
    vm = daemon.vm(wait=False)  # the same program, connected again
    hold(vm, 195)
    assert "HPDS" not in vm.heard
    hold(vm, 100)
    hold(vm, 195)
    assert len(daemon.ended_dumps(2)) == 2


def test_a_percentage_with_no_limit_warns_once(serve):
    daemon = serve("--dump-above", "1%", "--sample-every", "20ms")
    vm = daemon.vm(on_HPIF=lambda vm, _: vm.send(wire.heap_info(limit=0)))
    until(lambda: vm.heard.count("HPIF") > 10)
    assert daemon.log.count("no known limit; give a size") == 1 and "HPDS" not in vm.heard


def test_a_schedule_keeps_to_its_pattern_and_count(configured):
    daemon = configured('[[rule]]\nprocess = "shop*"\nevery = "50ms"\nmax_dumps = 3')
    shop, other = daemon.vm(name="shop-1", pid=1), daemon.vm(name="other", pid=2)
    daemon.ended_dumps(3)
    hold(shop, 1), hold(shop, 1)
    assert (shop.heard.count("HPDS"), other.heard.count("HPDS")) == (3, 0)


def test_only_so_many_are_frozen_at_once(serve):
    daemon = serve("--dump-above", "1MB", "--sample-every", "20ms", "--max-frozen", 2)
    go_on, frozen = threading.Event(), []

    def freeze(vm, _):
        frozen.append(vm)
        go_on.wait(60)
        vm.send(wire.dump(vm.dump))

    vms = [daemon.vm(pid=pid, on_HPDS=freeze) for pid in range(1, 6)]
    until(lambda: len(frozen) >= 2 and all(vm in frozen or len(vm.asked_when) > 9 for vm in vms))
    assert len(frozen) == 2
    go_on.set()
    assert {dump.pid for dump in daemon.ended_dumps(5)} == {1, 2, 3, 4, 5}


def test_analyse_compress_and_run_a_command(configured, ddms, tmp_path):
    told = tmp_path / "told.json"
    script = (
        "import json, os, sys; json.dump([sys.argv[2:], dict(os.environ)], open(sys.argv[1], 'w'))"
    )
    command = [sys.executable, "-c", script, str(told), "{path}", "{report}", "id={id}; ${HOME}"]
    daemon = configured(
        f'[[rule]]\nabove = "1MB"\nanalyze = true\ncompress = true\ncommand = {json.dumps(command)}'
    )
    real = needs.real_dump("jdk6-agent-small.hprof.xz")
    name = "$(touch x); {path}\0"
    daemon.vm(name=name, on_HPDS=lambda vm, _: vm.send(wire.dump(real)))
    until(lambda: "`command` is done" in daemon.log, 150)
    [dump] = daemon.client.dumps()
    (path, report, last), variables = json.loads(told.read_text())
    assert (Path(path), last) == (dump.path, f"id={dump.id}; ${{HOME}}")
    assert variables["DDMS_PROCESS"] == "$(touch x); {path}\\x00"
    assert json.loads(Path(report).read_text())["classes"]
    assert gzip.decompress(dump.path.read_bytes()) == real
    assert (dump.received_bytes, dump.compressed_bytes) == (len(real), dump.path.stat().st_size)
    assert ddms("get", dump.id, "-o", "-", text=False).stdout == real
    assert daemon.client.download(dump, tmp_path).read_bytes() == dump.path.read_bytes()
    ddms("verify")
    ddms("rm", dump.id)
    assert list(dump.path.parent.iterdir()) == []


def test_a_command_that_hangs_is_killed_with_its_children(configured, tmp_path):
    pid_file = tmp_path / "pid"
    command = json.dumps(["sh", "-c", 'sleep 100 & echo $! > "$0"; wait', str(pid_file)])
    daemon = configured(
        f'[[rule]]\nabove = "1MB"\nanalyze = true\ncommand = {command}\ncommand_timeout = 1\n'
        '[[rule]]\nabove = "2MB"\ncommand = ["no-such-program"]\n'
        '[[rule]]\nabove = "3MB"\ncommand = ["sh", "-c", "echo it broke; exit 4"]'
    )
    daemon.vm()
    expected = ("`analyze` failed", "killed after 1 s", "cannot run no-such", "status 4: it broke")
    until(lambda: all(text in daemon.log for text in expected), 150)
    child = int(pid_file.read_text())
    until(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie")


def test_retention_spares_a_dump_whose_command_failed_even_after_a_restart(configured, tmp_path):
    # Of four dumps, retention may take the second and the third. The second's command fails.
    script = 'printf x >> "$0"; read calls < "$0"; [ "$calls" != xx ]'
    command = json.dumps(["sh", "-c", script, str(tmp_path / "calls")])
    daemon = configured(f'[[rule]]\nevery = "20ms"\nmax_dumps = 4\ncommand = {command}')
    daemon.vm()
    until(lambda: daemon.log.count("`command` is done") == 3, 150)
    first, failed, _, newest = sorted(daemon.client.dumps(), key=lambda dump: dump.sequence)
    daemon.client.stop()
    daemon = configured("[retention]\nmax_count = 2")
    until(lambda: "over its retention limits" in daemon.log)
    assert {dump.id for dump in daemon.client.dumps()} == {first.id, failed.id, newest.id}
    daemon.client.remove(failed)
    assert not list(failed.path.parent.glob(f"*{failed.id}*"))


def test_a_slow_command_holds_back_its_rule_and_a_stop(configured, tmp_path):
    go_on, done = tmp_path / "go on", tmp_path / "done"
    script = 'until [ -e "$0" ]; do sleep 0.05; done; sleep 1; touch "$1"'
    command = json.dumps(["sh", "-c", script, str(go_on), str(done)])
    daemon = configured(f'[[rule]]\nevery = "20ms"\ncommand = {command}')
    vm = daemon.vm()
    daemon.ended_dumps()
    hold(vm, 1), hold(vm, 1)
    assert vm.heard.count("HPDS") == 1
    go_on.touch()
    daemon.client.stop()
    assert done.exists()


def test_false_alarms_and_failures_slow_a_rule_and_leave_it_armed():
    trigger = Trigger(Rule(name="", above=Threshold.parse("75%")), 0)
    high = HeapFigures(time=None, max_bytes=100, size_bytes=None, allocated_bytes=80, objects=None)
    assert [trigger.stand_down(0) for _ in range(5)] == [10, 20, 40, 60, 60]
    trigger.fire(90)
    trigger.try_again(100)
    assert not trigger.check(159, high) and trigger.check(160, high)
    assert (trigger.left, trigger.stand_down(200)) == (4, 10)


def run_and_crash(daemon, *pids):
    """Simulated processes of one name, side by side, each over the threshold from its start."""
    vms = [daemon.vm(pid=pid) for pid in pids]
    for vm in vms:
        hold(vm, 20)
    until(lambda: not daemon.client.status().receiving)
    for vm in vms:
        vm.close()
    until(lambda: not daemon.client.processes())


@pytest.mark.parametrize(("limit", "dumped"), [("max_dumps = 2", [1, 2]), ('cooldown = "1h"', [1])])
def test_a_crash_loop_keeps_to_the_limits(configured, limit, dumped):
    daemon = configured(f'[[rule]]\nabove = "1MB"\n{limit}')
    for pid in range(1, 5):
        run_and_crash(daemon, pid)
    assert [dump.pid for dump in daemon.client.dumps()] == dumped
    assert "of a process that it replaces still apply" in daemon.log


def test_workers_side_by_side_have_a_count_each_through_their_restarts(configured):
    daemon = configured('max_frozen = 9\n[[rule]]\nabove = "1MB"\nmax_dumps = 1')
    for pids in ((1, 2), (3, 4), (5, 6, 7)):
        run_and_crash(daemon, *pids)
    *first, last = sorted(dump.pid for dump in daemon.client.dumps())
    assert first == [1, 2] and last >= 5


def test_a_crash_loop_is_dumped_again_after_a_day():
    rule = Rule(name="", above=Threshold.parse("75%"), max_dumps=2)
    departed, program, fired = DepartedTriggers(), ProgramKey(0, "app", None), []
    for hour in range(60):
        trigger = Trigger(rule, now := hour * 3600)
        if predecessor := departed.take_predecessor(program, trigger):
            trigger.succeed(predecessor)
        if now >= trigger.quiet_until:
            trigger.fire(now)
            fired.append(hour)
        departed.add(program, hour, trigger, now + 1)
    assert fired == [0, 1, 24, 25, 48, 49]


def race_with_a_leak(per_second, garbage_per_second, start):
    """The MB in use when a 75% rule would dump a simulated heap of 64 MB, or None if it dies."""
    trigger, now, collected = Trigger(Rule(name="", above=Threshold.parse("75%")), 0), 1.0, 0.0

    def figures(used):
        size = int(used * 1e6)
        return HeapFigures(time=None, max_bytes=64e6, size_bytes=0, allocated_bytes=size, objects=0)

    while (live := 5 + max(now - start, 0) * per_second) < 64:
        garbage = (now - collected) * garbage_per_second % (64 - live)
        if trigger.check(now, figures(live + garbage)):
            if trigger.check(now + 0.01, figures(live)):
                return live
            trigger.stand_down(collected := now + 0.01)
        now += min(trigger.next_sample_within, 2)
    return None


@pytest.mark.parametrize(("garbage", "most_missed"), [(0, 0), (10, 0), (30, 3), (500, 3)])
def test_sampling_keeps_up_with_a_quick_leak(garbage, most_missed):
    """Of 100 starting times. Among much garbage, a few fall into the rest after a false alarm."""
    caught = [race_with_a_leak(10, garbage, start * 0.7) for start in range(100)]
    assert caught.count(None) <= most_missed
    assert min(filter(None, caught)) > 48


def test_a_heap_at_rest_is_sampled_no_faster():
    trigger = Trigger(Rule(name="", above=Threshold.parse("75%")), 0)
    low = HeapFigures(time=None, max_bytes=100, size_bytes=None, allocated_bytes=20, objects=None)
    trigger.check(0, low), trigger.check(2, low)
    assert trigger.next_sample_within == math.inf
