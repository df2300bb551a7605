"""The mechanisms of Java's libraries and their look-alikes, in simulated heaps."""

from dataclasses import asdict

import pytest

from ddms_server import heap
from tests.heap.answers.findings.test_certain import App

MANY, CHUNK_BYTES = 40, 1 << 16


def named_in(app, held, path):
    """Return the name of the mechanism of a heap in which one static has this object."""
    app.define("shop.Shop", statics={"HELD": held})
    mechanism = heap.Heap(app.save(path)).analyze().suspects[0].mechanism
    return mechanism and mechanism.name


def parcel(app):
    return app.bytes(bytes(1000))


def loggers(app, names, *, each_bytes):
    """Return an array of loggers that have these names."""
    app.define("org.apache.log4j.Logger", **{"name#": "L", "level": "L"})
    made = []
    for name in names:
        text = app.new("java.lang.String", value=app.bytes(name.encode()))
        fields = {"name#": text, "level": app.bytes(bytes(each_bytes))}
        made.append(app.new("org.apache.log4j.Logger", **fields))
    return app.array(*made)


def loggers_heap(path, *, count, each_bytes=10_000):
    """Return a dump that is filled by loggers with numbered names."""
    app = App()
    held = loggers(app, [f"job {number}" for number in range(count)], each_bytes=each_bytes)
    app.define("shop.Shop", statics={"LOGGERS": held})
    return app.save(path)


def guava_listeners(app, count):
    app.define("com.google.common.util.concurrent.AbstractFuture", value="L", listeners="L")
    app.define("com.google.common.util.concurrent.AbstractFuture$Listener", task="L", next="L")
    first = 0
    for _ in range(count):
        first = app.new(
            "com.google.common.util.concurrent.AbstractFuture$Listener",
            task=parcel(app),
            next=first,
        )
    return first


@pytest.mark.parametrize(
    ("count", "field", "expected"),
    [(MANY, "listeners", "pending-callbacks"), (3, "listeners", None), (MANY, "value", None)],
)
def test_a_future_of_guavas(tmp_path, count, field, expected):
    app = App()
    fields = {field: guava_listeners(app, count)}
    future = app.new("com.google.common.util.concurrent.AbstractFuture", **fields)
    assert named_in(app, future, tmp_path / "app") == expected


@pytest.mark.parametrize(
    ("free_bytes", "in_live_buffer", "expected"),
    [(0, 100, "buffers-not-released"), (0, CHUNK_BYTES, None), (CHUNK_BYTES - 100, 0, None)],
)
def test_nettys_pool(tmp_path, free_bytes, in_live_buffer, expected):
    app = App()
    app.define("io.netty.buffer.PoolChunk", memory="L", chunkSize="I", freeBytes="I")
    app.define("io.netty.buffer.PooledByteBuf", chunk="L", maxLength="I")
    chunk = app.new(
        "io.netty.buffer.PoolChunk",
        memory=app.bytes(bytes(CHUNK_BYTES)),
        chunkSize=CHUNK_BYTES,
        freeBytes=free_bytes,
    )
    app.root(app.new("io.netty.buffer.PooledByteBuf", chunk=chunk, maxLength=in_live_buffer))
    assert named_in(app, chunk, tmp_path / "app") == expected


@pytest.mark.parametrize(
    ("name_of", "expected"),
    [(lambda n: f"rpc.Connection[{n}]", "loggers-by-name"), (lambda n: "shop." + "A" * n, None)],
)
def test_loggers(tmp_path, name_of, expected):
    app = App()
    held = loggers(app, [name_of(number) for number in range(MANY)], each_bytes=1000)
    assert named_in(app, held, tmp_path / "app") == expected


@pytest.mark.parametrize(("arguments", "expected"), [(MANY, "unbounded-memo"), (1, None)])
def test_clojures_memoize(tmp_path, arguments, expected):
    app = App()
    app.define("clojure.core$memoize$fn__6946", mem="L")
    app.define("clojure.lang.Atom", state="L")
    app.define("java.util.concurrent.atomic.AtomicReference", value="L")
    app.define("clojure.lang.PersistentHashMap", root="L", count="I")
    parcels = app.array(*(parcel(app) for _ in range(MANY)))
    results = app.new("clojure.lang.PersistentHashMap", root=parcels, count=arguments)
    state = app.new("java.util.concurrent.atomic.AtomicReference", value=results)
    atom = app.new("clojure.lang.Atom", state=state)
    function = app.new("clojure.core$memoize$fn__6946", mem=atom)
    assert named_in(app, function, tmp_path / "app") == expected


def test_a_diff_names_what_became_more_and_not_what_became_larger(tmp_path, ddms):
    first = loggers_heap(tmp_path / "first", count=MANY)
    more = loggers_heap(tmp_path / "more", count=3 * MANY)
    larger = loggers_heap(tmp_path / "larger", count=MANY, each_bytes=30_000)
    assert heap.diff(first, larger).holders[0].mechanism is None
    mechanism = heap.diff(first, more).holders[0].mechanism
    assert mechanism.name == "loggers-by-name"
    told = f"  {mechanism.sentence}\n  Usual cure: {mechanism.cure}\n"
    assert told in ddms("diff", first, more).stdout
    assert told in ddms("analyze", more).stdout
    assert ddms.json("analyze", more)["suspects"][0]["mechanism"] == asdict(mechanism)
