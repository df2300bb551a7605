"""A dump lengthens the life of nothing that the program has."""

from tests.support.daemon import until
from tests.support.heap import Heap


def test_objects_die_on_time(daemon, launch, in_process):
    program = launch("lifetimes.py")
    daemon.client.wait_for("app")
    for _ in range(3):
        daemon.client.dump("app", in_process=in_process)
    before = program.ask("ROUNDS")
    until(lambda: all(now > before[name] + 1 for name, now in program.ask("ROUNDS").items()))
    assert program.ask("sorted(LATE)") == []


def test_no_collection_in_the_child_runs_a_finalizer(daemon, app, tmp_path):
    app.do(
        "import gc, os\n"
        "PID = os.getpid()\n"
        "def note(*_): os.getpid() == PID or os.mkdir('collected-in-the-child')\n"
        "gc.callbacks.append(note); gc.set_threshold(1, 1, 1 << 30)"
    )
    daemon.client.dump("app")
    assert not (tmp_path / "collected-in-the-child").exists()
    assert app.ask("gc.isenabled()")


def test_variables_of_every_kind_are_read_by_name(daemon, app, in_process):
    app.do(
        "import threading\n"
        "ready = threading.Event()\n"
        "def outer(free):\n"
        "    def inner(argument, shared_argument):\n"
        "        unset = empty_cell = None; del unset, empty_cell\n"
        "        cell = 'c'; plain = 'p'\n"
        "        (lambda: (cell, shared_argument, free, empty_cell))\n"
        "        ready.set(); threading.Event().wait()\n"
        "    return inner\n"
        "outer = outer('f'); names = {'co_name': 'inner'}\n"
        "if sys.version_info >= (3, 11): names['co_qualname'] = 'inner'\n"
        "outer.__code__ = outer.__code__.replace(**names)\n"
        "thread = threading.Thread(target=outer, args='as', daemon=True)\n"
        "thread.start(); ready.wait()"
    )
    heap = Heap(daemon.client.dump("app", in_process=in_process).path)
    variables = heap.statics("<frame>.inner")
    assert {name: heap.plain(own) for name, own in variables.items() if name != "<items>"} == {
        "argument": "a",
        "shared_argument": "s",
        "cell": "c",
        "plain": "p",
        "free": "f",
    }
    assert app.ask("id(thread)") in heap.roots["thread"]
