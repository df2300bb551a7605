"""Objects of real JVMs, against what the program itself says of them; and Android's, made up."""

import struct

import pytest

from ddms_server import NotFound, heap
from tests.support.art import Art

JDKS = [None, "DDMS_JDK_8", "DDMS_JDK_NEWEST"]
UNORDERED = ("Hash", "Set", "Properties", "Map", "Sized", "Priority", "Synchronized")


def spelt(shown):
    def text(item):
        return item.text if item else "null"

    pairs = [(text(entry.key), text(entry.value)) for entry in shown.entries]
    return ["=".join(pair) if shown.has_keys else pair[1] for pair in pairs]


def printed(values, kind):
    return [line.removeprefix(kind).strip() for line in values.printed if line.startswith(kind)]


@pytest.mark.parametrize("jdk", JDKS)
def test_texts_and_collections_are_as_java_prints_them(values_on, jdk):
    values = values_on(jdk)
    dump = heap.Heap(values.dump)
    assert spelt(dump.show("Values.TEXTS")) == printed(values, "text ")
    assert spelt(dump.show("Values.BYTES")) == ["n\xe9e", None, None]
    collections = dump.show("Values.COLLECTIONS").entries
    assert len(collections) >= 40
    for entry, expected in zip(collections, printed(values, "collection"), strict=True):
        shown, expected = dump.show(entry.value), expected.split()
        is_ordered = not any(word in shown.class_ for word in UNORDERED) or any(
            word in shown.class_ for word in ("Linked", "Tree", "Skip")
        )
        order = list if is_ordered else sorted
        assert (order(spelt(shown)), shown.length) == (order(expected), len(expected)), shown.class_
        page = dump.show(entry.value, skip=5, top=3)
        assert (page.entries, page.length) == (shown.entries[5:8], shown.length)
    colliding = dump.show("Values.CACHE")
    assert sorted(entry.value.text for entry in colliding.entries) == sorted(
        f"k{n}" for n in range(50)
    )


@pytest.mark.parametrize("jdk", JDKS)
def test_the_thread_that_ran_out_of_memory(values_on, jdk):
    first, *others = heap.Heap(values_on(jdk).dump).threads()
    assert (first.name, first.out_of_memory) == ("report-worker", True)
    assert "main" in [each.name for each in others]
    assert not any(each.out_of_memory or each.retained_bytes > 1 << 20 for each in others)
    [frame] = [each for each in first.frames if each.function == "Values.fill"]
    rows = frame.locals[0]
    assert (frame.file, rows.class_) == ("Values.java", "java.util.LinkedList")
    assert rows.length << 19 < rows.held_bytes <= first.retained_bytes < (rows.length + 2) << 19


def test_fields_statics_and_referrers(values):
    dump = heap.Heap(values)
    order = dump.show(dump.show("Values.ORDERS").entries[0].value)
    fields = {
        field["name"]: field.get("text", field.get("value")) for field in order.to_json()["fields"]
    }
    assert fields == {
        "id": 0,
        "status": "PAID",
        "note": "n\xe9e \u5546\U0001f600",
        "share": 0.1,
        "ratio": "NaN",
        "grade": "A",
        "paid": True,
        "nothing": None,
        "Values$Base.id": 1,
    }
    assert [(each.class_, each.name, each.weak) for each in order.referrers] == [
        ("java.lang.Object[]", "[0]", False),
        ("java.lang.ref.WeakReference", "referent", True),
    ]
    assert order.dominator.id == order.referrers[0].id
    assert [each.id for each in dump.show(order.dominator).dominates].count(order.id) == 1
    assert {f.name: getattr(f, "value", ...) for f in dump.show("Values").fields}["count"] == 12
    assert spelt(dump.show("Values.NUMBERS")) == ["3", "-1", "4"]
    assert dump.show(int(order.id, 16)) == dump.show(f"@{int(order.id, 16)}") == order


def test_objects_by_name_wildcard_and_superclass(values):
    dump = heap.Heap(values)
    assert len(dump.objects("Order")) == len(dump.objects("Values$Base", subclasses=True)) == 30
    assert "Subclasses of Values$Base have 30" in dump.objects("Values$Base").notes[0]
    assert "interface" in dump.objects("java.util.Map", subclasses=True).notes[0]
    assert dump.why("String")[-1].name.endswith("other paths")
    assert {each.class_ for each in dump.objects("Values$S*")} >= {"Values$Status", "Values$Sized"}
    said = {each.text for each in dump.objects("Exception", subclasses=True)}
    assert said >= {"no stock", "\x1b[31m=1+1"}
    everything = dump.objects("java.lang.String")
    sizes = [each.retained_bytes for each in everything]
    assert sizes == sorted(sizes, reverse=True)
    page = dump.objects("java.lang.String", skip=3, top=4)
    assert (page, page.total) == (everything[3:7], len(everything))
    with pytest.raises(NotFound, match=r"did you mean Values\$Order"):
        dump.objects("Ordr")
    with pytest.raises(NotFound, match="no field ORDER; did you mean ORDERS"):
        dump.show("Values.ORDER")


def test_androids_collections(tmp_path):
    art = Art()
    art.define("java.lang.String", count="I", value="L")
    deleted = art.new("java.lang.Object")
    art.define("android.util.ArrayMap", mArray="L", mSize="I")
    art.define(
        "android.util.SparseArray", statics={"DELETED": deleted}, mKeys="L", mValues="L", mSize="I"
    )
    a, b = (art.new("java.lang.String", count=1, value=art.bytes(each)) for each in (b"a", b"b"))
    keys = art.bytes(struct.pack(">4i", 5, 6, -7, 0), code=10)
    pairs = art.root(art.new("android.util.ArrayMap", mArray=art.array(a, b, 0, a, b, b), mSize=2))
    sparse = art.new(
        "android.util.SparseArray", mKeys=keys, mValues=art.array(a, deleted, b, a), mSize=3
    )
    dump = heap.Heap(art.save(tmp_path / "a"))
    assert spelt(dump.show(pairs)) == ["a=b", "null=a"]
    assert [field.name for field in dump.show(pairs).fields] == ["mArray", "mSize"]
    garbage = dump.show(sparse)
    assert spelt(garbage) == ["5=a", "-7=b"]
    assert (garbage.reachable, garbage.retained_bytes, garbage.path) == (False, 0, [])


def test_a_collection_that_damage_has_made_a_ring(tmp_path):
    art = Art()
    art.define("java.util.LinkedList", first="L", size="I")
    art.define("java.util.LinkedList$Node", item="L", next="L")
    art.define("java.util.Collections$SynchronizedCollection", c="L")
    start = art.new("java.lang.Object")
    ring = art.new("java.util.LinkedList$Node", item=start, next=start + 0x100)
    wrapper = art.new("java.util.Collections$SynchronizedCollection", c=ring + 0x100)
    endless = art.root(art.new("java.util.LinkedList", first=ring, size=10**9))
    dump = heap.Heap(art.save(tmp_path / "a"))
    assert len(dump.show(endless).entries) == 1 and dump.show(wrapper).entries is None


def test_what_a_class_value_holds_is_no_garbage(tmp_path):
    art = Art()
    art.define("java.lang.ClassValue$ClassValueMap", table="L")
    art.new("java.lang.ClassValue$ClassValueMap", table=(kept := art.bytes(bytes(5000))))
    shown = heap.Heap(art.save(tmp_path / "dump")).show(kept)
    assert shown.reachable and shown.path[0].via == "ClassValue"
