"""Where `show`, `why` and `threads` say that a Python's functions, calls and classes are."""

import subprocess

import pytest

from ddms_server.heap import Heap
from tests.support.daemon import DDMS, Daemon, environment
from tests.support.program import PYTHON

PROGRAM = """\
import functools
import sys

class Shop:
    class Order:
        pass

class Order:
    pass

@functools.cache
def price(item):
    return 1

def lines():
    yield 1
    yield 2

order, call, function = Shop.Order(), lines(), price.__wrapped__
next(call)

def main():
    print(flush=True); sys.stdin.read()

main()
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("places")
    source, daemon, pipe = folder / "shop.py", Daemon(folder / "data"), subprocess.PIPE
    source.write_text(PROGRAM)
    command = [DDMS, "run", "--name", "shop", "--python", PYTHON, source]
    variables = environment(daemon.data_dir)
    with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe) as program:
        try:
            assert program.stdout.readline()
            return source, daemon.client.dump(daemon.client.wait_for("shop")).path
        finally:
            program.kill()
            daemon.close()


def test_functions_calls_and_classes_have_their_lines(ran):
    source, dump = ran
    with Heap(dump) as heap:
        assert heap.show("__main__.function").place.address == f"{source}:11"
        assert heap.show("__main__.call").place.address == f"{source}:15"
        assert heap.show("__main__.Order").place.address == f"{source}:8"
        assert heap.show("__main__.order").class_place.address == f"{source}:5"
        assert heap.why("__main__.function")[0].path[-1].place.line == 11


def test_the_terminal_gets_paths_that_open(ran, ddms):
    source, dump = ran
    assert f"  at {source}:11 in price\n" in ddms("show", dump, "__main__.function").stdout
    assert f"its class is at {source}:5\n" in ddms("why", dump, "__main__.order").stdout


def test_the_code_may_have_moved_but_not_changed(ran, tmp_path):
    source, dump = ran
    (tmp_path / "shop.py").write_text(PROGRAM)
    with Heap(dump, code=tmp_path) as heap:
        frames = [frame for thread in heap.threads() for frame in thread.frames]
        [main] = (frame.place for frame in frames if frame.function == "main")
        assert main.address == f"{tmp_path / 'shop.py'}:23"
        (tmp_path / "shop.py").write_text("import os\n" * 3 + PROGRAM)
        assert heap.show("__main__.function").place.file == str(source)
