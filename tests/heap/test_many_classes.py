"""Classes are kept as columns, so that a million of them are quick to read."""

import dataclasses
import json

import numpy as np

from ddms_server import heap
from ddms_server.heap.class_rows import ClassRows, differing
from ddms_server.heap.formats.hprof.class_table import ClassTable
from ddms_server.heap.formats.hprof.records import Records
from ddms_server.heap.namesakes import Namesakes
from ddms_server.heap.results import ClassRow
from tests.support.art import Art
from tests.support.many_classes import many_classes


def test_namesakes_are_found_by_name():
    namesakes = Namesakes(["b", "a", "b", "c", "b"])
    assert (namesakes.named("b"), namesakes.named("d")) == ([0, 2, 4], [])
    assert namesakes.firsts.tolist() == [0, 1, 0, 3, 0]
    assert namesakes.firsts_of(["c", "d", "b"]).tolist() == [3, -1, 0]


def test_rows_in_columns_read_as_a_list_does():
    listed = [ClassRow("caf\xe9", 1, 16), ClassRow("\ud800", 2, 48), ClassRow("", 3, 8)]
    rows = ClassRows.of(ClassRow, [row.name for row in listed], [1, 2, 3], [16, 48, 8])
    assert (list(rows), rows[-1], rows[1:]) == (listed, listed[-1], listed[1:])
    assert rows == listed and rows != listed[:2]
    assert rows.to_json() == list(map(vars, listed))


def test_fields_follow_those_of_subclasses(tmp_path):
    art = Art()
    art.define("Base", parent=None, flag="Z", first="L")
    art.define("Middle", "Base", count="J")
    art.define("Last", "Middle", second="L", statics={"a": 0, "a#": ("J", 7)})
    table = ClassTable(Records(np.fromfile(art.save(tmp_path / "dump"), np.uint8), which=1))
    base, last = table.kind_named("Base"), table.kind_named("Last")
    slots = table.slots(np.array([base, last]), is_meant=table.fields.codes == 2)
    assert slots.kinds.tolist() == [base, last, last]
    assert slots.offsets.tolist() == [1, 0, 4 + 8 + 1]
    assert table.statics_of(last) == {"a": (2, 0), "a'": (11, 7)}


def test_classes_of_one_name_share_a_row(tmp_path):
    dump = many_classes(tmp_path / "dump", 60, per_loader=10, name_count=10)
    with heap.Heap(dump) as opened:
        analysis = opened.analyze()
    rows = {row.name: (row.instances, row.shallow_bytes) for row in analysis.classes}
    assert (rows["a.C0"], rows["a.C1"]) == ((6, 6 * 24), (6, 6 * 32))
    assert [(leak.reason, leak.instances) for leak in analysis.leaks] == [
        ("a superseded class loader", 5)
    ]


def test_a_program_gets_its_rows_in_a_list(tmp_path):
    dump = many_classes(tmp_path / "dump", 20)
    with heap.Heap(dump) as opened:
        results = heap.histogram(dump), opened.analyze(), opened.analyze(tree=True)
    for result in results:
        assert type(result.classes) is list
        assert len(json.loads(json.dumps(dataclasses.asdict(result)))["classes"]) == 22


def test_rows_that_never_change_are_left_out_of_a_comparison():
    def table(**sizes):
        return ClassRows.of(ClassRow, sizes, [1] * len(sizes), list(sizes.values()))

    tables = [
        table(same=8, named=8, grown=8, gone=8, back=8),
        table(back=16, gone=8, grown=8, named=8, same=8),
        table(new=8, grown=24, same=8, named=8, back=8),
    ]
    kept = differing(tables, and_named=["named", "unknown"])
    assert kept == [[row for row in each if row.name != "same"] for each in tables]
