"""Real snapshots from Node and Chromium, against DevTools' engine."""

import json
import subprocess
from pathlib import Path

import pytest

from ddms_server import DumpFailed, heap
from tests.support import devtools, needs

LEAKY = Path(devtools.__file__).with_name("leaky.js")
PAGE = """
window.kept = [];
for (let i = 0; i < 300; i++) {
  const row = document.createElement("div");
  row.innerHTML = `<span title="hunter2">${i}</span>`;
  kept.push(document.body.appendChild(row));
  row.remove();
}
window.urlParser = document.createElement("a");
"""
SMALL = {
    "snapshot": {
        "meta": {
            "node_fields": ["id", "edge_count", "name", "type", "self_size"],
            "node_types": ["number", "number", "string", ["object", "synthetic"], "number"],
            "edge_fields": ["to_node", "type", "name_or_index"],
            "edge_types": ["node", ["weak", "property"], "string_or_number"],
        },
        "node_count": 4,
        "edge_count": 3,
    },
    "nodes": [1, 1, 0, 1, 0, 3, 2, 1, 0, 10, 5, 0, 2, 0, 5 << 30, 7, 0, 3, 0, 1000],
    "edges": [5, 1, 4, 10, 1, 4, 15, 0, 4],
    "strings": ["", 'A "]}\\', "Strongly", "Weakly", "field"],
}


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("node") / "heap" for _ in range(2)]
    subprocess.run([needs.program("node"), LEAKY, "10000", *paths], check=True)
    return paths


def figures(analysis):
    return {r.name: [r.instances, r.shallow_bytes, r.retained_bytes] for r in analysis.classes}


def assert_agrees_with_devtools(path):
    ours, theirs = figures(heap.Heap(path).analyze()), devtools.summary(path)
    assert {name: row[:2] for name, row in ours.items()} == {
        name: row[:2] for name, row in theirs.items()
    }
    return ours, theirs


def test_counts_and_sizes_are_devtools(snapshots):
    ours, theirs = assert_agrees_with_devtools(snapshots[1])
    for name in ("Session", "{name}", "Map", "Owner", "WeakMap", "WeakRef"):
        assert ours[name] == theirs[name]
    assert ours["Session"][0] == 20_000
    assert ours["Owner"][2] > 400_000 > ours["WeakMap"][2] + ours["WeakRef"][2]


def test_analyze_names_the_leak(ddms, snapshots):
    first = json.loads(ddms("analyze", snapshots[1], "--json").stdout)["suspects"][0]
    assert first["class"] == "Map"
    assert [step["via"] for step in first["path"]] == ["global", "registry", "sessions"]
    assert "Session" in [row["name"] for row in first["holds"]]
    assert "holds 20,000 of Function" in ddms("why", snapshots[1], "Function").stdout
    assert "Function Session" in ddms("why", snapshots[1], "Function Session").stdout
    assert ".sessions -> Map" in ddms("why", snapshots[1], f"@{int(first['id'], 16)}").stdout


def test_export_keeps_ids_and_weak_edges_for_diff(snapshots, tmp_path):
    heap.export(snapshots[0], tmp_path / "out")
    ours = devtools.objects(tmp_path / "out")
    assert ours == devtools.objects(snapshots[0])
    assert any(edge[0] == "weak" for *_, edges in ours.values() for edge in edges)
    rows = {row.name: row for row in heap.diff(tmp_path / "out", snapshots[1]).classes}
    for name in ("Session", "{name}"):
        assert (rows[name].instances_delta, rows[name].new_instances) == (10_000, 10_000)
    with pytest.raises(Exception, match="cannot be HPROF"):
        heap.export(snapshots[0], tmp_path / "out.hprof")


def test_ids_tell_the_order_within_one_process_alone(snapshots, tmp_path):
    assert heap.diff(*snapshots[::-1]).true_order == [1, 0]
    subprocess.run([needs.program("node"), LEAKY, "100", tmp_path / "other"], check=True)
    result = heap.diff(snapshots[1], tmp_path / "other")
    assert (result.true_order, result.classes[0].new_instances) == (None, None)


def test_redaction_drops_the_strings_alone(snapshots, tmp_path):
    heap.export(snapshots[0], tmp_path / "out", redact=True)
    assert b"hunter2" in snapshots[0].read_bytes()
    assert b"hunter2" not in (tmp_path / "out").read_bytes()
    before, after = (heap.Heap(path).analyze() for path in (snapshots[0], tmp_path / "out"))
    assert figures(before)["Session"] == figures(after)["Session"]
    assert (before.total_bytes, before.suspects[0].path) == (
        after.total_bytes,
        after.suspects[0].path,
    )


def test_a_page_with_detached_elements(tmp_path):
    path = devtools.snapshot_of_page(PAGE, tmp_path)
    ours, _ = assert_agrees_with_devtools(path)
    assert ours["Detached <div>"][0] == 300
    [leak] = heap.Heap(path).analyze().leaks
    assert (leak.name, leak.instances, leak.reason) == ("window.kept", 300, "a detached DOM tree")
    heap.export(path, tmp_path / "out", redact=True)
    assert b"hunter2" not in (tmp_path / "out").read_bytes()


@pytest.mark.parametrize("style", [{}, {"indent": 2, "sort_keys": True}])
def test_fields_are_found_by_name_and_weak_edges_retain_nothing(tmp_path, style):
    (tmp_path / "small").write_text(json.dumps(SMALL, **style), "utf-8-sig", newline="\r\n")
    assert figures(heap.Heap(tmp_path / "small").analyze()) == {
        'A "]}\\': [1, 10, 10 + (5 << 30)],
        "Strongly": [1, 5 << 30, 5 << 30],
        "Weakly": [1, 1000, 0],
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0, 1000]", "0, 10.5]", "has b'.5"),
        ("0, 1000]", "0, -1]", "has b'-1"),
        ("0, 1000]", "0]", "should have 4 runs of 5 whole numbers"),
        ('"edges": [5', '"edges": [6', "middle of a node"),
        ('"edges": [5', '"edges": [20', "`to_node` is out of range"),
        ("[1, 1, 0", "[1, 1, 9", "`name` is out of range"),
        ("[1, 1, 0", "[1, 0, 0", "have 2 edges, and its header says 3"),
        ('"node_count": 4', '"node_count": 4000000000', "too short"),
        ('"self_size"', '"size"', "no field `self_size`"),
        ('"strings"', '"words"', "no `strings`"),
    ],
)
def test_damage_is_named(tmp_path, old, new, message):
    (tmp_path / "bad").write_text(json.dumps(SMALL).replace(old, new))
    with pytest.raises(heap.BadDump, match=message):
        heap.histogram(tmp_path / "bad")


@pytest.mark.usefixtures("slow")
def test_a_cut_anywhere_is_called_one(tmp_path):
    text = json.dumps(SMALL)
    for length in range(len('{"snapshot":'), len(text)):
        (tmp_path / "cut").write_text(text[:length])
        with pytest.raises(heap.BadDump, match="cut off"):
            heap.histogram(tmp_path / "cut")


def test_the_store_knows_a_whole_one_from_a_cut_one(daemon, snapshots):
    whole = daemon.client.import_dump([snapshots[0].read_bytes()], "app")
    assert (whole.format, whole.path.suffix) == ("heapsnapshot", ".heapsnapshot")
    assert daemon.client.analyze(whole)["tree"]["children"]
    with pytest.raises(DumpFailed, match="cut off"):
        daemon.client.import_dump([snapshots[0].read_bytes()[:-5000]], "app")
