"""The names of classes and fields in HPROF, as written and through a mapping."""

import pytest

from ddms_server import heap
from tests.support.art import Art


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (b"Name\xed\xa0\xb5\xed\xb2\xb3", "Name\U0001d4b3"),  # as Java writes it
        (b"Name\xf0\x9d\x92\xb3", "Name\U0001d4b3"),  # as the Python agent does
        (b"Na\xc0\x80m\xc3\xa9", "Na\0m\xe9"),
        (b"Half\xed\xa0\xb5 \xff", "Half\ufffd\ufffd\ufffd \ufffd"),
    ],
)
def test_both_forms_of_utf_8(tmp_path, written, meant):
    art = Art()
    art.define(written)
    art.define("Holder", statics={written: art.new(written)})
    [held] = heap.Heap(art.save(tmp_path / "a")).why(meant)
    assert (held.path[-1].via, held.class_) == (meant, meant)


OVERLOADED = """\
x.Screen -> a.a:
    int width -> a
    x.Listener listener -> a
    byte[] pixels -> a
    x.Title title -> a
    java.util.Map byName -> b
    java.util.List inOrder -> b
    x.Listener first -> c
    x.Observer second -> c
x.Title -> a.b:
x.Button -> a.c:
x.Dialog -> a.d:
x.Cache -> a.e:
    int hits -> a
    x.Screen last -> a
    x.Title heading -> a
    x.Button ok -> a
"""


@pytest.fixture
def overloaded(tmp_path):
    """Each object is held by one field, and the result gives its id by that field's real name."""
    art = Art()
    art.define("java.util.AbstractList")
    art.define("java.util.ArrayList", "java.util.AbstractList")
    art.define("a.b"), art.define("a.c")
    art.define("a.a", **{"a": "L", "a#": "I", "a##": "L", "a###": "L"}, b="L", c="L")
    art.define("a.d", "a.a", own="I")
    fields = {
        "a": ("title", art.new("a.b")),
        "a##": ("pixels", art.bytes(b"pixels")),
        "a###": ("listener", art.new("a.c")),
        "b": ("inOrder", art.new("java.util.ArrayList")),
        "c": ("first|second", art.new("a.c")),
    }
    art.new("a.a")  # whose nulls say nothing
    statics = {
        "a": ("ok", art.new("a.c")),
        "a#": ("last", art.new("a.d", **{key: own for key, (_, own) in fields.items()})),
        "a##": ("heading", art.new("a.b")),
    }
    art.define("a.e", statics={key: own for key, (_, own) in statics.items()} | {"a###": ("I", 3)})
    art.save(tmp_path / "a")
    (tmp_path / "mapping.txt").write_text(OVERLOADED)
    return dict([*fields.values(), *statics.values()])


def test_fields_that_share_a_name_are_told_apart_by_what_they_hold(tmp_path, overloaded):
    dump = heap.Heap(tmp_path / "a", mapping=tmp_path / "mapping.txt")
    assert {dump.why(own)[0].path[-1].via: own for own in overloaded.values()} == overloaded


def test_statics_that_share_a_name_all_hold_their_objects(tmp_path, overloaded):
    dump = heap.Heap(tmp_path / "a")
    held = [dump.why(overloaded[name])[0] for name in ("ok", "last", "heading")]
    assert [each.path[-1].via for each in held] == ["a", "a'", "a'2"]


def test_minified_names_get_a_hint_until_a_mapping_is_given(tmp_path, overloaded):
    [note] = heap.histogram(tmp_path / "a").notes
    assert "--mapping" in note
    assert not heap.histogram(tmp_path / "a", mapping=tmp_path / "mapping.txt").notes
