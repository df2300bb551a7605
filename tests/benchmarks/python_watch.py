"""What watching a holder costs a Python program that has no time to spare."""

import time
from contextlib import closing
from pathlib import Path
from statistics import median

from ddms_server.client.for_commands import CommandClient
from ddms_server.model.probes import PythonProbe
from tests.benchmarks.figures import Figure
from tests.support.child import Child, pythons
from tests.support.daemon import Daemon

SECONDS = 1.1  # of the shortest watch of `ddms leaks`, in which its first burst counts most
PAIRS = 7

# It adds to KEPT a hundred times a second. Each line of stdin is answered with the work so far.
PROGRAM = """
import json, sys, threading, time
KEPT, done = [[]], 0

def price(order):
    total = 0
    for item in order["items"]:
        total += item["count"] * item["cents"]
    return total

def work(adds):
    global done
    order, last = {"items": [{"count": n, "cents": 99} for n in range(20)]}, 0
    while True:
        json.dumps({"total": price(order)})
        done += 1
        if adds and not done % 100 and time.monotonic() > last + 0.01:
            last = time.monotonic()
            keep()

def keep():
    KEPT.append(1)

def add():
    while True:
        time.sleep(0.01)
        keep()

is_alone = sys.argv[1] == "the thread that adds"
threading.Thread(target=work, args=[is_alone], daemon=True).start()
if not is_alone:
    threading.Thread(target=add, daemon=True).start()
print("running", id(KEPT), id(sys.modules["__main__"]), sep="\\n", flush=True)
for _ in sys.stdin:
    print(done, time.process_time(), flush=True)
"""


def _progress(program):
    return [float(each) for each in program.ask().split()]


def _speed_during(program, action):
    """Return the work that is done for each second of the program's processor time."""
    done, spent = _progress(program)
    action()
    now_done, now_spent = _progress(program)
    return (now_done - done) / (now_spent - spent)


def _measure(client, program):
    """Return the share of its speed that is left, and how many additions a watch sees."""
    kept, main = (int(program.process.stdout.readline()) for _ in range(2))
    probes, counts = [PythonProbe(lines=[], container_ids=[kept], way_ids=[main])], []
    client.attach(program.target)

    def rest():
        time.sleep(SECONDS)

    def watch():
        [seen] = client.watch_holders(program.target, probes, seconds=60, work=rest)
        counts.append(sum(line.count for line in seen.lines))

    shares = [_speed_during(program, watch) / _speed_during(program, rest) for _ in range(PAIRS)]
    return median(shares), median(counts)


def python_watch(folder):
    """A busy program's speed while a holder is watched, by processor time; medians of seven."""
    with closing(Daemon(folder / "data")) as daemon, CommandClient(daemon.data_dir) as client:
        for python in pythons():
            name = Path(python).parents[1].name
            for worker in ("another thread", "the thread that adds"):
                with closing(Child(python, "-c", PROGRAM, worker)) as program:
                    share, seen = _measure(client, program.wait_until_running())
                yield Figure(f"{name}: speed of {worker}", 100 * share, "%", at_least=90)
                yield Figure(f"{name}: additions seen", seen, "")


BENCHMARKS = [python_watch]
