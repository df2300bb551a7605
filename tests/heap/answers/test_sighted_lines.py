from types import SimpleNamespace

from ddms_server.heap.answers import sighted_lines as module
from ddms_server.heap.languages.python.origins import of_python_file
from ddms_server.model.lines import watched_line
from ddms_server.model.sightings import Sightings

PLATFORM = "/usr/lib/python3.11/weakref.py", 400, "__setitem__"
LIBRARY = "/env/site-packages/cache.py", 20, "put"
OUTER = "/env/site-packages/views.py", 90, "wrapper"


def test_a_librarys_line_is_followed_by_the_programs_calls(monkeypatch):
    monkeypatch.setattr(module, "language_of", lambda _: SimpleNamespace(code_reader=None))
    owners = SimpleNamespace(
        objects=SimpleNamespace(runtime="python", is_redacted=False),
        words=SimpleNamespace(origin_of_frame=lambda frame: of_python_file(frame.file)),
    )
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
    [shown] = module.sighted_lines(owners, None, [Sightings(raw, 1)])
    told = [(e.function, e.count, e.through, [c.function for c in e.callers]) for e in shown.lines]
    assert told == [
        ("put", 9, "__setitem__", ["wrapper", "buy"]),
        ("buy", 7, "wrapper", []),
        ("sell", 2, "put", []),
        ("wrapper", 7, "put", ["buy"]),
    ]
