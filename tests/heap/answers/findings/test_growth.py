"""`diff` names who holds more, and findings say where their objects were made."""

import subprocess

import pytest

from ddms_server import heap
from tests.support import needs
from tests.support.art import Art

NODE = """
const state = { cache: new Map(), log: [] };
function remember(round) {
  for (let i = 0; i < 500; i++) state.log.push({ round, words: new Array(50).fill("a") });
}
process.argv.slice(2).forEach((file, round) => {
  for (let i = 0; i < 3000 * Math.min(round + 1, 2); i++) state.cache.set(i, Array(200).fill("b"));
  remember(round);
  require("v8").writeHeapSnapshot(file);
});
"""
PYTHON = """\
import sys
KEPT = []
def make():
    return bytes(4000)
KEPT += [make() for _ in range(2000)]
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def dumps(tmp_path):
    def made(number, cached, logged, package="shop"):
        art = Art()
        art.array(*[0] * number)  # so that no id stays
        art.define("java.util.ArrayList", elementData="L", size="I")
        art.define(f"{package}.Entry", data="L")

        def entries(count, size):
            items = [art.new(f"{package}.Entry", data=art.bytes(bytes(size))) for _ in range(count)]
            return art.new("java.util.ArrayList", elementData=art.array(*items), size=count)

        statics = {"CACHE": entries(cached, 5000), "LOG": entries(logged, 100)}
        art.define(f"{package}.Shop", statics=statics)
        return art.save(tmp_path / f"{package}{number}", time_ms=1000 + number)

    return made


def test_holders_lead_and_a_budget_names_them(ddms, dumps):
    old, new = dumps(1, 10, 10), dumps(2, 110, 110)
    found = ddms.json("diff", old, new)["holders"]
    assert [(each["name"], each["bytes_delta"], each["entries_delta"]) for each in found] == [
        ("Shop.CACHE", 100 * (4 + 12 + 5016), 100),
        ("Shop.LOG", 100 * (4 + 12 + 112), 100),
    ]
    assert [step["via"] for step in found[0]["path"]] == ["class", "CACHE"]
    said = ddms("diff", old, new, "--max-growth", "100KB", status=3)
    verdict, headline, _, sizes, *_ = said.stdout.splitlines()
    assert verdict.startswith("Unknown: it gained 503.9 KiB, but two dumps cannot tell")
    assert headline == "Shop.CACHE +491.4 KiB, +100 entries"
    assert sizes == "  in each dump: 49.2 KiB, 540.6 KiB"
    assert (
        said.stderr
        == "ddms: the heap grew 503.9 KiB, most in Shop.CACHE, over --max-growth 97.7 KiB\n"
    )


def test_three_dumps_find_a_slow_leak_beside_a_cache(ddms, daemon, dumps):
    files = [dumps(1, 10, 10), dumps(2, 900, 20), dumps(3, 900, 30)]
    result = heap.diff(*files)
    assert [(each.name, each.entries_delta) for each in result.holders] == [("Shop.LOG", 20)]
    ids = [ddms.json("import", file)["id"] for file in files]
    remote = {"DDMS_TOKEN": daemon.contact["token"]}
    assert ddms.json("diff", *ids, "--url", daemon.api, env=remote) == result.to_json()


def test_dumps_that_do_not_belong_together_get_a_warning(ddms, dumps):
    old, new, other = dumps(1, 1, 1), dumps(2, 2, 2), dumps(3, 3, 3, "blog")
    assert heap.diff(old, new).warnings == []
    assert "the earliest goes first" in ddms("diff", new, old).stderr
    assert "different programs" in ddms("diff", old, other).stderr


def test_imported_dumps_are_ordered_by_their_contents(ddms, dumps):
    old, new = dumps(1, 1, 1), dumps(2, 2, 2)
    later, earlier = (ddms.json("import", file)["id"] for file in (new, old))
    assert "goes first" not in ddms("diff", earlier, later).stderr
    assert heap.diff(new, old, dumps(3, 3, 3)).true_order == [1, 0, 2]
    assert heap.diff(old, new).true_order is None
    grown = heap.diff(old, new).holders[0]
    before, after = heap.Heap(old).show(grown.earlier_id), heap.Heap(new).show(grown.id)
    assert [step.via for step in before.path] == [step.via for step in after.path]


def test_node_with_traced_allocations(tmp_path):
    (script := tmp_path / "server.js").write_text(NODE)
    files = [tmp_path / f"{number}.heapsnapshot" for number in range(3)]
    subprocess.run([needs.program("node"), "--track-heap-objects", script, *files], check=True)
    first = heap.diff(*files).holders[0]
    assert (first.name, first.entries_delta) == ("state.log", 1000)
    assert heap.diff(*files[:2]).holders[0].name == "state.cache"
    backwards = heap.diff(*files[::-1])
    assert (backwards.true_order, backwards.holders[0]) == ([2, 1, 0], first)
    assert heap.Heap(files[0]).analyze().suspects[0].allocated_at == "server.js:6"


@pytest.mark.parametrize(("options", "place"), [([], None), (["--trace-allocations"], "app.py:4")])
def test_python_with_traced_allocations(dumper, tmp_path, options, place):
    (script := tmp_path / "app.py").write_text(PYTHON)
    first = heap.Heap(dumper.python("app", script, *options)).analyze().suspects[0]
    assert (first.name, first.allocated_at) == ("__main__.KEPT", place)


def test_growth_is_not_charged_to_a_larger_key_that_is_steady(tmp_path):
    script = """
    const fill = (list, count) => { while (count--) list.push(new Array(100).fill("a")); };
    globalThis.by = new Map([["steady", []], ["leaking", []]]);
    fill(by.get("steady"), 20000);
    for (const file of process.argv.slice(1)) {
      fill(by.get("leaking"), 1000);
      require("v8").writeHeapSnapshot(file);
    }
    """
    files = [tmp_path / "1.heapsnapshot", tmp_path / "2.heapsnapshot"]
    subprocess.run([needs.program("node"), "-e", script, *files], check=True)
    assert heap.diff(*files).holders[0].name == "globalThis.by"
