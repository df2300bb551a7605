"""A leak of several objects, in a made-up dump of ART's shape."""

from ddms_server import heap
from tests.support.art import Art


def with_screens(count, tmp_path):
    """Return a dump of destroyed screens, whose paths differ in steps that names leave out."""
    art = Art()
    art.define("android.app.Activity", mDestroyed="Z")
    art.define("app.Screen", "android.app.Activity", pixels="L")
    first, *others = (
        art.new("app.Screen", mDestroyed=True, pixels=art.bytes(bytes(1000))) for _ in range(count)
    )
    art.define("app.Shelf", screens="L")
    shelf = art.new("app.Shelf", screens=art.array(first, art.array(*others)))
    art.define("app.Cache", statics={"shelf": shelf})
    return heap.Heap(art.save(tmp_path / "a.hprof"))


def test_a_leak_counts_the_contents_of_all_its_objects(tmp_path):
    [leak] = with_screens(40, tmp_path).analyze().leaks
    [contents] = leak.holds
    assert (leak.instances, contents.name, contents.instances) == (40, "byte[]", 40)


def test_why_takes_a_findings_name(tmp_path):
    dump = with_screens(2, tmp_path)
    [leak] = dump.analyze().leaks
    assert [each.id for each in dump.why(leak.name)] == [leak.id]
