"""pprof files from other writers than ours, and differences of two profiles."""

import gzip
import os
import subprocess

import pytest

from ddms_server import heap
from protocol import formats, other_formats, pprof
from tests.support import needs

MIB = 1 << 20
SHRINKS_AND_GROWS = """
package main

import ("os"; "runtime"; "runtime/pprof")

var kept [][]byte

//go:noinline
func before() { for i := 0; i < 20; i++ { kept[i] = make([]byte, 1<<20) } }

//go:noinline
func after() { for i := 0; i < 6; i++ { kept[i] = make([]byte, 1<<20) } }

func main() {
    runtime.MemProfileRate = 1
    for i, fill := range []func(){before, after} {
        kept = make([][]byte, 20)
        fill()
        runtime.GC()
        runtime.GC()
        file, _ := os.Create(os.Args[i+1])
        pprof.WriteHeapProfile(file)
        file.Close()
    }
}
"""

# One stack, `leak`, with 3 objects and 300 bytes.
TYPES = bytes.fromhex("0a04 0801 1002  0a04 0803 1004")
SAMPLE = bytes.fromhex("1208 0a01 01 1203 03 ac02")
PLACES = bytes.fromhex("2206 0801 2202 0801  2a04 0801 1005")


def strings(*names):
    return b"".join(b"\x32%c%s" % (len(name), name.encode()) for name in ("", *names, "leak"))


NODE_STRINGS = strings("objects", "count", "space", "bytes")


@pytest.mark.parametrize(
    "parts",
    [
        (TYPES, SAMPLE, PLACES, NODE_STRINGS),
        (NODE_STRINGS, TYPES, SAMPLE, PLACES),
        (SAMPLE, PLACES, TYPES, NODE_STRINGS),
        (b"\x60\x01", PLACES, SAMPLE, TYPES, NODE_STRINGS),
    ],
    ids=["types-first", "strings-first", "samples-first", "period-first"],
)
def test_objects_and_space_are_what_is_held(tmp_path, parts):
    (tmp_path / "p").write_bytes(packed := gzip.compress(b"".join(parts)))
    assert formats.identify(packed) == "pprof"
    found = heap.histogram(tmp_path / "p")
    assert [(r.name, r.instances, r.shallow_bytes) for r in found.classes] == [("leak", 3, 300)]
    assert found.notes == []


def test_a_sampled_profile_says_that_it_is(tmp_path):
    period = bytes.fromhex("60 808020")
    (tmp_path / "p").write_bytes(TYPES + SAMPLE + PLACES + NODE_STRINGS + period)
    [note] = heap.histogram(tmp_path / "p").notes
    assert note == "These sizes and counts are estimates, from a sample each 512.0 KiB."


@pytest.mark.parametrize("head", [b"\n\nplain text\n" * 9, b"2 apples\n" * 50, b"HH" * 99, b"\0"])
def test_other_files_are_not_taken_for_profiles(head):
    assert formats.identify(head) == "unknown"


def test_a_cpu_profile_is_called_one(tmp_path):
    names = strings("samples", "count", "cpu", "nanoseconds")
    (tmp_path / "p").write_bytes(TYPES + SAMPLE + PLACES + names)
    with pytest.raises(heap.BadDump, match="a CPU profile, and not a heap profile"):
        heap.histogram(tmp_path / "p")


def test_v8s_own_profiles_are_told_from_its_snapshots(tmp_path):
    flags = ["--heap-prof", "--heap-prof-name=heap", "--cpu-prof", "--cpu-prof-name=cpu"]
    subprocess.run([needs.program("node"), *flags, "-e", "0"], cwd=tmp_path, check=True)
    for name, what in (("heap", ".heapprofile"), ("cpu", ".cpuprofile")):
        head = (tmp_path / name).read_bytes()[: formats.HEAD_SIZE]
        assert formats.identify(head) == "unknown"
        assert what in other_formats.describe(head)


def saved(path, held, *, freed=0, program="shop", base=0x1000, **about):
    """Write a profile in which each function holds so many bytes, and has freed as `freed` says."""
    module = pprof.Module(f"/app/{program}", base, base + 0x1000, 0)
    samples = []
    for number, (name, size) in enumerate(held.items()):
        frames = (pprof.ProfileFrame(name, "shop.c", 7, base + number, module),)
        samples.append(pprof.Sample(frames, "", 1, size + freed, 1, size))
    path.write_bytes(pprof.Profile(samples, **about).encode())
    return path


def test_each_stack_has_its_sizes_and_its_course(tmp_path):
    sizes = {"leak": [5000, 9000, 13000], "cache": [MIB, 9 * MIB, 9 * MIB], "few": [0, 100, 200]}
    files = [saved(tmp_path / str(n), {name: sizes[name][n] for name in sizes}) for n in range(3)]
    found = heap.diff(*files)
    assert [(each.bytes, each.course) for each in found.holders] == [(sizes["leak"], "growing")]
    assert [each.name for each in found.levelled_off] == ["cache (shop.c:7)"]
    assert found.verdict == "growing"


@pytest.mark.parametrize(("churn", "verdict"), [(0, "growing"), (1000 * MIB, "steady")])
def test_sampling_sways_only_what_is_replaced(tmp_path, churn, verdict):
    files = [
        saved(tmp_path / str(n), {"cache": (100 + 4 * n) * MIB}, freed=churn * n, interval=MIB // 2)
        for n in range(3)
    ]
    assert heap.diff(*files).verdict == verdict


def test_profiles_with_no_time_are_ordered_by_what_was_allocated(tmp_path):
    files = [saved(tmp_path / str(n), {"leak": (n + 1) * MIB}) for n in range(3)]
    found = heap.diff(files[2], files[0], files[1])
    assert (found.true_order, found.holders[0].bytes) == ([1, 2, 0], [MIB, 2 * MIB, 3 * MIB])


def test_an_exact_profile_with_no_counters_has_freed_nothing(tmp_path):
    files = [saved(tmp_path / str(n), {"leak": n}, freed=-n, interval=1) for n in (9000, 5000)]
    assert heap.diff(*files).true_order == [1, 0]


def test_two_runs_are_ordered_by_the_clock(tmp_path):
    leaky = saved(tmp_path / "leaky", {"leak": 9 * MIB}, time_ns=1)
    mended = saved(tmp_path / "mended", {"leak": MIB}, time_ns=2, base=0x7000)
    assert heap.diff(leaky, mended).warnings == []
    assert heap.diff(mended, leaky).true_order == [1, 0]


def test_profiles_of_different_programs_get_a_warning(tmp_path):
    shop = saved(tmp_path / "shop", {"main": 9, "sell": 9})
    for program, held in (("shop", {"main": 9, "mail": 9}), ("mailer", {"main": 9})):
        [warning] = heap.diff(shop, saved(tmp_path / "other", held, program=program)).warnings
        assert "different programs" in warning
    renamed = saved(tmp_path / "other", {"main": 9, "sell": 99, "refund": 9}, program="shop-2")
    assert heap.diff(shop, renamed).warnings == []


def test_a_negative_value_is_ten_bytes_of_twos_complement():
    minus_300 = bytes.fromhex("d4fd ffff ffff ffff ff01")
    sample = bytes.fromhex("1210 0a01 01 120b 03") + minus_300
    profile = pprof.Profile.decode(TYPES + sample + PLACES + NODE_STRINGS)
    assert profile.samples[0].live_bytes == -300
    assert minus_300 in profile.encode()


def test_a_difference_shows_its_losses_and_its_gains(tmp_path):
    def go(*arguments):
        env = os.environ | {"PPROF_TMPDIR": str(tmp_path)}
        return subprocess.check_output([needs.program("go"), *arguments], cwd=tmp_path, env=env)

    (tmp_path / "main.go").write_text(SHRINKS_AND_GROWS)
    go("run", "main.go", "1", "2")
    net = heap.diff(tmp_path / "1", tmp_path / "2").bytes_delta
    for flag in ("-base", "-diff_base"):
        (tmp_path / "delta").write_bytes(go("tool", "pprof", "-proto", flag, "1", "2"))
        opened = heap.Heap(tmp_path / "delta")
        found = opened.analyze(tree=True)
        expected = [("main.before", -20 * MIB), ("main.after", 6 * MIB)]
        rows = heap.histogram(tmp_path / "delta").classes
        assert [(row.name, row.shallow_bytes) for row in rows[:2]] == expected
        assert [(each.class_, each.retained_bytes) for each in found.suspects[:2]] == expected
        assert opened.why("before")[0].instances == -20
        assert found.total_bytes == net
        assert "gained 6.0 MiB, and others lost 20.0 MiB" in found.notes[0]
        assert found.tree.retained_bytes == pytest.approx(6 * MIB, rel=0.01)
