"""How views are built, and the collections of libraries that `show` and SQL can read.

It is laid out as `collections.py` is. But paths and findings name the fields of these classes,
where they pass over the insides of those.
"""

from ddms_server.heap.languages.java.other_collections import Keys
from ddms_server.heap.languages.java.shapes import (
    KEYS,
    VALUES,
    Chain,
    CollectionShape,
    KeysAndValues,
    Pairs,
    Segments,
    Slots,
    Tree,
    Wrapper,
    in_package,
)
from ddms_server.heap.languages.java.view_shapes import (
    AtomicBuckets,
    Bits,
    Cells,
    Copies,
    EntryArray,
    InFields,
    Slice,
    TwoLists,
    Unboxed,
    Zipped,
)

_Shapes = dict[str, list[CollectionShape]]

_EMPTY = InFields(())
_GUAVA, _CAFFEINE = "com.google.common.", "com.github.benmanes.caffeine.cache."
# What a cache keeps a key or a value in, and the field that has it.
_BOXES = {
    **{
        f"{_GUAVA}cache.LocalCache${strength}ValueReference": "referent"
        for strength in ("Strong", "Soft", "Weak")
    },
    f"{_GUAVA}cache.LocalCache$LoadingValueReference": "oldValue",
    f"{_GUAVA}cache.LocalCache$1": "referent",  # the box of no value, which lacks that field
    f"{_GUAVA}collect.MapMakerInternalMap$WeakValueReferenceImpl": "referent",
    f"{_CAFFEINE}Node": "value",
    **{
        f"{_CAFFEINE}References${kind}Reference": "referent"
        for kind in ("WeakKey", "WeakValue", "SoftValue")
    },
}

# A set of entries reads as its map.
_OF_UTIL: _Shapes = {
    "AbstractMap$1 EnumMap$KeySet": [Wrapper("this$0", KEYS)],
    "AbstractMap$2 EnumMap$Values Hashtable$ValueCollection": [Wrapper("this$0", VALUES)],
    "IdentityHashMap$Values WeakHashMap$Values": [Wrapper("this$0", VALUES)],
    "HashMap$EntrySet LinkedHashMap$LinkedEntrySet TreeMap$EntrySet": [Wrapper("this$0")],
    "EnumMap$EntrySet Hashtable$EntrySet ImmutableCollections$MapN$1": [Wrapper("this$0")],
    "IdentityHashMap$EntrySet WeakHashMap$EntrySet": [Wrapper("this$0")],
    "Properties$EntrySet": [Wrapper("entrySet")],
    "Collections$CheckedMap$CheckedEntrySet": [Wrapper("s")],
    "Collections$CopiesList": [Copies("element", times="n")],
    "RegularEnumSet JumboEnumSet": [Bits("universe", bits="elements")],
    "ArrayList$SubList AbstractList$SubList ImmutableCollections$SubList SubList": [
        Slice(whole, ("offset",), size="size") for whole in ("root", "this$0", "l")
    ],
    "concurrent.ConcurrentHashMap$ValuesView": [Wrapper("map", VALUES)],
    "concurrent.ConcurrentHashMap$EntrySetView": [Wrapper("map")],
    "concurrent.ConcurrentSkipListMap$KeySet": [Wrapper("m", KEYS)],
    "concurrent.ConcurrentSkipListMap$Values": [Wrapper("m", VALUES)],
    "concurrent.ConcurrentSkipListMap$EntrySet": [Wrapper("m")],
    "concurrent.CopyOnWriteArrayList$COWSubList": [
        Slice("expectedArray", ("offset",), size="size")
    ],
}
# Where a class has two shapes, the first is that of Guava for Android. A multimap reads as a map of
# collections, a multiset as a map of counts, and a table as a map of rows.
_OF_GUAVA: _Shapes = {
    "RegularImmutableList": [Slots("array", "size"), Slots("array")],
    "RegularImmutableSet": [Slots("elements", "size"), Slots("elements")],
    "RegularImmutableMap RegularImmutableBiMap JdkBackedImmutableMap": [
        Pairs("alternatingKeysAndValues", "size"),
        EntryArray("entries"),
    ],
    "SingletonImmutableList SingletonImmutableSet": [InFields(("element",))],
    "SingletonImmutableBiMap": [InFields(("singleValue",), keys=("singleKey",))],
    "RegularImmutableSortedSet": [Wrapper("elements")],
    "ImmutableSortedMap": [Zipped("keySet", "valueList")],
    "ImmutableList$SubList": [Slice("this$0", ("offset",), size="length")],
    "JdkBackedImmutableSet RegularImmutableAsList": [Wrapper("delegateList")],
    "RegularImmutableMap$KeySet ImmutableMapKeySet": [Wrapper("map", KEYS)],
    "RegularImmutableMap$Values ImmutableMapValues": [Wrapper("map", VALUES)],
    "ImmutableEnumMap ImmutableEnumSet AbstractBiMap EvictingQueue": [Wrapper("delegate")],
    "Synchronized$SynchronizedObject": [Wrapper("delegate")],
    "AbstractMapBasedMultimap ImmutableMultimap": [Wrapper("map")],
    "AbstractMapBasedMultiset StandardTable": [Wrapper("backingMap")],
    "ConcurrentHashMultiset": [Wrapper("countMap")],
    "LinkedListMultimap": [Chain(("head",), "size", value="value", key="key")],
    "LinkedHashMultimap$ValueSet": [
        Chain(("firstEntry",), "size", "successorInValueSet", "value", may_hold_null=False)
    ],
    "HashBiMap": [
        KeysAndValues("keys", "values", "size"),
        Chain(("firstInKeyInsertionOrder",), "size", "nextInKeyInsertionOrder", "value", "key"),
    ],
    "CompactHashMap": [KeysAndValues("keys", "values", "size")],
    "CompactHashSet": [Slots("elements", "size")],
    "MinMaxPriorityQueue": [Slots("queue", "size")],
}
_OF_GUAVAS_CACHES: _Shapes = {
    "cache.LocalCache collect.MapMakerInternalMap": [Segments("segments")],
    "cache.LocalCache$Segment collect.MapMakerInternalMap$Segment": [
        Unboxed(AtomicBuckets("table", "count"), _BOXES)
    ],
    "cache.LocalCache$LocalManualCache": [Wrapper("localCache")],
}
_OF_CAFFEINE: _Shapes = {
    "BoundedLocalCache": [Unboxed(Wrapper("data"), _BOXES)],
    "UnboundedLocalCache": [Wrapper("data")],
    "BoundedLocalCache$BoundedLocalManualCache": [Wrapper("cache")],
    "UnboundedLocalCache$UnboundedLocalManualCache": [Wrapper("cache")],
    "BoundedLocalCache$BoundedLocalAsyncCache LocalAsyncLoadingCache": [Wrapper("cache")],
    "BoundedLocalCache$BoundedLocalAsyncLoadingCache": [Wrapper("cache")],
}


def _numbered(name: str, count: int) -> tuple[str, ...]:
    return tuple(f"{name}{number}" for number in range(1, count + 1))


_SMALL_SIZES = range(1, 5)  # Scala has a class for a map or a set of each
_OF_SCALA: _Shapes = {
    "immutable.$colon$colon": [Cells("head", rest="next"), Cells("head", rest="tl")],
    "immutable.Nil$ immutable.Map$EmptyMap$ immutable.Set$EmptySet$": [_EMPTY],
    **{
        f"immutable.Map$Map{size}": [InFields(_numbered("value", size), _numbered("key", size))]
        for size in _SMALL_SIZES
    },
    **{f"immutable.Set$Set{size}": [InFields(_numbered("elem", size))] for size in _SMALL_SIZES},
    "immutable.HashMap$HashMap1": [InFields(("value",), keys=("key",))],
    "immutable.HashSet$HashSet1": [InFields(("key",))],
    "immutable.HashMap$HashMapCollision1": [Wrapper("kvs")],
    "immutable.HashSet$HashSetCollision1": [Wrapper("ks")],
    "immutable.ListMap$Node": [Cells("value", rest="$outer", key="key")],
    "immutable.ListSet$Node": [Cells("head", rest="$outer")],
    "immutable.Stack mutable.Stack": [Wrapper("elems")],
    "Map$WithDefault convert.Wrappers$JMapWrapper": [Wrapper("underlying")],
    "MapLike$DefaultKeySet": [Wrapper("$outer", KEYS)],
    "immutable.Queue": [TwoLists("out", "in", is_back_reversed=True)],
    "immutable.TreeMap": [Tree("tree", None)],
    "immutable.TreeSet": [Keys(Tree("tree", None))],
    "mutable.LinkedHashSet": [
        Chain(("firstEntry",), size, next="later", value="key")
        for size in ("tableSize", "contentSize")
    ],
    "mutable.WrappedArray mutable.ArraySeq": [Wrapper("array")],
    "mutable.WrappedArray$ofRef mutable.ArraySeq$ofRef": [Wrapper("array")],
    "immutable.ArraySeq$ofRef": [Wrapper("unsafeArray")],
}
_OF_CLOJURE: _Shapes = {
    "PersistentList": [Cells("_first", rest="_rest", size="_count")],
    "PersistentList$EmptyList": [_EMPTY],
    "PersistentQueue": [TwoLists("f", "r", size="cnt")],
    "APersistentVector$SubVector": [Slice("v", ("start",), end="end")],
    "PersistentVector$ChunkedSeq": [Slice("vec", ("i", "offset"))],
    "ArraySeq": [Slice("array", ("i",))],
    "MapEntry": [InFields(("_key", "_val"))],
}
SHAPES: _Shapes = {
    **in_package("java.util.", _OF_UTIL),
    **in_package(f"{_GUAVA}collect.", _OF_GUAVA),
    **in_package(_GUAVA, _OF_GUAVAS_CACHES),
    **in_package(_CAFFEINE, _OF_CAFFEINE),
    **in_package("scala.collection.", _OF_SCALA),
    **in_package("clojure.lang.", _OF_CLOJURE),
}
