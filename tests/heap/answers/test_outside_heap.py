"""Which parts grew. The accounts are made up, after those that real programs gave."""

import pytest

from ddms_server import heap
from ddms_server.heap.answers.outside_heap import process_growth
from ddms_server.heap.languages.registry import language_of
from tests.heap.small_snapshots import Builder
from tests.support.art import Art
from tests.support.process_facts import MIB, account, facts, with_facts

NONE = (0, 0, 0)


def accounts(**series):
    """Return an account for each dump, from each part's figures in MiB."""
    dumps = len(next(iter(series.values())))
    series = {"heap": [(9, 1)] * dumps, "code": [11] * dumps, "malloc": [(9, 1)] * dumps} | series
    return [account(**{name: each[n] for name, each in series.items()}) for n in range(dumps)]


def growth(runtime, objects=NONE, garbage=NONE, pids=(7, 7, 7), uncollected=(None,) * 3, **series):
    rows = zip(pids, accounts(**series), uncollected, strict=True)
    return process_growth(
        [facts(pid=pid, account=after, uncollected=before) for pid, after, before in rows],
        language_of(runtime).memory_habits,
        object_bytes=[each * MIB for each in objects],
        garbage_bytes=[each * MIB for each in garbage],
    )


@pytest.mark.parametrize(
    ("runtime", "name", "figures"),
    [
        ("python", "malloc", [(9, 3), (9, 2.5), (9, 2)]),  # into what was free
        ("python", "heap", [(9, 1), (9, 0.5), (10, 1)]),
        ("python", "other", [1, 1.5, 2]),
        ("v8", "malloc", [(5, 0), (90, 84.5), (99, 93)]),  # beside what our snapshots left
        ("jvm", "malloc", [(9, 1), (11, 1), (13, 1)]),
        ("jvm", "classes", [(3, 0), (4, 0), (5, 0)]),
        ("jvm", "threads", [1, 2, 3]),
    ],
)
def test_a_small_leak_is_growing(runtime, name, figures):
    [part] = growth(runtime, **{name: figures}).parts
    assert (part.name, part.course) == (name, "growing")
    assert MIB <= part.unexplained_bytes == part.bytes_delta <= 4 * MIB


@pytest.mark.parametrize(
    ("runtime", "given"),
    [
        pytest.param("jvm", {"heap": [(9, 1), (90, 82), (200, 192)]}, id="pages touched"),
        pytest.param("jvm", {"malloc": [(9, 1), (9, 1), (12, 1)]}, id="a compiler at work"),
        pytest.param("jvm", {"code": [11, 20, 29]}, id="compiled code"),
        pytest.param(
            "jvm", {"code": [11, 11.2, 11.4], "malloc": [(9, 1), (21, 4), (33, 9)]}, id="compilers"
        ),
        pytest.param("jvm", {"malloc": [(9, 1), (11, 2.3), (13, 3.6)]}, id="our own dumps"),
        pytest.param(
            "jvm", {"malloc": [(9, 1), (30, 1), (50, 1)], "pids": [1, 2, 3]}, id="other runs"
        ),
        pytest.param("v8", {"malloc": [(5, 1), (95, 91), (190, 186)]}, id="our own snapshots"),
        pytest.param(
            "python", {"heap": [(9, 1), (20, 1), (31, 1)], "objects": [0, 10, 20]}, id="objects"
        ),
        pytest.param(
            "python", {"malloc": [(9, 1), (14, 1), (19, 1)], "garbage": [0, 5, 10]}, id="cycles"
        ),
        pytest.param(
            "python", {"malloc": [(9, 1), (12, 1), (15, 1)], "garbage": [0, 1, 2]}, id="canvases"
        ),
    ],
)
def test_what_is_no_leak_outside_the_heap(runtime, given):
    assert growth(runtime, **given).parts == []


@pytest.mark.parametrize(("pace", "course"), [(5, "growing"), (3, "unsettled")])
def test_a_pace_that_outlasts_the_compilers_is_not_theirs(pace, course):
    malloc = [(9 + pace * step, 0) for step in range(3)]
    [part] = growth("jvm", code=[11, 11.1, 11.1], malloc=malloc).parts
    assert (part.name, part.course) == ("malloc", course)


@pytest.mark.parametrize(
    ("unused", "faint"),
    [
        ((1, 0.93, 0.86), ["heap"]),
        ((1, 0.975, 0.95), []),  # the garbage alone
        ((1, 0.9, 0.9), []),
    ],
)
def test_leaked_references_too_few_for_a_verdict_are_faint(unused, faint):
    found = growth("python", garbage=(0, 0.025, 0.05), heap=[(9, each) for each in unused])
    assert (found.parts, found.faint) == ([], faint)


def test_what_holders_own_is_named_and_not_counted_again():
    [part] = growth("jvm", objects=[0, 20, 40], malloc=[(9, 1), (29, 1), (49, 1)]).parts
    assert (part.course, part.bytes_delta, part.unexplained_bytes) == ("growing", 40 * MIB, 0)


def test_a_leak_is_seen_beside_growing_objects():
    figures = {"heap": [(9, 1), (13, 1), (17, 1)], "malloc": [(9, 1), (14, 1), (19, 1)]}
    [part] = growth("python", objects=[0, 4, 8], **figures).parts
    assert (part.name, part.unexplained_bytes) == ("malloc", 8 * MIB)


def test_what_the_allocator_keeps_is_told_apart():
    [part] = growth("jvm", malloc=[(50, 40), (70, 60), (82, 72)]).parts
    assert (part.course, part.unused_bytes_delta) == ("growing", 32 * MIB)
    assert part.next_command == "jcmd 7 System.trim_native_heap"


def test_the_dumps_own_collections_hide_no_leak():
    before = accounts(malloc=[(60, 0), (38, 3), (38, 3)])
    [part] = growth("jvm", malloc=[(38, 33)] * 3, uncollected=before).parts
    assert (part.course, part.bytes_delta, part.garbage_bytes) == ("growing", 60 * MIB, 60 * MIB)
    assert "Deflater" in part.advice


def test_a_node_whose_malloc_cannot_be_read_is_not_judged_by_our_snapshots():
    found = growth("v8", malloc=[5, 90, 180], other=[5, 9, 14])
    assert (found.parts, found.unseen) == ([], ["malloc", "other"])


@pytest.mark.parametrize(
    ("malloc", "status", "verdict"),
    [([5, 90, 180], 0, "Steady: nothing in the heap "), ([5, 505, 1005], 3, "Growing: ")],
)
def test_such_a_node_cannot_hide_more_than_snapshots_take(ddms, tmp_path, malloc, status, verdict):
    built = Builder()
    built.add("object", "Cart", 40, built.root)
    dumps = [
        with_facts(built.write(tmp_path / str(n)), facts(n, account=each))
        for n, each in enumerate(accounts(malloc=malloc))
    ]
    assert verdict in ddms("diff", *dumps, "--max-growth", "1MB", status=status).stdout


def test_diff_prints_the_part_and_its_gate_counts_it(ddms, tmp_path):
    art = Art()
    art.define("ddms.PythonHeap")
    art.root(art.bytes(bytes(1000)))
    dumps = [
        with_facts(art.save(tmp_path / f"{n}.hprof"), facts(n, account=each))
        for n, each in enumerate(accounts(malloc=[(9, 1), (10, 1), (11, 1)]))
    ]
    said = ddms("diff", *dumps, "--max-growth", "1MB", status=3)
    assert "malloc +2.0 MiB\n  in each dump: 9.0 MiB, 10.0 MiB, 11.0 MiB\n" in said.stdout
    assert "Next: ddms native" in said.stdout
    assert "Most is in its malloc memory" in said.stderr
    ddms("diff", *dumps, "--max-growth", "3MB")
    assert ddms.json("diff", *dumps)["process_bytes_delta"] == 2 * MIB


@pytest.mark.parametrize(("started", "order"), [(12.5, [1, 0]), (99.0, None)])
def test_snapshots_of_one_process_have_a_true_order(tmp_path, started, order):
    built = Builder()
    built.add("object", "Cart", 40, built.root)
    later = with_facts(built.write(tmp_path / "later"), facts(minute=5))
    earlier = with_facts(built.write(tmp_path / "earlier"), facts(minute=1, started=started))
    result = heap.diff(later, earlier)
    assert result.true_order == order
    assert ("The dumps are of different processes." in result.notes) == (order is None)
