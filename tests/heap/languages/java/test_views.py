"""Libraries' collections, in a simulated dump. Those of the JDK are in test_java_objects.py."""

from ddms_server import heap
from tests.heap.languages.java.test_other_languages import Program

GUAVA, CAFFEINE = "com.google.common.", "com.github.benmanes.caffeine.cache."
IMMUTABLE = "scala.collection.immutable."


def guava_cache(program, key, value):
    box = program.one(f"{GUAVA}cache.LocalCache$StrongValueReference", referent=value)
    loading = program.one(f"{GUAVA}cache.LocalCache$LoadingValueReference", oldValue=0)
    entry = f"{GUAVA}cache.LocalCache$StrongEntry"
    last = program.one(entry, key=value, valueReference=loading, next=0)
    first = program.new(entry, key=key, valueReference=box, next=last)
    table = program.one("AtomicReferenceArray", array=program.array(0, first))
    program.define(f"{GUAVA}cache.LocalCache$Segment", table="L", count="I")
    segment = program.new(f"{GUAVA}cache.LocalCache$Segment", table=table, count=1)
    return program.one(f"{GUAVA}cache.LocalCache", segments=program.array(segment))


def caffeine_cache(program, key, value):
    program.define(f"{CAFFEINE}Node")
    node = program.one(f"{CAFFEINE}PS", f"{CAFFEINE}Node", value=value)
    weak_key = program.one(f"{CAFFEINE}References$WeakKeyReference", referent=key)
    data = program.one("java.util.Collections$SingletonMap", k=weak_key, v=node)
    return program.one(f"{CAFFEINE}BoundedLocalCache", data=data)


def scala_queue(program, a, b):
    cell, nil = f"{IMMUTABLE}$colon$colon", f"{IMMUTABLE}Nil$"
    only_a = program.one(cell, head=a, tl=program.one(nil))
    lists = {"out": only_a, "in": program.new(cell, head=b, tl=only_a)}
    return program.one(f"{IMMUTABLE}Queue", **lists)


def scala_vector(program, a, b):
    """Return a vector that lies across two leaves, of which its top array knows only the second."""
    vector = f"{IMMUTABLE}Vector"
    program.define(vector, startIndex="I", endIndex="I", focus="I", display0="L", display1="L")
    first, top = program.array(*[0] * 31, a), program.array(0, program.array(0, b))
    return program.new(vector, startIndex=31, endIndex=34, focus=31, display0=first, display1=top)


def scala_buffer(program, a, b):
    cell, buffer = f"{IMMUTABLE}$colon$colon", "scala.collection.mutable.ListBuffer"
    last = program.one(cell, head=0, tl=program.one(f"{IMMUTABLE}Nil$"))
    start = "scala$collection$mutable$ListBuffer$$start"
    program.define(buffer, len="I", **{start: "L"})
    return program.new(buffer, len=2, **{start: program.new(cell, head=a, tl=last)})


def scala_set_with_equal_hashes(program, a, b):
    last = program.one(f"{IMMUTABLE}ListSet$Node", head=b, **{"$outer": 0})
    keys = program.new(f"{IMMUTABLE}ListSet$Node", head=a, **{"$outer": last})
    collision = program.one(f"{IMMUTABLE}HashSet$HashSetCollision1", ks=keys)
    program.define(f"{IMMUTABLE}HashSet$HashTrieSet", elems="L", size0="I")
    return program.new(f"{IMMUTABLE}HashSet$HashTrieSet", elems=program.array(collision), size0=2)


def scala_list_map(program, a, b):
    older = program.one(f"{IMMUTABLE}ListMap$Node", key=a, value=b, **{"$outer": 0})
    return program.new(f"{IMMUTABLE}ListMap$Node", key=b, value=a, **{"$outer": older})


def identity_map(program, a, b):
    mark = program.one("Mark")
    program.define("java.util.IdentityHashMap", table="L", statics={"NULL_KEY": mark})
    return program.new("java.util.IdentityHashMap", table=program.array(mark, a))


def clojure_sorted_map(program, a, b):
    tree_map = "clojure.lang.PersistentTreeMap"
    least = program.one(f"{tree_map}$RedVal", key=a, val=b)
    top = program.one(f"{tree_map}$BlackBranchVal", key=b, val=a, left=least, right=0)
    program.define(tree_map, tree="L", _count="I")
    return program.new(tree_map, tree=top, _count=2)


def clojure_vector(program, a, b):
    root = program.one("clojure.lang.PersistentVector$Node", array=program.array(0, 0))
    program.define("clojure.lang.PersistentVector", cnt="I", root="L", tail="L")
    tail = program.array(a, 0, b)
    return program.new("clojure.lang.PersistentVector", cnt=3, root=root, tail=tail)


def test_entries_are_the_programs_own_keys_and_values(tmp_path):
    expected = {
        guava_cache: [("a", "b")],
        caffeine_cache: [("a", "b")],
        scala_queue: [(None, "a"), (None, "a"), (None, "b")],
        scala_vector: [(None, "a"), (None, None), (None, "b")],
        scala_buffer: [(None, "a"), (None, None)],
        scala_set_with_equal_hashes: [(None, "a"), (None, "b")],
        scala_list_map: [("a", "b"), ("b", "a")],
        identity_map: [(None, "a")],
        clojure_sorted_map: [("a", "b"), ("b", "a")],
        clojure_vector: [(None, "a"), (None, None), (None, "b")],
    }
    for make, entries in expected.items():
        program = Program()
        made = program.root(make(program, program.text("a"), program.text("b")))
        shown = heap.Heap(program.save(tmp_path / make.__name__)).show(made)
        texts = [(e.key and e.key.text, e.value and e.value.text) for e in shown.entries]
        assert (texts, shown.length) == (entries, len(entries)), make.__name__


def test_times_keep_their_nanoseconds_and_their_years(tmp_path):
    program = Program()
    program.define("java.time.Instant", seconds="J", nanos="I")
    program.define("java.time.LocalDate", year="I", month="I", day="I")
    instant = program.new("java.time.Instant", seconds=-1, nanos=999_999_999)
    date = program.new("java.time.LocalDate", year=-5, month=1, day=2)
    dump = heap.Heap(program.save(tmp_path / "a.hprof"))
    assert dump.show(instant).text == "1969-12-31T23:59:59.999999999Z"
    assert dump.show(date).text == "-0005-01-02"
