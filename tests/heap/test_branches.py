"""The dominator tree, opened to any depth."""

import pytest

from ddms_server import NotFound
from ddms_server.heap import Heap
from tests.support.art import Art


def rows(branches):
    return [(each.class_, each.instances, each.levels) for each in branches]


def test_groups_open_level_by_level(tmp_path):
    art = Art(classes_are_roots=False)
    art.define("Shop", orders="L", logo="L", spare="L")
    art.define("Order", line="L")
    art.define("Line", note="L")
    lines = [art.new("Line", note=art.bytes(bytes(100 + 8 * n))) for n in range(60)]
    orders = art.array(*(art.new("Order", line=line) for line in lines))
    spare = art.new("Order", line=art.new("Line"))  # of the same classes, under another object
    art.root(art.new("Shop", orders=orders, logo=art.bytes(bytes(5000)), spare=spare))
    garbage = art.new("Order")
    heap = Heap(art.save(tmp_path / "a"))

    shop = heap.dominators(heap.dominators().parts[0].id)
    assert rows(shop.trail) == [("all", 1, 0)] and not shop.members
    assert rows(shop.parts) == [("java.lang.Object[]", 1, 0), ("byte[]", 1, 0), ("Order", 1, 0)]
    assert rows(heap.dominators(shop.branch.id, skip=1, top=1).parts) == [("byte[]", 1, 0)]

    opened = heap.dominators(orders)
    for expected in [("Order", 60, 1), ("Line", 60, 2), ("byte[]", 60, 3)]:
        assert rows(opened.parts) == rows(opened.branch.children) == [expected]
        [part] = opened.parts
        opened = heap.dominators(part.id, levels=part.levels, top=2)
        assert opened.branch.retained_bytes == part.retained_bytes
    assert [each.length for each in opened.members] == [572, 564] and not opened.part_count
    assert [each.class_ for each in opened.trail][-3:] == ["java.lang.Object[]", "Order", "Line"]
    assert heap.dominators(lines[0], levels=10**9).branch.instances == 60
    with pytest.raises(NotFound, match="not held strongly"):
        heap.dominators(garbage)


def test_the_end_of_a_long_chain(tmp_path):
    art = Art(classes_are_roots=False)
    art.define("Link", next="L")
    links = [art.bytes(bytes(1000))]
    for _ in range(5000):
        links.append(art.new("Link", next=links[-1]))
    art.root(links[-1])
    opened = Heap(art.save(tmp_path / "a")).dominators(links[1])
    assert rows(opened.parts) == [("byte[]", 1, 0)]
    assert [each.id for each in opened.trail] == [hex(each) for each in links[13:1:-1]]
