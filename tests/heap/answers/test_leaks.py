"""A leak of several objects, in a made-up dump of ART's shape."""

import pytest

from ddms_server import heap
from tests.support.art import Art


@pytest.fixture
def dump(tmp_path):
    """Two destroyed screens, whose paths differ only in steps that a leak's name leaves out."""
    art = Art()
    art.define("android.app.Activity", mDestroyed="Z")
    art.define("app.Screen", "android.app.Activity", pixels="L")
    first, second = (
        art.new("app.Screen", mDestroyed=True, pixels=art.bytes(bytes(1000))) for _ in range(2)
    )
    art.define("app.Shelf", screens="L")
    shelf = art.new("app.Shelf", screens=art.array(first, art.array(second)))
    art.define("app.Cache", statics={"shelf": shelf})
    return heap.Heap(art.save(tmp_path / "a.hprof"))


def test_a_leak_counts_the_contents_of_all_its_objects(dump):
    [leak] = dump.analyze().leaks
    [contents] = leak.holds
    assert (leak.instances, contents.name, contents.instances) == (2, "byte[]", 2)


def test_why_takes_a_findings_name(dump):
    [leak] = dump.analyze().leaks
    assert [each.id for each in dump.why(leak.name)] == [leak.id]
