"""Tests that `test_plugin.py` runs in a pytest of their own. None of those named `clean` leaks."""

import logging
import os
import time
import unittest
import warnings
from collections import OrderedDict

import pytest

RECENT = OrderedDict()
SESSIONS = []
RUNS = {"once": 0, "failing": 0, "exempt": 0, "wide": 0}


@pytest.fixture(scope="module")
def shop():
    RUNS["wide"] += 1
    return {"orders": []}


@pytest.fixture
def basket(shop):
    return []


@pytest.mark.parametrize("item", ["tea", "rye"])
def test_clean_fixtures(basket, item, tmp_path, monkeypatch, record_property):
    basket.append(item)
    (tmp_path / item).mkdir()
    monkeypatch.setenv("SHOP_HOME", str(tmp_path))
    record_property("item", item)
    assert basket == [item]
    assert RUNS["wide"] == 1


def test_clean_output(caplog):
    print("printed", time.time())
    logging.getLogger("shop").warning("logged %s", time.time())
    warnings.warn(f"warned {time.time()}", DeprecationWarning, stacklevel=1)
    assert len(caplog.records) == 1


def test_clean_cache():
    RECENT[os.urandom(8)] = [None]
    if len(RECENT) > 150:
        RECENT.popitem(last=False)


async def test_clean_async(basket):
    basket.append(1)
    assert basket == [1]


class TestPlain:
    def test_clean_method(self):
        assert not vars(self)
        self.used = True


class TestUnit(unittest.TestCase):
    def setUp(self):
        assert not hasattr(self, "parts")
        self.parts = [1, 2]

    def test_clean_subtests(self):
        for part in self.parts:
            with self.subTest(part=part):
                assert part


def test_once():
    RUNS["once"] += 1
    assert RUNS["once"] == 1


@pytest.mark.no_leaks
def test_marked_once():
    assert not SESSIONS
    SESSIONS.append(1)


def test_failing():
    RUNS["failing"] += 1
    raise ValueError(f"run {RUNS['failing']}")


def test_skipped():
    pytest.skip("not today")


@pytest.mark.may_leak
def test_exempt():
    RUNS["exempt"] += 1
    assert RUNS["exempt"] == 1


@pytest.mark.no_leaks(ignore="*")
def test_bad_pattern():
    pass


@pytest.fixture(scope="module")
def broken_at_the_end():
    yield
    raise OSError("cannot close")


# With less time, one stall of a busy machine would make it too slow to be checked.
@pytest.mark.no_leaks(ignore="*.SESSIONS", seconds=3)
def test_leaky(shop, broken_at_the_end, request):
    shop["orders"].append(object())
    SESSIONS.append(bytearray(100))
    request.node.extra_keyword_matches.add(os.urandom(50).hex())
