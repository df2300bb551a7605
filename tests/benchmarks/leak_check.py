"""What `ddms leaks` finds beside much healthy data, and how long it takes."""

import json
import resource
import subprocess
import time
from contextlib import closing
from statistics import median
from typing import NamedTuple

from tests.benchmarks.figures import Figure
from tests.support.child import Child
from tests.support.daemon import DDMS, environment
from tests.support.shops import shop_command, visit_command

HOLDERS = {"jvm": "Shop.ORDERS", "node": "globalThis.ORDERS", "python": "__main__.ORDERS"}
FEW_RUNS = ("--rounds", "8")  # the same dumps as by default, and next to no time in the command


class Outcome(NamedTuple):
    answer: dict
    seconds: float
    processor_seconds: float


def check(folder, runtime, habit, megabytes, *options):
    with closing(Child(*shop_command(runtime, folder), habit, megabytes)) as shop:
        command = [DDMS, "leaks", shop.target, "--json", *options, "--", *visit_command(shop)]
        start, spent = time.perf_counter(), _of_children()
        done = subprocess.run(command, env=environment(folder / "data"), capture_output=True)
        assert done.stdout, done.stderr
        return Outcome(json.loads(done.stdout), time.perf_counter() - start, _of_children() - spent)


def _of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def smallest_leak(folder):
    """One small object for each run, beside 100 MB of healthy data."""
    for runtime, holder in HOLDERS.items():
        answer = check(folder, runtime, "tiny", 100).answer
        names = [each["name"] for each in answer["holders"]]
        is_found = answer["verdict"] == "growing" and names == [holder]
        yield Figure(f"{runtime}: found, and nothing else", is_found, "", at_least=1)
        yield Figure(f"{runtime}: the leak of each run", answer["round_bytes"], "B")


def leak_check_time(folder):
    """The whole of `ddms leaks` on a program of 50 MB, with no daemon; medians of three."""
    for runtime in HOLDERS:
        check(folder, runtime, "healthy", 0, *FEW_RUNS)  # which compiles the analyser
        for habit, verdict in (("healthy", "steady"), ("leaky", "growing")):
            outcomes = [check(folder, runtime, habit, 50, *FEW_RUNS) for _ in range(3)]
            answers, seconds, processor_seconds = zip(*outcomes, strict=True)
            assert {each["verdict"] for each in answers} == {verdict}
            yield Figure(f"{runtime}, {habit}", median(seconds), "s", at_most=10)
            yield Figure(f"{runtime}, {habit}: processor time", median(processor_seconds), "s")


BENCHMARKS = [smallest_leak, leak_check_time]
