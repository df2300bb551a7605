"""The allocation profiler against heaptrack."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from ddms_server.native import profiler
from ddms_server.native.client import Sampling
from tests.benchmarks.figures import Figure
from tests.support.daemon import DDMS, environment

PAIRS = 30_000_000
TABLE = """
create table t as with recursive n(i) as (select 1 union all select i + 1 from n limit 100000)
select randomblob(1000) from n; drop table t; vacuum;
"""
UNITS = 40
# Before main, each unit calls 250 functions that allocate.
UNIT = """
#include <map>
#include <string>
#include <utility>
#include <vector>
namespace unitNUMBER {
alignas(16) char room[64];
template <int N> struct Shelf {
    std::vector<std::map<std::string, int>> items;
    void keep() { items.reserve(1 + N); }
};
template <int N> __attribute__((noipa)) void fill() {
    (new (room) Shelf<N>)->keep(), room[63]++;
}
template <int... N> int fill_all(std::integer_sequence<int, N...>) { return (fill<N>(), ..., 0); }
int filled = fill_all(std::make_integer_sequence<int, 250>());
}
"""


def native(folder):
    """30 million malloc and free pairs of 16 to 264 bytes: whole commands, medians of five."""
    source, program = Path(__file__).parents[1] / "native" / "subject.c", folder / "subject"
    subprocess.run(["gcc", "-O2", "-g", "-w", "-fno-builtin", "-o", program, source], check=True)
    env = environment(folder / "data", XDG_CACHE_HOME=str(folder))
    prefixes = {
        "alone": [],
        "heaptrack": ["heaptrack", "-o", folder / "trace"],
        "ddms native": [DDMS, "native", "-o", os.devnull, "--"],
    }

    def seconds(prefix):
        start = time.perf_counter()
        subprocess.run(
            [*prefix, program, "churn", str(PAIRS)], env=env, capture_output=True, check=True
        )
        return time.perf_counter() - start

    rounds = [[seconds(prefix) for prefix in prefixes.values()] for _ in range(5)]
    medians = dict(zip(prefixes, map(median, zip(*rounds, strict=True)), strict=True))
    for name, taken in medians.items():
        yield Figure(name, taken, "s")
    yield Figure(
        "faster than heaptrack", medians["heaptrack"] / medians["ddms native"], "x", at_least=20
    )
    yield Figure("against the program alone", medians["ddms native"] / medians["alone"], "x")

    for megabytes in (20, 200):
        command = [DDMS, "native", "--json", "--", program, "leak", str(megabytes * 1000)]
        found = [json.loads(subprocess.check_output(command, env=env)) for _ in range(10)]
        worst = max(abs(each["stacks"][0]["live_bytes"] / megabytes / 1e6 - 1) for each in found)
        yield Figure(
            f"worst error of ten, on a leak of {megabytes} MB", worst * 100, "%", at_most=5
        )


def native_peak(folder):
    """sqlite3 builds a table of 100 MB and drops it: the sampled peak against the exact one."""
    env = environment(folder / "data", XDG_CACHE_HOME=str(folder))

    def peak(*options):
        command = [DDMS, "native", "--json", *options, "--", "sqlite3", ":memory:", TABLE]
        return json.loads(subprocess.check_output(command, env=env))["peak_bytes"]

    exact = peak("--interval", "1")
    worst = max(abs(peak() / exact - 1) for _ in range(10))
    yield Figure("the worst error of ten", worst * 100, "%", at_most=5)


def native_symbols(folder):
    """Naming 10,000 distinct stacks, each in a function of its own with inlined templates."""
    units = [folder / f"unit{number}.cc" for number in range(UNITS)]
    for number, unit in enumerate(units):
        unit.write_text(UNIT.replace("NUMBER", str(number)))
    (folder / "main.cc").write_text("int main() {}")
    compile_one = ["g++", "-g", "-O2", "-c"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda unit: subprocess.check_call([*compile_one, unit], cwd=folder), units))
    program = folder / "large"
    subprocess.run(["g++", "-o", program, folder / "main.cc", *folder.glob("*.o")], check=True)
    yield Figure("the program", program.stat().st_size / 1e6, "MB")

    def name_stacks():
        options = {"socket_path": None, "children": False, "name": None, "keep_stdout": True}
        exact = Sampling(1, adaptive=False)
        run = profiler.run([str(program)], exact, locate=lambda: None, cache=folder, **options)
        start = time.perf_counter()
        held = run.profile(at_peak=False).held()
        seconds = time.perf_counter() - start
        assert sum(any("::keep" in f.function for f in each.frames) for each in held) >= 10_000
        return seconds

    yield Figure("the median of three", median(name_stacks() for _ in range(3)), "s", at_most=2)


BENCHMARKS = [native, native_peak, native_symbols]
