"""SQL: its tables, its limits, and the manual's recipes."""

import csv
import io
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import duckdb
import psutil
import pytest

from ddms_server import DdmsError, InvalidRequest, TimedOut, heap
from tests.support import needs
from tests.support.art import Art

MANUAL = Path(__file__).parents[2] / "docs" / "sql.md"
RECIPES = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL)


@pytest.fixture
def small(tmp_path):
    art = Art()
    art.define("java.lang.String", count="I", value="L")
    art.define("shop.Order", id="J", status="L", paid="Z", Paid="I")
    art.define("a.Item"), art.define("b.Item"), art.define("a.item")
    texts = [
        art.new("java.lang.String", count=4, value=art.bytes(t)) for t in (b"=1+1", b"\x1b[0m")
    ]
    orders = [art.new("shop.Order", id=n, status=[*texts, 0][n % 3], paid=n == 1) for n in range(4)]
    art.root(art.array(*orders[:3]))
    art.root(art.new("java.lang.ref.Reference", referent=orders[3]))
    return art.save(tmp_path / "a.hprof")


def test_the_tables(small):
    dump = heap.Heap(small)

    def rows(query):
        return [tuple(row.values()) for row in dump.sql(query)]

    grouped = (
        'select s.text, count(*) from "shop.Order" o join strings s on s.id = o.status group by 1'
    )
    assert sorted(rows(grouped)) == [("\x1b[0m", 1), ("=1+1", 2)]
    assert dump.sql('from "Order" limit 0').columns == ["id", "id_", "status", "paid", "Paid_"]
    assert rows('select id_, paid, status is null from "Order" order by 1')[1:3] == [
        (1, True, False),
        (2, False, True),
    ]
    sizes = """select retained_bytes, reachable, dominator is null from objects
        where class = 'shop.Order' order by id"""
    assert rows(sizes) == [
        (57, True, False),
        (57, True, False),
        (25, True, False),
        (0, False, True),
    ]
    assert rows('select name, weak from refs join "Order" o on o.id = target order by id_') == [
        *((f"[{n}]", False) for n in range(3)),
        ("referent", True),
    ]
    assert rows("select count(key), count(value) from entries") == [(0, 3)]
    assert rows("select count(*) from roots where kind = 'VM internal'") == [(2,)]
    assert rows("select instances from classes where name = 'shop.Order'") == [(4,)]
    assert rows('with mine as (from "a.Item") select count(*) from mine') == [(0,)]
    assert rows('select o from "Order" o where id_ = 1')[0][0]["paid"] is True
    assert ("shop.Order",) in rows("show tables")
    assert dump.sql("select 1 as a, 2 as a, 1.5::decimal as b, 'nan'::double as c;") == [
        {"a": 1, "a_2": 2, "b": 1.5, "c": "NaN"}
    ]


@pytest.mark.parametrize("name", ["jdk6-x64", "android19-dialer", "jdk17-aarch64"])
def test_the_tables_agree_with_the_other_answers(name):
    dump = heap.Heap(needs.corpus(f"hprof/{name}.hprof.xz"))
    counted = dump.sql(
        "select class, count(*) as n from objects where class != '<class objects>' group by 1"
    )
    assert {row["class"]: row["n"] for row in counted} == {
        row.name: row.instances for row in dump.analyze().classes if row.instances
    }
    texts = {row["id"]: row["text"] for row in dump.sql("from strings where length(text) <= 1000")}
    listed = {int(each.id, 16): each.text for each in dump.objects("java.lang.String")}
    assert len(texts) > 0.99 * len(listed) and texts.items() <= listed.items()


def test_the_manuals_recipes(values):
    dump = heap.Heap(values)
    assert len(RECIPES) >= 6
    for recipe in RECIPES:
        assert dump.sql(recipe.replace("shop.Order", "Values$Order")), recipe


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("from objcts", "no table objcts; did you mean objects"),
        ('from "shop.Ordr"', "did you mean shop.Order"),
        ("from shop.Order", 'double quotes, as in "shop.'),
        ('select statos from "Order"', "no column statos; did you mean status"),
        ('select o.statos from "Order" o', "no column statos; did you mean status"),
        ("from Item", 'any of "a.Item", "b.Item"'),
        ('from "a.Item", "a.item"', "cannot tell"),
        ("from objects where id = 0x10", "needs quotes"),
        ("selec 1", "cannot be read"),
        ("", "one SELECT"),
        ("select 1; select 2", "one SELECT"),
        ("select " + "(" * 5000 + "1" + ")" * 5000, "cannot be read|nested"),
        ("select '" + "x" * 100_000 + "'", "up to 100,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_query_gets_the_way_out(small, query, words):
    with pytest.raises(InvalidRequest, match=words):
        heap.Heap(small).sql(query)


def test_a_query_touches_no_file_and_no_setting(small, tmp_path):
    (secret := tmp_path / "secret.csv").write_text("a\n1\n")
    out, dump = tmp_path / "out", heap.Heap(small)
    for query in (
        f"from '{secret}'",
        f"from read_text('{secret}')",
        f"select (from glob('{tmp_path}/*') limit 1)",
        f"from query('from read_csv(''{secret}'')')",
        f"summarize '{secret}'",
        f"copy objects to '{out}'",
        f"attach '{out}'",
        f"from enable_profiling(save_location = '{out}')",
        f"load '{out}'",
        "set enable_external_access = true",
    ):
        with pytest.raises(InvalidRequest):
            dump.sql(query)
    assert not out.exists()
    settings = ("enable_external_access", "autoload_known_extensions", "lock_configuration")
    [row] = dump.sql("select " + ", ".join(f"current_setting('{name}')" for name in settings))
    assert list(row.values()) == [False, False, True]


def test_limits_of_time_and_memory(small):
    dump = heap.Heap(small)
    with pytest.raises(TimedOut, match="--timeout"):
        dump.sql("select sum(hash(range)) from range(1000000000000)", timeout=0.2)
    with pytest.raises(DdmsError, match="--memory"):
        dump.sql("select list(range) from range(1000000000)", memory=50 << 20)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the limits need a fork")
@pytest.mark.parametrize(
    "query",
    [
        "select len(range(100000000))",
        "select length(repeat('x', 2000000000))",
        "select repeat('x', 1000) from range(10000)",
    ],
    ids=["a list", "a text", "the answer"],
)
def test_memory_that_duckdb_does_not_count(small, query):
    with pytest.raises(DdmsError, match=r"needs over 20\.0 MiB.*--memory"):
        heap.Heap(small).sql(query, memory=20 << 20)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the limits need a fork")
def test_a_function_that_cannot_be_interrupted(small):
    before = psutil.Process().children()
    with pytest.raises(TimedOut):
        heap.Heap(small).sql(
            "select levenshtein(repeat('x', 2e6::int), repeat('y', 2e6::int))", timeout=0.1
        )
    assert set(psutil.Process().children()) <= set(before)


def test_a_query_has_every_core(small):
    [own] = heap.Heap(small).sql("select current_setting('threads') as threads")
    with duckdb.connect() as plain:
        assert [(own["threads"],)] == plain.sql("select current_setting('threads')").fetchall()


def test_ctrl_c_is_no_error_of_ours(small):
    def interrupt(stage):
        if stage == "running the query":
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()

    endless = "select sum(hash(range)) from range(1e15::bigint)"
    with pytest.raises(KeyboardInterrupt):
        heap.Heap(small, progress=interrupt).sql(endless, timeout=3600)


def test_text_json_and_csv(small, ddms):
    query = "select text, -1 as n, null as nothing from strings order by 1"
    assert ddms.json("sql", small, query)[1] == {"text": "=1+1", "n": -1, "nothing": None}
    printed = ddms("sql", small, "-", "--csv", input="\ufeff" + query + ";\r\n").stdout
    assert list(csv.reader(io.StringIO(printed)))[::2] == [
        ["text", "n", "nothing"],
        ["'=1+1", "-1", ""],
    ]
    text = ddms("sql", small, query, "--top", 1).stdout
    assert r"\x1b[0m" in text and "and 1 more, of 2" in text


def test_questions_to_a_kept_index_load_no_compiler(small):
    dump = heap.Heap(small)
    dump.sql("from refs")
    script = f"""import sys; from ddms_server import heap
dump = heap.Heap({str(small)!r})
dump.show(dump.objects("Order")[0]), dump.threads(), dump.analyze()
dump.sql('from objects, refs, strings, entries, "Order" limit 1')
assert "llvmlite" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
