"""SQL: a field compares and adds as the number or the text that it holds, and joins as an id."""

import subprocess

import pytest

from ddms_server import InvalidRequest, heap
from tests.support import needs
from tests.support.art import Art

# Each query gives one value. The orders are (tea, 5), (tea, 7), (jam, 30) and (null, null).
ANSWERS = {
    "select sum(price) from Item": 42,
    "select count(*) from Item where label = 'tea'": 2,
    "select count(*) from Item where price in (5, 30) and label like 't%'": 1,
    "select label from Item group by label order by sum(price) desc limit 1": "jam",
    "select max(price) from Item": 30,
    "select count(distinct label) from Item": 2,
    "select count(*) from Item where label is null": 1,
    "select count(*) from Item where spare = 'x' or spare > 1": 0,
    "select count(*) from Item a join Item b on a.label = b.label": 5,
    "select count(*) from Item a join Item b using (label)": 5,
    "with t(p) as (select price from Item) select sum(p) from t": 42,
    "select sum(price) over () from (from Item) limit 1": 42,
    "select price as mixed from Item order by mixed desc limit 1": 30,
    # As ids
    "select max(text) from Item join strings s on s.id = label": "tea",
    "select sum(number) from Item, scalars s where price = s.id": 42,
    "select count(*) from strings where id in (select label from Item)": 3,
    "select count(*) from strings s where exists (from Item where label = s.id)": 3,
    "with t as (select label n from Item) select min(text) from t join strings on id = n": "jam",
    "select count(*) from Item i join refs r on r.target = i.label and r.source = i.id": 4,
    "select count(*) from Item i join strings s on s.id = coalesce(i.label, i.spare)": 3,
    "select count(*) from (select label from Item intersect select id from strings)": 3,
    "select count(distinct id(label)) from Item": 3,
    "select count(owner) from Item": 4,
    # Both ways
    "select sum(price) from Item join objects o on o.id = price where price > 5": 37,
    "select text from Item i join strings s on s.id = i.label where i.label < 'k'": "jam",
    "select sum(p) from (select price p, id(price) own from Item) join scalars on id = own": 42,
}


@pytest.fixture(scope="module")
def items(tmp_path_factory):
    art = Art()
    art.define("java.lang.String", count="I", value="L")
    art.define("java.lang.Number")
    art.define("java.lang.Integer", "java.lang.Number", value="I")
    art.define("shop.Owner")
    art.define("shop.Item", label="L", price="L", owner="L", mixed="L", spare="L")
    owner = art.new("shop.Owner")
    for word, number in ((b"tea", 5), (b"tea", 7), (b"jam", 30)):
        label = art.new("java.lang.String", count=3, value=art.bytes(word))
        price = art.new("java.lang.Integer", value=number)
        mixed = label if number == 5 else price
        art.root(art.new("shop.Item", label=label, price=price, owner=owner, mixed=mixed))
    art.root(art.new("shop.Item", owner=owner))
    return art.save(tmp_path_factory.mktemp("items") / "a.hprof")


def only_value(dump, query):
    [row] = dump.sql(query)
    [value] = row.values()
    return value


@pytest.mark.usefixtures("slow")
def test_fields_are_values_or_ids_as_they_are_used(items):
    dump = heap.Heap(items)
    assert {query: only_value(dump, query) for query in ANSWERS} == ANSWERS
    [row] = dump.sql("select id(label), label from Item where price = 30")
    jam, text = row.values()
    assert text == dump.show(jam).text == "jam"
    for spelt in (jam, f"'{jam:#x}'"):
        assert only_value(dump, f"select price from Item where label = {spelt}") == 30


def test_a_star_shows_values_where_there_are_any(items):
    rows = heap.Heap(items).sql(
        "select i.* from Item i join scalars s on s.id = price and price > 9"
    )
    assert rows.columns == ["id", "label", "price", "owner", "mixed", "spare"]
    assert (rows[0]["label"], rows[0]["price"], rows[0]["spare"]) == ("jam", 30, None)
    assert rows.id_columns == ["id", "owner", "mixed"]
    assert rows.notes == ["The field mixed holds texts and numbers, so it is given as ids."]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("select sum(mixed) from Item", "mixed holds texts and numbers, so it cannot be"),
        ("select max(m) from (select mixed m from Item)", "mixed holds texts and numbers"),
        ("select mixed from Item order by 1", "mixed holds texts and numbers"),
        ("select sum(#5) from Item", "mixed holds texts and numbers"),
        ("from Item where owner = 'x'", "owner holds objects"),
        ("select sum(price) from (from Item) t join scalars s on s.id = price", r"id\(price\)"),
    ],
)
def test_ids_are_never_taken_for_values(items, query, words):
    with pytest.raises(InvalidRequest, match=words):
        heap.Heap(items).sql(query)


def test_a_large_integer_is_not_rounded_to_fit_beside_fractions(tmp_path):
    art = Art()
    art.define("java.lang.Number")
    art.define("java.lang.Long", "java.lang.Number", value="J")
    art.define("java.lang.Double", "java.lang.Number", value="D")
    art.define("Item", exact="L", rounded="L")
    half, huge = (art.new("java.lang.Double", value=number) for number in (0.5, 1e300))
    art.root(art.new("Item", exact=half, rounded=half))
    art.root(art.new("Item", exact=huge, rounded=art.new("java.lang.Long", value=2**53 + 1)))
    dump = heap.Heap(art.save(tmp_path / "a.hprof"))
    assert only_value(dump, "select max(exact) from Item") == 1e300
    with pytest.raises(InvalidRequest, match="do not fit in a column"):
        dump.sql("select max(rounded) from Item")


SNAPSHOTS = """
class Item {
  price = null;
  constructor(n) { this.name = 'n' + n; this.price = n + 0.5; this.count = n; }
}
globalThis.items = [1, 2, 3].map((n) => new Item(n));
require('v8').writeHeapSnapshot('plain');
require('v8').writeHeapSnapshot('numbers', {exposeNumericValues: true});
"""


def test_a_snapshot_has_texts_and_perhaps_numbers(tmp_path):
    subprocess.run([needs.program("node"), "-e", SNAPSHOTS], cwd=tmp_path, check=True)
    assert only_value(heap.Heap(tmp_path / "numbers"), "select sum(price) from Item") == 7.5
    dump = heap.Heap(tmp_path / "plain")
    assert only_value(dump, "select count(*) from Item where name >= 'n2'") == 2
    with pytest.raises(InvalidRequest, match="price holds numbers, and the dump lacks 3"):
        dump.sql("select sum(price) from Item")
    with pytest.raises(InvalidRequest, match="holds only numbers"):
        dump.sql("select sum(count) from Item")


@pytest.mark.parametrize("order", ["", "order by 2", "order by random()"])
def test_pages_have_each_row_once(items, order):
    dump = heap.Heap(items)
    query = f"""select range % 90 as own, count(*), current_setting('threads') as threads
        from range(450000) group by 1 {order}"""
    rows = [row for skip in (0, 30, 60) for row in dump.sql(query, skip=skip, top=30)]
    assert sorted(row["own"] for row in rows) == list(range(90))
    assert rows[0]["threads"] == 1
