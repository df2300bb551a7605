"""A cache that is filling towards its bound is no leak, and what only looks like one still is."""

import re
import subprocess
from pathlib import Path

import pytest

from ddms_server import heap
from tests.heap.answers.test_verdict import Shop
from tests.support import needs
from tests.support.jvm import javac

PROGRAMS = Path(__file__).parent / "bounds"


def variables(holders):
    """Return the holders by each word of their names and paths."""
    return {
        word: each
        for each in holders
        for word in re.findall(r"\w+", f"{each.name} {each.short_path}")
    }


def check(result, *, filling, growing):
    """`filling` has the most entries of each variable."""
    bounded = variables(each for each in result.levelled_off if each.bound)
    found = {name: bounded[name].bound.most_entries for name in filling if name in bounded}
    assert found == filling
    leaks = variables(result.holders).keys()
    assert set(growing) - leaks == set()
    assert leaks & filling.keys() == set()


@pytest.mark.usefixtures("slow")
def test_python(dumper):
    result = heap.diff(*(dumper.python(batches, PROGRAMS / "bounds.py") for batches in "23"))
    filling = ["memo", "pure_memo", "ring", "jobs", "async_jobs", "handler", "own", "recent"]
    unbounded = ["endless_memo", "endless_ring", "endless_jobs", "targetless", "weightless"]
    in_entries = ["ring_of_lists", "ring_with_one_list", "recent_with_log"]
    check(
        result,
        filling=dict.fromkeys(filling, 1000) | {"weighed": 500, "_cache": 512},
        growing=[*unbounded, *in_entries, "vast_ring", "overfull", "raised", "pool", "uploads"],
    )
    assert variables(result.holders)["vast_ring"].bound.most_entries == 10**7


def test_java(tmp_path):
    javac(tmp_path, PROGRAMS / "Bounds.java")
    dumps = [tmp_path / f"{number}.hprof" for number in range(3)]
    subprocess.run([needs.program("java"), "-cp", tmp_path, "Bounds", *dumps], check=True)
    result = heap.diff(*dumps)
    check(
        result,
        filling=dict.fromkeys(["array", "linked", "recent", "own"], 1000),
        growing=["endless", "ofTexts", "withLog", "bus"],
    )
    assert variables(result.holders)["endless"].bound.most_entries == 2**31 - 1


def test_javascript(tmp_path):
    dumps = [tmp_path / f"{number}.heapsnapshot" for number in range(3)]
    subprocess.run([needs.program("node"), PROGRAMS / "bounds.js", *dumps], check=True)
    check(
        heap.diff(*dumps),
        filling=dict.fromkeys(["withMax", "quick", "tiny"], 1000),
        growing=["withoutMax", "endlessTiny"],
    )


def guava_heap(path, *, entries, max_weight):
    """Return a simulated dump with one of Guava's caches."""
    shop, cache = Shop(), "com.google.common.cache.LocalCache"
    shop.define(cache, segments="L", maxWeight="I")
    shop.define(f"{cache}$Segment", table="L", count="I", totalWeight="I")
    values = [shop.new("shop.Entry", data=shop.blob(1000)) for _ in range(entries)]
    table = shop.array(*values)
    segment = shop.new(f"{cache}$Segment", table=table, count=entries, totalWeight=entries)
    held = shop.new(cache, segments=shop.array(segment), maxWeight=max_weight)
    shop.define("shop.Shop", statics={"PAGES": held})
    return shop.save(path, time_ms=1000 + entries)


@pytest.mark.parametrize(
    ("max_weight", "verdict", "said"),
    [
        (1000, "Steady", "Shop.PAGES is filling: it has 30 of 1,000 entries, and stops at about 1"),
        (10**6, "Growing", "  Its bound is too high to help: it has 30 of 1,000,000 entries"),
        (-1, "Growing", "Shop.PAGES +"),
    ],
)
def test_the_text_says_where_a_cache_stops(ddms, tmp_path, max_weight, verdict, said):
    dumps = [
        guava_heap(tmp_path / f"{entries}.hprof", entries=entries, max_weight=max_weight)
        for entries in (10, 20, 30)
    ]
    text = ddms("diff", *dumps).stdout
    assert text.startswith(verdict)
    assert f"\n{said}" in text
