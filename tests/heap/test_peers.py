"""Single objects, against VisualVM's library and DevTools' engine."""

import json
import lzma
import subprocess
from collections import Counter, defaultdict

import pytest

from ddms_server import heap
from tests.support import devtools, jvm, needs

NODES = """
import fs from 'node:fs';
import {parse} from 'heap-snapshot-toolkit';
const snapshot = await parse(fs.createReadStream(process.argv[1], 'utf8'));
const found = [];
for (const nodes = snapshot.allNodes(); nodes.hasNext(); nodes.next()) {
  const node = nodes.item(), properties = [], retainers = [];
  if (node.type() !== 'object') continue;
  for (const edges = node.edges(); edges.hasNext(); edges.next()) {
    const edge = edges.item();
    if (edge.type() === 'property') properties.push([edge.name(), edge.node().id()]);
  }
  for (const edges = node.retainers(); edges.hasNext(); edges.next()) {
    retainers.push(edges.item().node().id());
  }
  found.push([node.id(), node.selfSize(), node.retainedSize(), properties, retainers]);
}
console.log(JSON.stringify(found));
"""


def number(item):
    return int(item.id, 16)


def as_visualvm_reads(field):
    if hasattr(field, "id"):
        return float(number(field))
    if isinstance(field.value, str):
        return float(ord(field.value) if len(field.value) == 1 else field.value)
    return float(field.value or 0)


@pytest.mark.parametrize("name", ["jdk6-x64", "jdk8-collections", "jdk17-aarch64"])
def test_visualvm(name, tmp_path):
    (path := tmp_path / "a.hprof").write_bytes(needs.real_dump(f"{name}.hprof.xz"))
    theirs = defaultdict(lambda: defaultdict(list))
    for what, own, *rest in jvm.visualvm_rows("ObjectReader", path):
        theirs[what][int(own)].append(rest)
    dump, equal_sizes = heap.Heap(path), Counter()
    assert len(theirs["retained"]) > 150
    for own, [(_, retained)] in theirs["retained"].items():
        shown = dump.show(own, top=None)
        values = ({"true": 1, "false": 0}.get(value, value) for _, value in theirs["field"][own])
        assert list(map(as_visualvm_reads, shown.fields)) == pytest.approx(
            [*map(float, values)], nan_ok=True, rel=1e-12
        )
        referrers = {int(source) for source, _ in theirs["referrer"][own]}
        loaded = {number(each) for each in shown.referrers if each.name == "<loader>"}
        assert set(map(number, shown.referrers)) - loaded == referrers - loaded
        if shown.reachable:
            equal_sizes[shown.retained_bytes == int(retained)] += 1
    # It counts class objects otherwise, and without compressed references a shorter array header.
    assert equal_sizes[True] >= (0.6 if name == "jdk6-x64" else 0.95) * equal_sizes.total()

    threads = {number(thread): thread for thread in dump.threads()}
    assert theirs["frame"] and theirs["local"]
    for own, frames in theirs["frame"].items():
        ours = [[frame.function, str(frame.line or 0)] for frame in threads[own].frames]
        assert ours[: len(frames)] == [[f.replace("+0x", "/0x"), line] for f, line in frames]
    for own, held in theirs["local"].items():
        for depth, local in held:
            assert int(local) in map(number, threads[own].frames[int(depth)].locals)


@pytest.mark.parametrize("name", ["chrome-1", "old-v8"])
def test_devtools(name, tmp_path):
    path = tmp_path / "a.heapsnapshot"
    path.write_bytes(
        lzma.decompress(needs.corpus(f"snapshots/{name}.heapsnapshot.xz").read_bytes())
    )
    command = [needs.program("node"), "--input-type=module", "-e", NODES, path]
    theirs = json.loads(subprocess.check_output(command, cwd=devtools.folder()))
    dump = heap.Heap(path)
    rows = dump.sql("select id, shallow_bytes, retained_bytes, reachable from objects")
    sizes = {
        row["id"]: (row["shallow_bytes"], row["retained_bytes"]) for row in rows if row["reachable"]
    }
    assert len(theirs) > 200
    differing = [each for each in theirs if sizes.get(each[0], (*each[1:3],)) != (*each[1:3],)]
    # In the old snapshot a Window differs: DevTools gives its NativeContext to the root.
    assert len(differing) <= 1 and all(sizes[own][1] > size for own, _, size, *_ in differing)
    for own, _, _, properties, retainers in theirs[:: len(theirs) // 100]:
        shown = dump.show(own, top=None)
        fields = [[field.name, number(field)] for field in shown.fields]
        assert [each for each in properties if each not in fields] == []
        is_group = {each for each in retainers if dump.show(each, top=0).shallow_bytes == 0}
        assert set(map(number, shown.referrers)) - is_group == set(retainers) - is_group
