"""Whole commands on a large real dump."""

import json
import os
import shutil
import subprocess
import time
import timeit
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

from tests.benchmarks.figures import Figure, memory_mib
from tests.support.daemon import DDMS, Daemon

ROUNDS = 3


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
    """The heap of `tools/BigHeap.java` beside DDMS_CORPUS. At scale 1.03: 1 GB, 18.6 M objects."""
    workload = Path(os.environ["DDMS_CORPUS"]).with_name("tools") / "BigHeap.java"
    path = folder / f"{scale}.hprof"
    heap_size = f"-Xmx{max(3, round(1.2 * scale))}g"
    subprocess.run(["java", heap_size, workload, str(scale), path], check=True)
    os.sync()
    return path


def first(*command):
    """As `measure`, with no index yet."""
    shutil.rmtree(os.environ["DDMS_CACHE_DIR"], ignore_errors=True)
    return measure(*command)


def seconds(*command):
    return median(measure(*command)[0] for _ in range(ROUNDS))


def analysis(folder):
    """The first question to the 1 GB dump. DDMS_RELEASE names the `ddms` of release 0.1.0."""
    small, large, release = (
        big_heap(folder, 0.1),
        big_heap(folder, 1.03),
        os.environ["DDMS_RELEASE"],
    )
    for program in (DDMS, release):
        measure(program, "analyze", small)  # compiles
    commands = [
        ("md5sum", large),
        (DDMS, "histogram", large),
        (release, "analyze", large),
        (DDMS, "analyze", large),
    ]
    rounds = [[first(*command) for command in commands] for _ in range(ROUNDS)]
    unit, counting, old, full = (median(s for s, _ in each) for each in zip(*rounds, strict=True))
    yield Figure("md5sum, the unit", unit, "s")
    yield Figure("histogram", counting / unit, "units", at_most=1)
    yield Figure("its memory", rounds[0][1][1], "MiB", at_most=300)
    yield Figure("the release's analyze", old, "s")
    yield Figure("the first analyze, against that", full / old, "x", at_most=0.7)
    yield Figure("its memory", max(each[3][1] for each in rounds) * 2**20 / 1e9, "GB", at_most=1.2)
    yield from later_questions(large, old)
    yield from pages(folder, large)
    limited = first("sh", "-c", 'ulimit -d 614400; exec "$@"', "-", DDMS, "analyze", large)
    yield Figure("the first analyze under ulimit -d of 600 MiB", limited[0] / old, "x")


def later_questions(dump, release_seconds):
    shop = json.loads(subprocess.check_output([DDMS, "show", dump, "BigHeap.shop", "--json"]))
    customers = next(field["id"] for field in shop["fields"] if field["name"] == "customers")
    for what, question, *arguments in (
        ("analyze", "analyze"),
        ("why, of 3.2 million objects", "why", "Line"),
        ("objects, of those", "objects", "Line"),
        ("show, of the object that holds all", "show", shop["id"]),
        ("show, of a map of 515,000", "show", customers),
    ):
        ratio = release_seconds / seconds(DDMS, question, dump, *arguments)
        yield Figure(f"a later {what}", ratio, "x less", at_least=15)
    query = 'select id_ % 10, count(*) from "BigHeap$Order" group by 1'
    yield Figure("a group-by over 1.3 million", seconds(DDMS, "sql", dump, query), "s", at_most=1)


def pages(folder, path):
    with closing(Daemon(folder / "data")) as daemon, path.open("rb") as file:
        client = daemon.client
        dump = client.import_dump(iter(lambda: file.read(1 << 20), b""), "shop")
        for what, ask in (
            ("objects", lambda: client.objects(dump, "BigHeap$Order", skip=100, top=50)),
            ("show", lambda: client.show(dump, "BigHeap.shop", top=50)),
        ):
            ask()
            taken = median(timeit.repeat(ask, number=1, repeat=9)) * 1000
            yield Figure(f"a page of {what} through the daemon", taken, "ms", at_most=100)


def tenfold(folder):
    """Ten times that dump, once. It needs 40 GiB of disk, and 13 GiB of memory for the JVM."""
    usual, huge = big_heap(folder, 1.03), big_heap(folder, 10.3)
    first(DDMS, "analyze", usual)  # compiles
    unit, _ = first(DDMS, "analyze", usual)
    taken, peak = first(DDMS, "analyze", huge)
    yield Figure("its time against the 1 GB dump's", taken / unit, "x", at_most=13)
    yield Figure(
        "its memory against its size", peak * 2**20 / huge.stat().st_size, "x", at_most=0.5
    )


BENCHMARKS = [analysis, tenfold]
