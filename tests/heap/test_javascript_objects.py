"""The objects of a real Node, and of Ark's synthetic raw heaps."""

import subprocess

import pytest

from ddms_server import heap
from tests.support import devtools, needs

PROGRAM = """
class Base {}
class Order extends Base {
  paid = true; map = null;
  constructor(n) { super(); this.name = 'a rather long name, ' + n; }
}
class Cache extends Map {}
class Holder {}
const held = globalThis.held = new Holder(), key = new Order('w');
held.cache = new Cache([['a', new Order(1)], [2, 'two'], ['gone', 'x'], ['c', 3]]);
held.cache.delete('gone');
held.large = new Map(Array.from({length: 3000}, (_, n) => ['k' + n, 'v' + n]));
Object.assign(held, {key, set: new Set(['x', 'y']), list: ['p', 1, 'q', 'p']});
Object.assign(held, {fractions: [0.5, 1.5].map(n => n / 3), none: [], byObject: new Map()});
Object.assign(held, {few: new Map([[1, 2]]), fewKeys: new Set([1]), noWeak: new WeakSet()});
held.counts = new Map(Array.from({length: 50}, (_, n) => [n, n]));
const upTo = (length, of) => Array.from({length}, (_, n) => of(n));
held.mixedSet = new Set(upTo(50, n => n % 2 ? n : 'k' + n));
held.mostlyFlags = new Map(upTo(50, n => [n, n > 2 || {}]));
held.numbersLast = ['p', 1, 2];
held.pushed = upTo(50, String).filter(Boolean);
held.byNumber = new Map(upTo(50, n => [n, {}]));
held.frozen = Object.freeze({a: 'b'});
held.byObject.set(new Base(), new Cache());
held.spaced = new ({'global / ': class {}}['global / '])();
held.error = new (class Oops extends Error {})('boom');
held.long = JSON.parse(JSON.stringify('x'.repeat(5000)));
Object.assign(held, {weakMap: new WeakMap([[key, 'kept']]), weak: new WeakRef(key)});
require('v8').writeHeapSnapshot(process.argv[1]);
"""


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    path = tmp_path_factory.mktemp("node") / "a.heapsnapshot"
    subprocess.run([needs.program("node"), "-e", PROGRAM, path], check=True)
    return path


def test_values_and_collections(snapshot):
    dump = heap.Heap(snapshot)
    held = {field.name: field for field in dump.show(dump.objects("Holder")[0]).fields}

    def entries(name, **page):
        found = dump.show(held[name], **page).entries
        return [
            tuple(item and (item.text or item.class_) for item in (e.key, e.value)) for e in found
        ]

    assert entries("cache") == [("a", "Order"), ("(not recorded)", "two"), ("c", "(not recorded)")]
    assert entries("large", skip=2998) == [("k2998", "v2998"), ("k2999", "v2999")]
    assert held["large"].length == 3000
    assert entries("set") == [(None, "x"), (None, "y")]
    assert [value for _, value in entries("list")] == ["p", "q", "p"]
    assert entries("weakMap") == [("Order", "kept")]
    assert [entry.index for entry in dump.show(held["list"]).entries] == [0, 2, 3]
    assert dump.show(held["long"]).text == "x" * 1024 + "\N{HORIZONTAL ELLIPSIS}"
    assert held["error"].text == "boom"
    order = dump.show(held["key"])
    texts = {field.name: field.text for field in order.fields}
    assert texts.items() >= {"name": "a rather long name, w", "paid": "true", "map": "null"}.items()
    assert ("WeakRef", True) in [(each.class_, each.weak) for each in order.referrers]
    assert "small integers" in order.notes[0]
    assert held["key"].id in [each.id for each in dump.objects("Base", subclasses=True)]
    [thread] = dump.threads()
    assert thread.frames[0].locals


def test_numbers_do_not_read_as_nothing_and_values_show_their_keys(snapshot):
    dump = heap.Heap(snapshot)
    held = {field.name: field for field in dump.show(dump.objects("Holder")[0]).fields}
    unknown = ("fractions", "counts", "few", "fewKeys", "list")
    unknown += ("mixedSet", "mostlyFlags", "numbersLast")
    assert [held[name].length for name in unknown] == [None] * len(unknown)
    assert held["pushed"].length == held["byNumber"].length == 50
    mixed = dump.show(held["mixedSet"], skip=20)
    assert (mixed.length, mixed.entry_count, len(mixed.entries)) == (None, 25, 5)
    assert dump.show(held["frozen"]).entries is None
    assert held["none"].length == held["noWeak"].length == 0
    assert all("length is unknown" in dump.show(held[name]).notes[1] for name in unknown)
    value = dump.show(dump.show(held["large"], skip=2000, top=1).entries[0].value)
    assert value.path[-1].via == value.referrers[0].name == '["k2000"]'
    [entry] = dump.show(held["byObject"]).entries
    assert dump.show(entry.value).path[-1].via == f"[Base {entry.key.id}]"


def test_a_class_opens_though_its_name_ends_in_a_space(snapshot):
    dump = heap.Heap(snapshot)
    for name in ("global / ", "global /"):
        assert {each.class_ for each in dump.objects(name)} == {"global / "}
        assert dump.why(name)


def test_tables(snapshot):
    dump = heap.Heap(snapshot)
    names = dump.sql('select text from "Order" o join strings s on s.id = o.name order by 1')
    assert [row["text"][-3:] for row in names] == [", 1", ", w"]
    query = """select count(*) as n from Holder h
        join entries e on e.id = h.large join strings k on k.id = e.key"""
    assert dump.sql(query) == [{"n": 3000}]
    paid = dump.sql('select text from "Order" o join scalars s on s.id = o.paid')
    assert paid == [{"text": "true"}] * 2
    assert dump.sql('select count(*) as n from "Order" where paid') == [{"n": 2}]


@pytest.mark.parametrize("version", ["60v1", "70v1", "70v2"])
def test_a_raw_heaps_references_are_those_of_the_vendors_translation(version):
    theirs = devtools.objects(needs.corpus(f"rawheap/synthetic_{version}.heapsnapshot"))
    dump = heap.Heap(needs.corpus(f"rawheap/synthetic_{version}.rawheap"))
    rows = dump.sql("select source, target, weak from refs where source != 1")
    assert sorted(tuple(row.values()) for row in rows) == sorted(
        (source, target, kind == "weak")
        for source, (*_, edges) in theirs.items()
        for kind, _, target in edges
        if source != 1
    )
    array = dump.show(dump.objects("js_array" if version < "7" else "JSArray")[0])
    [store] = [field for field in array.fields if field.name == "Elements"]
    slots = [target for _, name, target in theirs[int(store.id, 16)][-1] if name != "hclass"]
    assert sorted(int(entry.value.id, 16) for entry in array.entries) == sorted(slots) != []
    assert [thread.name for thread in dump.threads()] == ["main"]
