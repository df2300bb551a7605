"""What a JVM is told of a holder, and how the places that it saw are shown."""

from ddms_server import heap
from ddms_server.model.lines import Line
from ddms_server.model.sightings import Sightings
from ddms_server.runtimes.jvm.places import place_in
from tests.support.jvm import QUICK_JIT
from tests.support.stock import SOURCE, line_that, probe_of


def test_a_holder_is_described_and_its_samples_are_located(plain_java, daemon, classes):
    jvm, dumps = plain_java(QUICK_JIT, main=("Stock", "idle")), []
    for _ in range(3):
        jvm.ask("4000")
        dumps.append(daemon.client.dump(jvm.target).path)
    probe = heap.diff(*dumps, probes=True).holders[0].probe

    in_code = {(each.line.function, each.offset, each.checksum) for each in probe.bytecodes}
    expected = probe_of(classes).bytecodes
    assert in_code >= {(each.line.function, each.offset, each.checksum) for each in expected}
    assert probe.rare_classes == ["Stock$Item"]
    assert [each.telling for each in probe.arrays if each.class_name == "byte[]"] == [[500]]

    in_the_jdk = place_in("java.util.HashMap", "put", 600)
    without_lines = place_in("org.apache.tiny.Table", "store", 0)
    callers = [without_lines, place_in("Stock", "remember", line_that("adds"))]
    sample = Line(**vars(in_the_jdk), kind="allocates", evidence="sampled", callers=callers)
    with heap.Heap(dumps[-1], code=SOURCE.parent) as opened:
        [shown] = opened.lines([Sightings([sample], seconds=1)])[0].lines
    assert (shown.address, shown.through) == (f"{SOURCE}:{line_that('adds')}", "Table.store")
    assert shown.text.startswith("ITEMS.put(")
