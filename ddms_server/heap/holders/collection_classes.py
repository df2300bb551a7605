"""Which classes are collections, though their entries cannot be listed, and which are helpers.

A collection's fields are never news: `Shop.CACHE` says all, and `LocalCache.segments` nothing. A
helper's field is worth naming, but many things have such a helper, so the field above is named too.
"""

import re

# Packages, as `Words.package` gives them, in which every class is a collection or a part of one.
_COLLECTION_PACKAGES = tuple(
    f"{package}."
    for packages in (
        "java.util.concurrent.atomic java.lang.ref scala.collection kotlin.collections "
        "clojure.lang com.google.common.cache com.google.common.collect com.github.benmanes "
        "gnu.trove io.vavr.collection it.unimi.dsi.fastutil net.sf.ehcache org.agrona.collections "
        "org.apache.commons.collections org.apache.commons.collections4 org.cache2k "
        "org.eclipse.collections org.ehcache org.jctools",
        "bidict cachetools collections expiringdict numpy pandas pyrsistent sortedcontainers",
        "denque immutable lru-cache mnemonist node-cache quick-lru tiny-lru yallist",
    )
    for package in packages.split()
)
_COLLECTION = re.compile(
    r"(Map|Multimap|Set|Dict|Dictionary|Deque|(Array|Linked)List|(LRU|Lru|LFU|TTL)(Cache)?)$"
    r"|^(Cache|List|Node|Entry|Segment|Queue)$"
)
_STORE = r"Cache|Queue|List|Table|Buffer|Builder|Stack|Vector|Array|Node|Entry|Segment|Reference"
_PLATFORM_COLLECTION = re.compile(rf"({_STORE})$")
_HELPER = re.compile(
    rf"({_STORE}|Map|Set|Store|Storage|Pool|Registry|Holder|Ref|Collection|Tree|Trie|Emitter"
    r"|Subject|Observable|Signal|Events?|Hook|Listeners|Dispatcher|Future|Promise|Deferred)(Impl)?$"
)


def is_collection_class(name: str, *, package: str, is_platforms: bool) -> bool:
    """Return whether a class of a library or of the platform only stores what it is given."""
    if f"{package}.".startswith(_COLLECTION_PACKAGES) or _COLLECTION.search(name):
        return True
    return is_platforms and bool(_PLATFORM_COLLECTION.search(name))


def is_helper_class(name: str) -> bool:
    """Return whether a class's name tells how it keeps things, and not what for."""
    return bool(_HELPER.search(name))
