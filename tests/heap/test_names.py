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
