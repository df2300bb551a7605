"""What a real JVM keeps outside its heap, its threads, and the classes that it makes."""

import subprocess
from pathlib import Path

import pytest

from ddms_server import heap
from tests.support.jvm import QUICK_JIT, java_program, javac

KIB, NEW = 1 << 10, 20  # of each kind of leak, between the first dump and the last


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    javac(folder, "--release", "8", *Path(__file__).parent.glob("*.java"))
    return folder


@pytest.fixture(scope="module")
def dumps(folder):
    subprocess.run([java_program(), QUICK_JIT, "-cp", folder, "Outside", folder], check=True)
    return [folder / f"{number}.hprof" for number in range(3)]


@pytest.fixture(scope="module")
def grown(dumps):
    return {holder.name: holder for holder in heap.diff(*dumps).holders}


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("Outside.OPEN", 256, 270),
        ("Outside.READERS", 32, 42),
        ("Outside.PLUGINS", 22, 26),  # with what a weak map keeps for each class
        ("Outside.PROXIES", 3, 8),
        ('threads "reader-*"', 180, 220),  # two in each step, whose names have no numbers
    ],
)
def test_each_holder_is_charged_what_it_keeps_outside_the_heap(grown, name, least, most):
    assert least * KIB < grown[name].bytes_delta / NEW < most * KIB


@pytest.mark.parametrize("variable", ["ENDED", "METADATA"])
def test_ended_deflaters_and_weak_maps_of_kept_classes_are_not_charged(grown, variable):
    sizes = [holder.bytes_delta for name, holder in grown.items() if variable in name]
    assert sum(sizes) < NEW * KIB


def test_new_threads_are_the_headline_and_have_their_thread_locals(ddms, dumps, grown):
    pooled = next(iter(grown.values()))
    assert pooled.name == 'threads "pool-*-thread-1" in ThreadPoolExecutor'
    assert pooled.bytes_delta > NEW * 500_000 and pooled.entries_delta == NEW
    assert "Outside.SCRATCH" not in grown
    assert "+20 idle threads, in 20 pools that were never shut down" in ddms("diff", *dumps).stdout


def test_timers_are_pools_and_bare_threads_are_not(grown):
    [name] = [name for name in grown if name.startswith('threads "Timer-*" in Timer')]
    timers = grown[name].new_threads
    assert (timers.threads, timers.pools, timers.are_idle) == (NEW, NEW, True)
    assert str(grown['threads "reader-*"'].new_threads) == "40 threads"


def test_a_thread_local_that_grows_in_the_same_threads_is_to_blame(grown):
    assert grown["Outside.TRAIL"].entries_delta == NEW


def test_the_thread_that_ran_out_of_memory_is_named_alone(folder):
    dump = folder / "full.hprof"
    flags = ["-Xmx16m", "-XX:+HeapDumpOnOutOfMemoryError", f"-XX:HeapDumpPath={dump}"]
    subprocess.run([java_program(), *flags, "-cp", folder, "OneWorker"], capture_output=True)
    with heap.Heap(dump) as opened:
        result = opened.analyze()
    first = result.suspects[0]
    assert first.name == 'a local of OneWorker.export in thread "pool-1-thread-13"'
    assert first.short_path.startswith('thread "pool-1-thread-13" -> ')
    assert first.how == "this thread threw the OutOfMemoryError"
    assert 13 * 90 * KIB < result.native_bytes < 13 * 110 * KIB  # and nothing of the JVM's own
