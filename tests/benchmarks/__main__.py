"""Run the benchmarks: `make bench`, or `make bench ARGS="receive memory"` for some of them."""

import compileall
import os
import platform
import sys
import tempfile
from pathlib import Path

import psutil

from tests.benchmarks import (
    agents,
    analysis,
    by_pid,
    compression,
    daemon,
    dashboard,
    fleet,
    jvm_lines,
    jvm_watching,
    leak_check,
    leak_tests,
    many_classes,
    mcp,
    native,
    new_install,
    node_watch,
    python,
    python_watch,
    real_leaks,
    runtimes,
    samples,
    snapshots,
    store,
    unattended,
)
from tests.benchmarks.figures import Figure

MODULES = (
    daemon,
    python,
    python_watch,
    runtimes,
    samples,
    by_pid,
    agents,
    analysis,
    real_leaks,
    leak_check,
    mcp,
    jvm_lines,
    jvm_watching,
    node_watch,
    leak_tests,
    many_classes,
    compression,
    new_install,
    snapshots,
    store,
    unattended,
    dashboard,
    fleet,
    native,
)
BENCHMARKS = {each.__name__: each for module in MODULES for each in module.BENCHMARKS}


def main(names):
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"no benchmark {', '.join(unknown)}; there are: {', '.join(BENCHMARKS)}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for package in (
        "ddms_server",
        "protocol",
    ):  # as an installed copy is, whatever the variables say
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)
    missed = False
    for name in names or BENCHMARKS:
        print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
        psutil.cpu_times_percent()
        with tempfile.TemporaryDirectory() as folder:
            os.environ["DDMS_CACHE_DIR"] = f"{folder}/cache"
            for figure in BENCHMARKS[name](Path(folder)):
                print(f"  {figure}", flush=True)
                missed |= figure.missed
        stolen = psutil.cpu_times_percent().steal
        print(f"  {Figure('processor time taken by the host meanwhile', stolen, '%')}", flush=True)
    sys.exit(3 if missed else 0)


main(sys.argv[1:])
