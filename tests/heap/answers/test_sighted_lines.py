from types import SimpleNamespace

import pytest

from ddms_server.heap.answers import sighted_lines as module
from ddms_server.heap.holders.leads import Located
from ddms_server.heap.languages.python.origins import of_python_file, package_of_file
from ddms_server.model.lines import watched_line
from ddms_server.model.sightings import Sightings

PLATFORM = "/usr/lib/python3.11/weakref.py", 400, "__setitem__"
LIBRARY = "/env/site-packages/cache/table.py", 20, "put"
SIBLING = "/env/site-packages/cache/front.py", 7, "store"
OUTER = "/env/site-packages/views.py", 90, "wrapper"


def locate(place):
    return Located(place, of_python_file(place.file), package=package_of_file(place.file))


@pytest.fixture
def shown_of(monkeypatch):
    language = SimpleNamespace(code_reader=lambda *_: SimpleNamespace(locate=locate))
    monkeypatch.setattr(module, "language_of", lambda _: language)
    owners = SimpleNamespace(objects=SimpleNamespace(runtime="python", is_redacted=False))
    return lambda raw: module.sighted_lines(owners, None, [Sightings(raw, 1)])[0].lines


def test_a_librarys_line_is_followed_by_the_programs_calls(shown_of):
    raw = [
        watched_line(
            "adds",
            7,
            [PLATFORM, LIBRARY, OUTER, ("shop.py", 1, "buy"), ("m.py", 1, "")],
            is_whole=True,
        ),
        watched_line(
            "adds",
            2,
            [PLATFORM, LIBRARY, ("<made>", 2, "put"), ("shop.py", 5, "sell")],
            is_whole=True,
        ),
    ]
    shown = shown_of(raw)
    told = [(e.function, e.count, e.through, [c.function for c in e.callers]) for e in shown]
    assert told == [
        ("put", 9, "__setitem__", ["wrapper", "buy"]),
        ("buy", 7, "wrapper", []),
        ("sell", 2, "put", []),
        ("wrapper", 7, "put", ["buy"]),
    ]


@pytest.mark.parametrize(
    ("stack", "functions"),
    [
        ([PLATFORM, PLATFORM], []),
        ([("<string>", 3, "typed")], ["typed"]),
        ([LIBRARY, SIBLING, OUTER, ("shop.py", 1, "buy")], ["put", "buy", "wrapper"]),
        ([LIBRARY, SIBLING, ("shop.py", 1, "buy")], ["put", "buy", "store"]),
    ],
)
def test_the_lines_are_those_that_someone_could_change(shown_of, stack, functions):
    shown = shown_of([watched_line("adds", 1, stack, is_whole=True)])
    assert [each.function for each in shown] == functions
