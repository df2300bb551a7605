"""Libraries' collections, in a simulated dump. Those of the JDK are in test_java_objects.py."""

from ddms_server import heap
from tests.heap.languages.java.test_other_languages import Program

GUAVA, CAFFEINE = "com.google.common.", "com.github.benmanes.caffeine.cache."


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
    cell, nil = "scala.collection.immutable.$colon$colon", "scala.collection.immutable.Nil$"
    only_a = program.one(cell, head=a, tl=program.one(nil))
    lists = {"out": only_a, "in": program.new(cell, head=b, tl=only_a)}
    return program.one("scala.collection.immutable.Queue", **lists)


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
        clojure_vector: [(None, "a"), (None, None), (None, "b")],
    }
    program = Program()
    a, b = program.text("a"), program.text("b")
    made = {make: program.root(make(program, a, b)) for make in expected}
    dump = heap.Heap(program.save(tmp_path / "a.hprof"))
    for make, entries in expected.items():
        shown = dump.show(made[make])
        texts = [(e.key and e.key.text, e.value and e.value.text) for e in shown.entries]
        assert (texts, shown.length) == (entries, len(entries)), make.__name__
