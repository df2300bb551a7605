"""`ddms leaks` on a real Python: its options, its failures, and what it leaves behind."""

import json
import os
import re
import signal

import psutil
import pytest

from tests.support.daemon import DDMS


def test_a_leak_is_named_and_its_first_and_last_dump_are_kept(ddms, shop):
    python = shop("python", "leaky")
    done = ddms("leaks", python.target, "--rounds", 9, *python.visit, status=3)
    verdict, holder, *_ = done.stdout.splitlines()
    assert re.fullmatch(r"It leaks: [45]\d\.\d KiB for each run, in all 6 runs\.", verdict)
    assert re.fullmatch(r"__main__\.ORDERS \+[\d.]+ KiB, \+600 entries", holder)
    assert re.match(r"each dump of pid:\d+ pauses it for about", done.stderr)
    first, last = ddms.json("dumps")
    assert f"kept dumps {first['id']} and {last['id']}" in done.stderr
    next_command = done.stderr.rpartition("Next: ddms ")[2].split()
    assert "Order" in ddms(*next_command).stdout


def test_a_healthy_program_passes_and_leaves_no_dump(daemon, leaks, shop):
    python = shop("python", "healthy")
    assert leaks(python.target, *python.visit, status=0)["dumps"] == []


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["sh", "-c", "exit 7"], "failed with status 7"),
        (["sh", "-c", "kill -9 $$"], "was killed by SIGKILL"),
        (["echo a | wc"], "run with no shell"),
    ],
)
def test_a_failing_command_is_an_error(daemon, ddms, command, complaint):
    done = ddms("leaks", daemon.vm().name, "--", *command, status=1)
    assert complaint in done.stderr and not done.stdout


def test_a_wrong_target_is_refused_before_the_command_runs(daemon, ddms, tmp_path):
    done = ddms("leaks", "shop", "--", "touch", tmp_path / "ran", status=1)
    assert "no process matches 'shop'" in done.stderr and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_command_and_no_dump(daemon, child, tmp_path, number):
    third_run_hangs = """
        if [ -e two ]; then sleep 300 & echo "sleeper $!"; wait; fi
        if [ -e one ]; then touch two; else touch one; fi
    """
    check = child(DDMS, "leaks", daemon.vm().name, "--", "sh", "-c", third_run_hangs, cwd=tmp_path)
    told = next(line for line in check.process.stderr if line.startswith("sleeper"))
    sleeper = psutil.Process(int(told.split()[1]))
    assert len(daemon.client.dumps()) == 1
    check.process.send_signal(number)
    assert "could not tell: the check was interrupted" in check.finish(status=1)[1]
    assert not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE
    assert daemon.client.dumps() == []


@pytest.mark.usefixtures("slow")
class TestSlowly:
    def test_ctrl_c_gives_the_answer_so_far(self, ddms, child, shop):
        python = shop("python", "tiny")
        check = child(DDMS, "leaks", python.target, "--json", "--rounds", 10**6, *python.visit)
        assert any("confirming" in line for line in check.process.stderr)
        os.killpg(check.pid, signal.SIGINT)  # as a terminal does
        answer = json.loads(check.finish(status=1)[0])
        assert "not confirmed: the check was interrupted" in answer["verdict_text"]
        assert answer["holders"][0]["name"] == "__main__.ORDERS"
        assert [dump["id"] for dump in ddms.json("dumps")] == answer["dumps"]

    @pytest.mark.parametrize(("habit", "rounds"), [("cache", 60), ("backlog", 40)])
    def test_what_is_bounded_or_in_flight_passes(self, leaks, shop, habit, rounds):
        python = shop("python", habit)
        leaks(python.target, "--rounds", rounds, *python.visit, status=0)

    def test_a_known_leak_can_be_accepted(self, ddms, shop, tmp_path):
        python, baseline = shop("python", "leaky"), tmp_path / "known.json"
        check = "leaks", python.target, "--rounds", 2
        baseline.write_text(ddms(*check, "--ignore", "*.ORDERS", "--json", *python.visit).stdout)
        said = ddms(*check, "--baseline", baseline, *python.visit).stdout.splitlines()
        assert [line.partition(" +")[0] for line in said[1:]] == ["Accepted: __main__.ORDERS"]

    def test_an_idle_program_is_unknown_though_a_daemon_samples_it(self, serve, leaks, shop):
        python = shop("python", "leaky")
        serve("--sample-every", "50ms").client.attach(python.target)
        assert "idle" in leaks(python.target, "--every", "0.5s", status=1)["verdict_text"]
        assert "no work" in leaks(python.target, "--", "true", status=1)["verdict_text"]

    def test_light_traffic_is_enough(self, leaks, child, shop):
        python = shop("python", "healthy")
        child("bash", "-c", 'while "$@"; do sleep 0.1; done', "loop", *python.visit[1:])
        leaks(python.target, "--every", "1s", status=0)

    def test_a_program_that_ends_is_no_pass(self, ddms, shop, tmp_path):
        python = shop("python", "healthy")
        fourth_run_kills = f'echo >>"$0"; [ $(wc -l <"$0") != 4 ] || kill {python.pid}'
        command = "sh", "-c", fourth_run_kills, tmp_path / "runs"
        done = ddms("leaks", python.target, "--", *command, status=1)
        assert f"{python.target} could not be dumped" in done.stderr
        assert ddms.json("dumps") == []
