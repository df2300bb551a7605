"""What a dump of a Python program holds."""

import pytest

from ddms_server import RuntimeFailed
from tests.support import needs
from tests.support.child import PYTHON_CONSOLE
from tests.support.daemon import until
from tests.support.heap import Heap
from tests.support.jvm import visualvm


@pytest.fixture
def planted(daemon, launch, in_process):
    program = launch("planted.py")
    return program, daemon.client.dump(daemon.client.wait_for("app"), in_process=in_process)


def test_visualvm_reads_it(planted):
    program, dump = planted
    classes = [f"__main__.{name}" for name in ("Order", "OfFrame", "OfC")]
    findings = visualvm(dump.path, *classes).items()
    found = {(what, name.removeprefix("__main__.")): value for (what, name), value in findings}
    assert found["class", "Order"].split()[0] == "1000"
    assert found["class", "Slotted"] == f"1 {program.ask('sys.getsizeof(SLOTTED)')}"
    assert found["path", "Order"] == "__main__.Order < builtins.list[] < sticky class"
    assert found["path", "OfFrame"] == "__main__.OfFrame < Java frame"
    assert found["path", "OfC"] == "JNI global"
    assert int(found["retained", "Order"]) > program.ask("sys.getsizeof(ORDERS[0].note)") + 48
    assert int(found["frame", "parked"]) == program.ask("parked.__code__.co_firstlineno") + 6


def test_contents(planted):
    program, dump = planted
    heap = Heap(dump.path)
    main = heap.statics("__main__.<module>")
    assert dump.announced_bytes == dump.received_bytes
    assert heap.dangling() == set()
    assert main["ORDERS"] == program.ask("id(ORDERS)")
    for number, own in enumerate(heap.values[main["ORDERS"]][:1000]):
        order = heap.values[own]
        assert (heap.plain(order["number"]), heap.plain(order["note"])) == (
            number,
            f"order {number}",
        )
        assert order["twin"] == own
    slotted = heap.values[main["SLOTTED"]]
    assert (heap.plain(slotted["filled"]), heap.plain(slotted["_Slotted__private"])) == (
        1.5,
        b"\0\xff",
    )
    texts = ["plain", "caf\xe9 \U0001f600", "lone \ud800", ""]
    assert heap.plain(main["VALUES"]) == [*texts, b"\0bytes", b"array", -7, 2.5]
    assert heap.plain(main["NESTED"]) == [["key", [1, [2, 3]]], [4], [5], [6, 7]]
    assert heap.plain(main["LARGE"])[1::2] == program.ask("list(LARGE.values())")
    tagged = heap.values[main["TAGGED"]]
    assert heap.plain(tagged["label"]) == "attribute"
    assert set(heap.plain(tagged["<items>"])) == {"inside", "item"}


def test_sizes_are_pythons_own(planted):
    program, dump = planted
    heap = Heap(dump.path)
    things = "[ORDERS, SLOTTED, LARGE, *NESTED, VALUES[0], *VALUES[-2:], LARGE['bytes'], TAGGED]"
    for own, size in program.ask(f"[(id(x), sys.getsizeof(x)) for x in {things}]"):
        assert heap.sizes[own] + heap.sizes.get(own + 8, 0) == pytest.approx(size, abs=24)


def test_roots(planted):
    program, dump = planted
    heap = Heap(dump.path)
    assert program.ask("id(sys.modules['__main__'])") in heap.roots["class"]
    assert [heap.statics("<frame>.parked")["in_frame"]] == heap.instances["__main__.OfFrame"]
    assert heap.instances["__main__.OfC"][0] in heap.roots["native"]
    assert (
        len(heap.instances["__main__.OfThread"]) == len(heap.instances["__main__.OfContext"]) == 1
    )
    assert f"only a thread {program.pid}".encode() in dump.path.read_bytes()
    assert heap.instances["__main__.Garbage"] == []
    assert not heap.roots["native"] & set(heap.instances["__main__.Order"])


def test_none_of_the_programs_code_runs(planted, tmp_path):
    program, dump = planted
    heap = Heap(dump.path)
    trapped = heap.instances["__main__.Trapped"]
    assert [heap.plain(heap.values[own]["inner"]) for own in trapped] == ["found", "found"]
    assert program.ask("CALLS") == []
    assert not (tmp_path / "user-code-ran").exists()
    program.finish()


def test_the_agents_own_data_stays_out(daemon, app, in_process):
    daemon.client.dump("app", in_process=in_process)
    heap = Heap(daemon.client.dump("app", in_process=in_process).path)
    assert [name for name in heap.names.values() if "_ddms_agent" in name] == []
    assert [
        kind
        for kind in heap.instances
        if kind.startswith(("socket.socket", "itertools.com", "itertools.cha"))
    ] == []


def test_it_carries_the_processs_own_figure(daemon, app, in_process):
    app.do("import ctypes; libc = ctypes.CDLL(None); libc.malloc.restype = ctypes.c_void_p")
    app.do("ctypes.memset(libc.malloc(50 << 20), 1, 50 << 20)")  # which no object explains
    allocated = daemon.client.heap("app").allocated_bytes
    facts = Heap(daemon.client.dump("app", in_process=in_process).path).statics("ddms.PythonHeap")
    assert facts["format"] == 3
    assert 50 << 20 < facts["process_bytes"] == pytest.approx(allocated, abs=1 << 20)


def test_it_says_how_much_garbage_it_leaves_out(daemon, app, in_process):
    app.do("import gc; gc.disable(); cycle = [bytes(5 << 20)]; cycle.append(cycle); del cycle")
    facts = Heap(daemon.client.dump("app", in_process=in_process).path).statics("ddms.PythonHeap")
    assert 5 << 20 < facts["garbage_bytes"] < 6 << 20


def test_ids_are_stable(daemon, app):
    # A collection that fell among them would change the order in which they are listed.
    app.do("import gc\nclass Kept: pass\ngc.collect()\nKEPT = [Kept() for _ in range(10)]")
    first, second = (Heap(daemon.client.dump("app").path) for _ in range(2))
    ids = app.ask("[id(each) for each in KEPT]")
    assert first.instances["__main__.Kept"] == second.instances["__main__.Kept"] == ids


def test_a_chain_too_deep_for_recursion(daemon, app, in_process):
    app.do("chain = None\nfor _ in range(50_000): chain = [chain]")
    heap = Heap(daemon.client.dump("app", in_process=in_process).path)
    own, depth = heap.statics("__main__.<module>")["chain"], 0
    while heap.kinds[own] == "builtins.list[]":
        own, depth = heap.values[own][0], depth + 1
    assert depth == 50_000
    app.finish()


def test_objects_with_very_many_attributes(daemon, app):
    app.do("class Bag: pass\nBAGS = [Bag() for _ in range(5000)]")
    app.do("for n, bag in enumerate(BAGS): setattr(bag, f'name{n}', f'value {n}')")
    app.do("globals().update({f'global{n}': n for n in range(70_000)})")
    heap = Heap(daemon.client.dump("app").path)
    bags = heap.instances["__main__.Bag"]
    assert len(heap.values[bags[0]]) < 40
    assert heap.plain(heap.values[app.ask("id(BAGS[-1])")]["__dict__"]) == [
        "name4999",
        "value 4999",
    ]


def test_threads_that_mutate_during_the_dump(daemon, launch, in_process):
    program = launch("restless.py")
    daemon.client.wait_for("app")
    for _ in range(2):
        assert Heap(daemon.client.dump("app", in_process=in_process).path).dangling() == set()
    before = program.ask("ROUNDS")
    until(lambda: all(now > then for now, then in zip(program.ask("ROUNDS"), before, strict=True)))
    program.finish()


def test_a_python_without_the_gil_is_refused_and_one_with_it_is_dumped(daemon, child, in_process):
    python = needs.folder("DDMS_PYTHON_FREE_THREADED", "bin/python3") / "bin/python3"
    free = child(python, "-c", PYTHON_CONSOLE).wait_until_running()
    with pytest.raises(RuntimeFailed, match="without the GIL.*PYTHON_GIL=1"):
        daemon.client.dump(free.target, in_process=in_process)
    locked = child(python, "-c", PYTHON_CONSOLE, env={"PYTHON_GIL": "1"}).wait_until_running()
    heap = Heap(daemon.client.dump(locked.target, in_process=in_process).path)
    assert (len(heap.instances["__main__.Planted"]), heap.dangling()) == (1000, set())
    assert free.finish() == locked.finish() == ("", "")


def test_a_dump_in_process_keeps_nothing_alive(daemon, app):
    app.do(
        "import threading, weakref\n"
        "class Big: pass\n"
        "first, second = threading.Event(), threading.Event()\n"
        "def work():\n"
        "    global watched\n"
        "    big = Big(); watched = weakref.ref(big); first.wait(); big = None; second.wait()\n"
        "threading.Thread(target=work, daemon=True).start()"
    )
    daemon.client.dump("app", in_process=True)
    app.do("import gc; first.set()")
    until(lambda: app.ask("watched() is None and gc.isenabled()"))


ALIKE = """
class Plain:
    colour = "the class's"
    def __init__(self, n): self.number, self.colour = n + 1000, str(n)
class Slots:
    __slots__ = ("number", "colour")
    __init__ = Plain.__init__
PLAIN, SLOTS = ([kind(n) for n in range(5000)] for kind in (Plain, Slots))
del PLAIN[1500].colour, SLOTS[1500].colour
PLAIN[1500].extra = "as many attributes as the others"
"""


def test_an_odd_object_among_thousands_that_are_alike(daemon, app, in_process):
    app.do(ALIKE)
    heap = Heap(daemon.client.dump("app", in_process=in_process).path)
    assert heap.dangling() == set()
    main = heap.statics("__main__.<module>")
    for name in ("PLAIN", "SLOTS"):
        objects = [heap.values[own] for own in heap.values[main[name]][:5000]]
        assert [heap.plain(each["number"]) for each in objects] == list(range(1000, 6000))
        colours = [each["colour"] and heap.plain(each["colour"]) for each in objects]
        assert colours == [0 if n == 1500 else str(n) for n in range(5000)]
    tables = {own for own, kind in heap.kinds.items() if kind == "builtins.dict[]"}
    held = {target for own in heap.values for target in heap.references(own)}
    assert tables - held <= set().union(*heap.roots.values())  # as one that the walk made is
    odd = heap.values[heap.values[main["PLAIN"]][1500]]
    assert heap.plain(odd["extra"]) == "as many attributes as the others"
