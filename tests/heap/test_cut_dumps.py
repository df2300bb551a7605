"""What a dump shows of the objects that were cut off it."""

import pytest

from ddms_server import NotFound, heap
from tests.support.art import Art

ABSENT = 0x7654_3210  # the id of no object


def cut_short(path):
    """Return the dump without the record that ends it."""
    path.write_bytes(path.read_bytes()[:-9])
    return path


def test_what_a_dump_lacks_is_missing_and_not_null(tmp_path, ddms):
    art = Art()
    art.define("java.util.ArrayList", elementData="L", size="I")
    art.define("java.util.HashMap", table="L", size="I")
    art.define("java.util.HashMap$Node", key="L", value="L", next="L")
    art.define("Order", lost="L", unset="L", rows="L")
    rows = art.new("java.util.ArrayList", elementData=ABSENT, size=3)
    order = art.new("Order", lost=ABSENT, unset=0, rows=rows)
    array = art.array(ABSENT, 0)
    entry = art.new("java.util.HashMap$Node", key=array, value=ABSENT, next=0)
    table = art.root(art.new("java.util.HashMap", table=art.array(entry), size=1))
    path = cut_short(art.save(tmp_path / "a.hprof"))

    dump = heap.Heap(path)
    shown = dump.show(order)
    lost, unset, listed = shown.to_json()["fields"]
    assert lost == {"name": "lost", "value": None, "missing": True}
    assert unset == {"name": "unset", "value": None}
    assert listed["length"] is None  # and not 0
    assert [e.value and e.value.class_ for e in dump.show(array).entries] == ["(missing)", None]
    assert dump.show(table).entries[0].value.class_ == "(missing)"
    assert shown.path[0].via == "held by the dump's missing part"
    assert dump.why(order)[0].name == "Order held by the dump's missing part"
    analysis = dump.analyze()
    assert (analysis.sparse_collections, analysis.shows_capacity) == ([], False)
    said = ddms("show", path, hex(order)).stdout
    assert "lost = (missing)" in said and "unset = null" in said


def test_a_static_whose_object_was_cut_off_is_not_called_empty(tmp_path):
    art = Art()
    art.define("Shop", statics={"LOST": ABSENT, "UNSET": 0})
    dump = heap.Heap(cut_short(art.save(tmp_path / "a.hprof")))
    for ask in (dump.show, dump.why):
        with pytest.raises(NotFound, match="missing from the dump"):
            ask("Shop.LOST")
        with pytest.raises(NotFound, match="holds no object"):
            ask("Shop.UNSET")
