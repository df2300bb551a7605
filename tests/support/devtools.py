"""Chrome DevTools' heap engine, and a plain reading of a `.heapsnapshot`."""

import json
import subprocess
from collections import defaultdict

from playwright.sync_api import sync_playwright

from tests.support import needs

SUMMARY = """
import fs from 'node:fs';
import {parse} from 'heap-snapshot-toolkit';
const snapshot = await parse(fs.createReadStream(process.argv[1], 'utf8'));
const all = Object.values(snapshot.getAggregatesByClassKey(false));
console.log(JSON.stringify(all.map(each => [each.name, each.count, each.self, each.maxRet])));
"""


def folder():
    return needs.folder("DDMS_DEVTOOLS", "node_modules/heap-snapshot-toolkit")


def command(path):
    return [needs.program("node"), "--input-type=module", "-e", SUMMARY, path]


def summary(path):
    """Count, size and retained size by class name. DevTools lists a name once for each script."""
    totals = defaultdict(lambda: [0, 0, 0])
    for name, *figures in json.loads(subprocess.check_output(command(path), cwd=folder())):
        totals[name] = [a + b for a, b in zip(totals[name], figures, strict=True)]
    return dict(totals)


def snapshot_of_page(script, folder):
    """Chromium's, of a page that has run the text as its `page.js`."""
    (folder / "page.js").write_text(script)
    (folder / "page.html").write_text("<body><script src=page.js></script>")
    with sync_playwright() as playwright, (path := folder / "page").open("w") as file:
        page = playwright.chromium.launch(executable_path=needs.program("chromium")).new_page()
        page.goto((folder / "page.html").as_uri())
        session = page.context.new_cdp_session(page)
        session.on("HeapProfiler.addHeapSnapshotChunk", lambda event: file.write(event["chunk"]))
        session.send("HeapProfiler.takeHeapSnapshot")
    return path


def objects(path, *, weak_slots_are_numbers=False):
    """By id: type, name, size, native size, and the sorted edges to other nodes with an id."""
    whole = json.loads(path.read_bytes())
    meta, strings = whole["snapshot"]["meta"], whole["strings"]
    fields, flat = meta["node_fields"], whole["nodes"]
    width, edges = len(fields), iter(zip(*[iter(whole["edges"])] * 3, strict=True))
    nodes = [dict(zip(fields, row, strict=True)) for row in zip(*[iter(flat)] * width, strict=True)]
    found = {}
    for node in nodes:
        kind, own = meta["node_types"][0][node["type"]], []
        for _ in range(node["edge_count"]):
            number, name, to = next(edges)
            edge_type = meta["edge_types"][0][number]
            is_slot = weak_slots_are_numbers and (edge_type, kind) == ("weak", "array")
            name = str(name) if is_slot or edge_type in ("element", "hidden") else strings[name]
            if nodes[to // width]["id"]:
                own.append((edge_type, name, nodes[to // width]["id"]))
        if node["id"]:
            assert node["id"] not in found
            sizes = node["self_size"], node.get("native_size", 0)
            found[node["id"]] = (kind, strings[node["name"]], *sizes, sorted(own))
    assert next(edges, None) is None
    assert (len(nodes), len(whole["edges"]) // 3) == (
        whole["snapshot"]["node_count"],
        whole["snapshot"]["edge_count"],
    )
    return found
