"""How the usual collections of the JDK and of Android are built.

A class has a shape for each way in which it has been written, and the first that fits counts. A
class that is not listed takes those of its nearest superclass.
"""

from ddms_server.heap.languages.java import other_collections
from ddms_server.heap.languages.java.shapes import (
    KEYS,
    VALUES,
    Buckets,
    Chain,
    CollectionShape,
    ConcurrentBuckets,
    Inline,
    KeysAndValues,
    Pairs,
    Segments,
    Slots,
    Tree,
    Wrapper,
    in_package,
)

_QUEUE = Chain(("head",), None, may_hold_null=False)


_UTIL: dict[str, list[CollectionShape]] = {
    "ArrayList": [Slots("elementData", "size"), Slots("array", "size")],
    "Vector": [Slots("elementData", "elementCount")],
    "Arrays$ArrayList": [Slots("a", may_hold_null=True)],
    "ArrayDeque": [Slots("elements", head="head")],
    "PriorityQueue": [Slots("queue", "size"), Slots("elements", "size")],
    "LinkedList": [
        Chain(("first",), "size"),
        Chain(("header",), "size", value="element", has_header=True),
        Chain(("voidLink",), "size", value="data", has_header=True),
    ],
    "HashMap": [Buckets("table", "size", more="entryForNullKey")],
    "LinkedHashMap": [
        Chain(("head",), "size", "after", "value", "key"),
        Buckets("table", "size", more="entryForNullKey"),
    ],
    "Hashtable": [Buckets("table", "count"), Buckets("table", "size")],
    "Properties": [Wrapper("map"), Buckets("table", "count"), Buckets("table", "size")],
    "WeakHashMap": [
        Buckets("table", "size", key="referent"),
        Buckets("elementData", "elementCount", key="referent"),
    ],
    "IdentityHashMap": [Pairs("table"), Pairs("elementData")],
    "EnumMap": [KeysAndValues("keyUniverse", "vals"), KeysAndValues("keys", "values")],
    "TreeMap": [Tree("root", "size")],
    "HashSet": [Wrapper("map", KEYS), Wrapper("backingMap", KEYS)],
    "TreeSet": [Wrapper("m", KEYS), Wrapper("backingMap", KEYS)],
    "HashMap$KeySet Hashtable$KeySet LinkedHashMap$LinkedKeySet": [Wrapper("this$0", KEYS)],
    "WeakHashMap$KeySet IdentityHashMap$KeySet": [Wrapper("this$0", KEYS)],
    "HashMap$Values LinkedHashMap$LinkedValues TreeMap$Values": [Wrapper("this$0", VALUES)],
    "TreeMap$KeySet": [Wrapper("m", KEYS)],
    "TaskQueue": [Slots("queue")],
    "Timer": [Wrapper("queue")],
}
_VIEWS: dict[str, list[CollectionShape]] = {
    "UnmodifiableCollection SynchronizedCollection CheckedCollection": [Wrapper("c")],
    "UnmodifiableMap SynchronizedMap CheckedMap": [Wrapper("m")],
    "CheckedQueue": [Wrapper("queue")],
    "AsLIFOQueue": [Wrapper("q")],
    "SetFromMap": [Wrapper("m", KEYS)],
    "SingletonList SingletonSet": [Inline(("element",))],
    "SingletonMap": [Inline(("v",), "k")],
    "EmptyList EmptySet EmptyMap": [Inline(())],
}
_IMMUTABLE: dict[str, list[CollectionShape]] = {
    "List12 Set12": [Inline(("e0", "e1"))],
    "ListN": [Slots("elements", may_hold_null=True)],
    "SetN": [Slots("elements")],
    "Map1": [Inline(("v0",), "k0")],
    "MapN": [Pairs("table")],
}
_CONCURRENT: dict[str, list[CollectionShape]] = {
    "ConcurrentHashMap": [
        ConcurrentBuckets("table", None, value="val", more="nextTable"),
        Segments("segments"),
    ],
    "ConcurrentHashMap$Segment": [Buckets("table", "count")],
    "ConcurrentHashMap$KeySetView": [Wrapper("map", KEYS)],
    "ConcurrentSkipListMap": [
        Chain(("head", "node"), size, value=value, key="key", may_hold_null=False)
        for size, value in (("adder", "val"), (None, "value"))
    ],
    "ConcurrentSkipListSet": [Wrapper("m", KEYS)],
    "CopyOnWriteArrayList": [Slots(name, may_hold_null=True) for name in ("array", "elements")],
    "CopyOnWriteArraySet": [Wrapper("al")],
    "ArrayBlockingQueue": [Slots("items", "count", head="takeIndex")],
    "LinkedBlockingQueue": [Chain(("head",), "count", may_hold_null=False)],
    "LinkedBlockingDeque": [Chain(("first",), "count")],
    "ConcurrentLinkedQueue ConcurrentLinkedDeque LinkedTransferQueue": [_QUEUE],
    "PriorityBlockingQueue ScheduledThreadPoolExecutor$DelayedWorkQueue": [
        Slots("queue", "size"),
        Wrapper("q"),
        Wrapper("dq"),
    ],
    "DelayQueue": [Wrapper("q")],
}


def _android(package: str) -> dict[str, list[CollectionShape]]:
    """Return the shapes of the collections that Android and its support libraries both have."""
    sparse = {
        name: [
            KeysAndValues("mKeys", "mValues", "mSize", package + name),
            KeysAndValues("keys", "values", "size"),
        ]
        for name in ("SparseArray", "SparseArrayCompat", "LongSparseArray")
    }
    shapes: dict[str, list[CollectionShape]] = {
        "ArrayMap SimpleArrayMap": [Pairs("mArray", "mSize"), Pairs("array", "size")],
        "ArraySet": [Slots("mArray", "mSize"), Slots("array", "_size")],
        "SparseIntArray SparseLongArray SparseBooleanArray": [
            KeysAndValues("mKeys", "mValues", "mSize")
        ],
        "LruCache": [Wrapper("map")],
    }
    return in_package(package, shapes | {name: [*own] for name, own in sparse.items()})


SHAPES: dict[str, list[CollectionShape]] = {
    **in_package("java.util.", _UTIL),
    **in_package("java.util.Collections$", _VIEWS),
    **in_package("java.util.ImmutableCollections$", _IMMUTABLE),
    **in_package("java.util.concurrent.", _CONCURRENT),
    **_android("android.util."),
    **_android("android.support.v4.util."),
    **_android("androidx.collection."),
    **other_collections.SHAPES,
    "android.os.BaseBundle": [Wrapper("mMap")],
    "java.lang.ThreadLocal$ThreadLocalMap": [Buckets("table", "size", key="referent", next=None)],
}
# The collections that store an object in place of null; and the class and static that have it.
NULL_MARKS = {
    "java.util.IdentityHashMap": ("java.util.IdentityHashMap", "NULL_KEY"),
    "java.util.WeakHashMap": ("java.util.WeakHashMap", "NULL_KEY"),
    "java.util.EnumMap": ("java.util.EnumMap", "NULL"),
    "scala.collection.mutable.HashSet": (
        "scala.collection.mutable.FlatHashTable$NullSentinel$",
        "MODULE$",
    ),
}
