"""Real dumps, against the figures of independent analysers."""

import gzip
import random

import pytest

from ddms_server import BadDump, InvalidRequest, heap
from tests.support import needs, wire

each_file = pytest.mark.parametrize("name", needs.HPROF_FILES)
SERVICE = "com.example.leakcanary.LeakyService"


def path_of(name):
    return needs.corpus(f"hprof/{name}")


@each_file
def test_the_agreed_figures(name):
    expected = needs.expected(name)
    agreed = expected["agreed"] or expected["peers"]["visualvm"] | {"top_classes": {}}
    result = heap.histogram(path_of(name))
    assert result.counts == {key: agreed[key] for key in result.counts}
    counts = {row.name: row.instances for row in result.classes}
    assert {key: counts[key] for key in agreed["top_classes"]} == agreed["top_classes"]
    assert not result.partial and not result.notes


@pytest.mark.parametrize("name", [n for n in needs.HPROF_FILES if n.startswith(("andr", "jdk1"))])
def test_shallow_sizes_against_visualvm(name):
    theirs = {
        r["name"]: r["shallow"] for r in needs.expected(name)["peers"]["visualvm"]["top_classes"]
    }
    ours = {row.name: row.shallow_bytes for row in heap.histogram(path_of(name)).classes}
    assert {name: ours[name] for name in theirs} == theirs


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("jdk17-aarch64.hprof.xz", 0),
        ("jdk8-agent-ahat-testdump.hprof.xz", 0),
        ("jdk8-collections.hprof.xz", 0.001),
        ("jdk11-collections.hprof.gz", 0.001),
    ],
)
def test_retained_sizes_against_visualvm(name, tolerance):
    dump, biggest = (
        heap.Heap(path_of(name)),
        needs.expected(name)["peers"]["visualvm"]["biggest_retained"],
    )
    objects = [each for each in biggest if not each["name"].startswith("class ")]
    ours = [dump.why(int(each["id"], 16))[0].retained_bytes for each in objects]
    assert ours and ours == pytest.approx([each["retained"] for each in objects], rel=tolerance)


@pytest.mark.parametrize(
    "name", [n for n in needs.HPROF_FILES if n.startswith(("jdk6-a", "jdk8-c"))]
)
def test_what_a_class_loader_retains_against_mat(name):
    biggest = needs.expected(name)["peers"]["mat"]["biggest_retained"]
    [loader] = [each for each in biggest if each["name"].endswith("AppClassLoader")]
    assert (
        heap.Heap(path_of(name)).why(int(loader["id"], 16))[0].retained_bytes == loader["retained"]
    )


def test_the_leaked_service():
    [leak] = heap.Heap(path_of("android19-leaked-service.hprof.xz")).analyze().leaks
    assert (leak.name, leak.class_, leak.instances) == (
        "LeakyService.leakAllTheBinders",
        SERVICE,
        2,
    )
    assert [step.via for step in leak.path] == ["class", "leakAllTheBinders", "[0]", "service"]


def test_the_dialer_keeps_a_service_in_a_singleton():
    [leak] = heap.Heap(path_of("android19-dialer.hprof.xz")).analyze().leaks
    assert [step.via for step in leak.path] == ["class", "sInstance", "mContext"]


def test_two_dumps_in_one_file():
    name = "jdk6-agent-two-dumps.hprof.xz"
    first, second = (heap.histogram(path_of(name), which=which) for which in (1, 2))
    both = needs.expected(name)["peers"]["hprof-slurp"]
    assert first.dumps_in_file == 2
    assert all(first.counts[key] + second.counts[key] == both[key] for key in first.counts)
    with pytest.raises(InvalidRequest, match="holds 2"):
        heap.histogram(path_of(name), which=3)


@pytest.mark.parametrize("name", ["jdk17-aarch64.hprof.xz", "android19-dialer.hprof.xz"])
def test_a_partial_dump_is_analysed_as_far_as_it_goes(tmp_path, name):
    data, cut = needs.real_dump(name), tmp_path / "cut"
    totals = []
    for end in (len(data) - 300_000, len(data) - 100_001, len(data) - 9):
        cut.write_bytes(gzip.compress(data[:99]) + gzip.compress(data[99:end], 1))
        result = heap.Heap(cut).analyze()
        assert result.partial and result.reachable_bytes > result.total_bytes / 2
        totals.append(result.total_bytes)
    assert totals[0] < totals[1] < totals[2] == heap.histogram(path_of(name)).total_bytes


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"GIF89a" + bytes(99), "not an HPROF"),
        (b"PK\3\4" + bytes(99), "zip archive whose list of files cannot be read"),
        (wire.hprof_header(), "before any heap record"),
        (
            wire.hprof_header() + wire.record(0x1C, b"\5\0\0\0\1\x7f") + wire.END,
            "tag 0x7f at byte 45, after tag 0x05 at byte 40",
        ),
        (
            wire.hprof_header() + wire.record(0x1C, b"\x22" + b"\xff" * 16) + wire.END,
            "overruns its segment at byte 40",
        ),
    ],
)
def test_a_corrupt_dump_gets_the_offset_and_the_cause(tmp_path, data, words):
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(BadDump, match=words):
        heap.Heap(tmp_path / "bad")


def test_random_damage_gives_an_answer_or_one_error(tmp_path):
    original, chance, answered = needs.real_dump("jdk6-agent-small.hprof.xz"), random.Random(5), 0
    for round_ in range(40):
        data = bytearray(original)
        for _ in range(chance.choice([1, 5, 30])):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 2, 0x20, 0x80, 0xFF])
        (damaged := tmp_path / str(round_)).write_bytes(data)
        try:
            heap.Heap(damaged).analyze()
            heap.export(damaged, tmp_path / "out", redact=True)
            answered += 1
        except BadDump:
            pass
    assert 3 < answered < 40
