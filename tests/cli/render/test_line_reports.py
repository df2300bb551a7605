from ddms_server.cli.render.line_reports import line_rows
from ddms_server.model.lines import Line, Place


def test_each_row_says_how_it_is_known():
    watched = {"evidence": "watched", "seconds": 30.4}
    lines = [
        Line("Shop.java", 41, "remember", kind="adds", count=10_000, text="put(a);", **watched),
        Line("Shop.java", 20, "load", kind="adds"),
        Line("app.js", 1, "", column=907, kind="allocates", evidence="sampled", count=1),
        Line("Shop.java", 70, "size", kind="uses"),
        Line("Shop.java", 58, "expire", kind="removes", count=0, **watched),
    ]
    assert line_rows(lines) == [
        "added at      Shop.java:41 in remember, 10,000 times    put(a);",
        "can add at    Shop.java:20 in load",
        "allocated at  app.js:1:907, in 1 sample",
        "removed at    Shop.java:58 in expire, never in 30 s",
    ]


def test_what_was_only_read_is_not_said_to_have_happened():
    assert line_rows([Line("shop.py", 3, "order", kind="allocates")]) == [
        "can make at   shop.py:3 in order"
    ]


def test_a_librarys_line_is_followed_by_the_programs_call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    callers = [Place("/lib/b.py", 2, "middle"), Place(str(tmp_path / "shop.py"), 7, "order")]
    assert line_rows([Line("/lib/a.py", 1, "keep", kind="adds", callers=callers)]) == [
        "can add at    /lib/a.py:1 in keep",
        "  called from shop.py:7 in order",
    ]
