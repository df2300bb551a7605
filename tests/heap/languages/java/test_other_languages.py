"""Scala's, Kotlin's and Clojure's names and collections, and Netty's pool, in simulated dumps."""

from functools import partial

import pytest

from ddms_server import heap
from ddms_server.heap.formats.mapping import look_minified
from ddms_server.heap.languages.java.class_names import without_serials
from ddms_server.heap.languages.java.clojure import as_written
from ddms_server.heap.languages.java.variables import field_as_written
from tests.support.art import Art

NAME, PARENT = "name#", "parent#"  # fields, which `Art` would take for its own parameters
MIB = 1 << 20


class Program(Art):
    def __init__(self):
        super().__init__()
        self.define("java.lang.String", value="L", count="I")
        self.define("shop.Order", body="L")

    def text(self, text):
        characters = self.bytes(text.encode("utf-16-be"), code=5)
        return self.new("java.lang.String", value=characters, count=len(text))

    def orders(self, count):
        return [self.new("shop.Order", body=self.bytes(bytes(1000))) for _ in range(count)]

    def one(self, class_name, parent="java.lang.Object", **values):
        """Define a class whose fields are references, and return its one instance."""
        self.define(class_name, parent, **dict.fromkeys(values, "L"))
        return self.new(class_name, **values)


@pytest.fixture
def grown(tmp_path):
    """Return the first holder over three dumps, which a function fills for rounds 1 to 3."""

    def first_holder(fill):
        paths = []
        for number in (1, 2, 3):
            program = Program()
            fill(program, number)
            paths.append(program.save(tmp_path / f"{number}.hprof", time_ms=number))
        return heap.diff(*paths).holders[0]

    return first_holder


def clojure_atom(program, rounds):
    node = "clojure.lang.PersistentHashMap$BitmapIndexedNode"
    program.define(node, array="L")
    program.define("clojure.lang.PersistentHashMap", count="I", root="L")
    program.define("clojure.lang.Symbol", **{NAME: "L"})
    slots = []
    for _ in range(4 * rounds):  # a slot with no key leads to a branch, here of five entries
        slots += [0, program.new(node, array=program.array(*program.orders(10)))]
    root = program.new(node, array=program.array(*slots))
    state = program.new("clojure.lang.PersistentHashMap", count=20 * rounds, root=root)
    namespace, symbol = (
        program.new("clojure.lang.Symbol", **{NAME: program.text(name)})
        for name in ("shop.core", "open-orders")
    )
    var = program.one(
        "clojure.lang.Var",
        ns=program.one("clojure.lang.Namespace", **{NAME: namespace}),
        sym=symbol,
        root=program.one("clojure.lang.Atom", state=state),
    )
    program.define("shop.core$eval7", statics={"const__4": var})


def scala_object(program, rounds):
    buffer = "scala.collection.mutable.ArrayBuffer"
    program.define(buffer, array="L", size0="I")
    seen = program.new(buffer, array=program.array(*program.orders(20 * rounds)), size0=20 * rounds)
    program.define("shop.Dedup$", **{"shop$Dedup$$seen": "L"})
    module = program.new("shop.Dedup$", **{"shop$Dedup$$seen": seen})
    program.define("shop.Main$", statics={"MODULE$": module})


def kotlin_lazy(program, rounds):
    program.define("kotlin.Lazy")
    lazy = program.one(
        "kotlin.SynchronizedLazyImpl", _value=program.array(*program.orders(20 * rounds))
    )
    program.define("shop.MainKt", statics={"recent$delegate": lazy})


@pytest.mark.parametrize(
    ("fill", "name"),
    [
        (clojure_atom, "shop.core/open-orders"),
        (scala_object, "Dedup.seen"),
        (kotlin_lazy, "recent in Main.kt"),
    ],
)
def test_a_holder_has_the_name_that_its_source_has(grown, fill, name):
    holder = grown(fill)
    assert (holder.name, holder.entries_delta) == (name, 40)


def test_a_persistent_map_lists_its_entries(tmp_path):
    program = Program()
    clojure_atom(program, rounds=1)
    with heap.Heap(program.save(tmp_path / "dump")) as dump:
        [found] = dump.why("clojure.lang.PersistentHashMap")
        assert len(dump.show(found.id).entries) == 20


def netty_pool(program, rounds, *, are_buffers_held):
    """Give out 1 MiB of one chunk in each round. The chunk is in another list each time."""
    chunk_class, arena_class = "io.netty.buffer.PoolChunk", "io.netty.buffer.PoolArena"
    allocator_class = "io.netty.buffer.PooledByteBufAllocator"
    program.define(chunk_class, arena="L", memory="L", chunkSize="I", freeBytes="I")
    program.define("io.netty.buffer.PooledByteBuf", chunk="L", maxLength="I")
    program.define(arena_class, **{PARENT: "L"})
    program.define(f"{arena_class}$HeapArena", arena_class)
    program.define(allocator_class)
    allocator = program.new(allocator_class)
    chunk = program.new(
        chunk_class,
        arena=program.new(f"{arena_class}$HeapArena", **{PARENT: allocator}),
        memory=program.bytes(bytes(4 * MIB)),
        chunkSize=4 * MIB,
        freeBytes=(4 - rounds) * MIB,
    )
    in_flight, *held = (
        program.new("io.netty.buffer.PooledByteBuf", chunk=chunk, maxLength=MIB // 32)
        for _ in range(1 + 32 * rounds * are_buffers_held)
    )
    program.define("io.netty.buffer.Lists", statics={"DEFAULT": allocator, f"q{rounds}": chunk})
    program.define("shop.Main", statics={"current": in_flight, "FRAMES": program.array(*held)})


@pytest.mark.parametrize(
    ("are_buffers_held", "name"),
    [(False, "the heap pool of PooledByteBufAllocator"), (True, "Main.FRAMES")],
)
def test_a_chunk_that_fills_is_the_pools_unless_its_buffers_are_held(grown, are_buffers_held, name):
    holder = grown(partial(netty_pool, are_buffers_held=are_buffers_held))
    assert holder.name.startswith(name) and holder.course == "growing"
    assert min(holder.bytes) > 4 * MIB
    assert [size // MIB for size in holder.used_bytes] == [1, 2, 3]
    assert holder.entries_delta == (64 if are_buffers_held else None)


@pytest.mark.parametrize(
    ("compiled", "written"),
    [
        ("shop.core$valid_order_QMARK_", "shop.core/valid-order?"),
        ("clojure.core$memoize$fn__6946", "clojure.core/memoize/fn"),
        ("shop.core$eval163$__GT_Order__165", "shop.core/eval/->Order"),
    ],
)
def test_clojures_functions_are_spelt_as_written(compiled, written):
    assert as_written(compiled) == written


@pytest.mark.parametrize("field", ["a$b$Store$$seen", "seen$lzy1", "seen$delegate", "$seen"])
def test_what_compilers_add_to_a_field_is_left_out(field):
    assert field_as_written(field) == "seen"


@pytest.mark.parametrize(
    "names",
    [
        ("Script1", "Script207"),
        ("script17a9c3e0b2$_run_closure1", "script0f00ba4411$_run_closure1"),
        ("shop.Cart$ByteBuddy$xYzAbCdE", "shop.Cart$ByteBuddy$Qr4tUvWx"),
        ("shop.Cart$$EnhancerByCGLIB$$9f2a", "shop.Cart$$EnhancerByCGLIB$$77c1_2"),
        ("jdk.proxy2.$Proxy4", "jdk.proxy31.$Proxy90"),
    ],
)
def test_classes_that_one_piece_of_code_made_count_as_one(names):
    assert len(set(map(without_serials, names))) == 1


def test_the_functions_of_a_namespace_with_a_short_name_are_not_minified():
    others = [f"java.lang.Class{number}" for number in range(300)]
    assert not look_minified([*others, *(f"clojure.java.io$fn__{n}" for n in range(99))])
    assert look_minified([*others, *(f"a.{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")])
