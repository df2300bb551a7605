"""Whole commands on large real dumps, of `Airline.java`.

DDMS_PREVIOUS names the `ddms` of the commit 9f183d5. If DDMS_BENCH_DUMPS names a folder, the dumps
are kept there for the next run.
"""

import json
import os
import shutil
import subprocess
import time
import timeit
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

from tests.benchmarks.figures import MIB, Figure, memory_mib
from tests.support.daemon import DDMS, Daemon

ROUNDS = 3
WORKLOAD = Path(__file__).with_name("Airline.java")


def measure(*command):
    """Seconds, and the peak of anonymous memory, which leaves out the mapped file."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(TypeError):  # it has just ended
                peak = max(peak, memory_mib(process.pid, "RssAnon"))
            time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - start, peak


def big_heap(folder, scale):
    """Return a dump of `scale` GB, with 18.6 million objects in each. It is made if need be."""
    path = folder / f"airline-{scale:g}.hprof"
    if not path.exists():
        draft = path.with_suffix(".draft.hprof")
        draft.unlink(missing_ok=True)
        heap_size = f"-Xmx{max(3, round(1.2 * scale))}g"
        subprocess.run(["java", heap_size, WORKLOAD, str(scale), draft], check=True)
        draft.rename(path)
        os.sync()
    return path


def kept_heap(folder, scale):
    """Return `big_heap`'s dump from the folder that outlasts this run, if there is one."""
    folder = Path(os.environ.get("DDMS_BENCH_DUMPS", folder))
    folder.mkdir(parents=True, exist_ok=True)
    return big_heap(folder, scale)


def read_through(path):
    """Bring a file into the page cache, where a dump lies that has just been taken."""
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            pass


def index_bytes():
    files = Path(os.environ["DDMS_CACHE_DIR"]).rglob("*")
    return sum(each.stat().st_size for each in files if each.is_file())


def first(*command):
    """As `measure`, with no index yet."""
    shutil.rmtree(os.environ["DDMS_CACHE_DIR"], ignore_errors=True)
    return measure(*command)


def seconds(*command):
    return median(measure(*command)[0] for _ in range(ROUNDS))


def analysis(folder):
    """The first question to the 1 GB dump, and later ones."""
    small, large = kept_heap(folder, 0.1), kept_heap(folder, 1)
    previous = os.environ["DDMS_PREVIOUS"]
    for program in (DDMS, previous):
        first(program, "analyze", small)  # compiles
    read_through(large)
    commands = [
        ("md5sum", large),
        (DDMS, "histogram", large),
        (previous, "analyze", large),
        (DDMS, "analyze", large),
    ]
    rounds = [[first(*command) for command in commands] for _ in range(ROUNDS)]
    unit, counting, old, full = (median(s for s, _ in each) for each in zip(*rounds, strict=True))
    yield Figure("md5sum, the unit", unit, "s")
    yield Figure("histogram", counting / unit, "units", at_most=1)
    yield Figure("its memory", rounds[0][1][1], "MiB", at_most=300)
    yield Figure("the first analyze", full, "s")
    yield Figure("that of the previous release", old, "s")
    yield Figure("ours against that", full / old, "x", at_most=0.85)
    yield Figure("its memory", max(each[3][1] for each in rounds) * MIB / 1e9, "GB", at_most=1.2)
    index_share = index_bytes() / large.stat().st_size
    yield Figure("its index against the dump", index_share, "x", at_most=0.8)
    yield from later_questions(large)
    yield from pages(folder, large)
    limited = first("sh", "-c", 'ulimit -d 614400; exec "$@"', "-", DDMS, "analyze", large)
    yield Figure("the first analyze under ulimit -d of 600 MiB", limited[0], "s")


def later_questions(dump):
    airline = json.loads(subprocess.check_output([DDMS, "show", dump, "Airline.airline", "--json"]))
    passengers = next(field["id"] for field in airline["fields"] if field["name"] == "passengers")
    for what, question, *arguments in (
        ("analyze", "analyze"),
        ("why, of 3.2 million objects", "why", "Leg"),
        ("objects, of those", "objects", "Leg"),
        ("show, of the object that holds all", "show", airline["id"]),
        ("show, of a map of 515,000", "show", passengers),
    ):
        yield Figure(f"a later {what}", seconds(DDMS, question, dump, *arguments), "s", at_most=0.5)
    query = 'select number % 10, count(*) from "Airline$Booking" group by 1'
    yield Figure("a group-by over 1.3 million", seconds(DDMS, "sql", dump, query), "s", at_most=1)


def pages(folder, path):
    with closing(Daemon(folder / "data")) as daemon, path.open("rb") as file:
        client = daemon.client
        dump = client.import_dump(iter(lambda: file.read(1 << 20), b""), "airline")
        for what, ask in (
            ("objects", lambda: client.objects(dump, "Airline$Booking", skip=100, top=50)),
            ("show", lambda: client.show(dump, "Airline.airline", top=50)),
        ):
            ask()
            taken = median(timeit.repeat(ask, number=1, repeat=9)) * 1000
            yield Figure(f"a page of {what} through the daemon", taken, "ms", at_most=100)


def fourfold(folder):
    """The first `analyze` of four times that dump."""
    yield from against_one_gigabyte(folder, scale=4, rounds=ROUNDS, most_times=5)


def tenfold(folder):
    """Ten times that dump, once. It needs 30 GiB of disk, and 13 GiB of memory for the JVM."""
    yield from against_one_gigabyte(folder, scale=10, rounds=1, most_times=13, most_memory=0.5)


def against_one_gigabyte(folder, *, scale, rounds, most_times, most_memory=None):
    usual, huge = kept_heap(folder, 1), kept_heap(folder, scale)
    first(DDMS, "analyze", usual)  # compiles
    unit = median(first(DDMS, "analyze", usual)[0] for _ in range(ROUNDS))
    read_through(huge)
    runs = [first(DDMS, "analyze", huge) for _ in range(rounds)]
    taken, peak = median(each for each, _ in runs), max(each for _, each in runs) * MIB
    size = huge.stat().st_size
    yield Figure("its time", taken, "s")
    yield Figure("that against the 1 GB dump's", taken / unit, "x", at_most=most_times)
    yield Figure("its memory against its size", peak / size, "x", at_most=most_memory)
    yield Figure("its index against its size", index_bytes() / size, "x", at_most=0.8)


BENCHMARKS = [analysis, fourfold, tenfold]
