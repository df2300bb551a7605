"""The objects of a real Python program."""

import re

import pytest

from ddms_server import heap

PROGRAM = """
import collections, enum, threading
class Status(enum.Enum): PAID = 1
class Failure(ValueError): pass
class Order:
    def __init__(self): self.note, self.count, self.status = "n\\xe9e", 3, Status.PAID
class Rows(list): pass
Point = collections.namedtuple("Point", "x y")
ORDER = Order()
TEXTS = ["a", b"\\0b", 0, -5, 1.5, True, False, None, Status.PAID, Order.__init__, 2**70]
PLAIN = {"a": 1, 2: None}
ORDERED = collections.OrderedDict(a="x", b="x")
ORDERED.note = "x"
class Recent(collections.OrderedDict): pass
RECENT = Recent({1: "a", 2: "b", 3: "c"})
ORDERED.move_to_end("a"), RECENT.move_to_end(2, last=False)
GROUPS = collections.defaultdict(list, {"a": "b", 1: "a"})
ROWS, POINT, QUEUE, EMPTY = Rows("aba"), Point(1, 2), collections.deque("xy"), Rows()
ERRORS = [Failure("bad payload", 7), KeyError("k")]
def build_report(ready):
    rows = [bytes(1000) + bytes([n]) for n in range(200)]
    ready.set(), threading.Event().wait()
ready = threading.Event()
threading.Thread(target=build_report, args=[ready], name="reporter", daemon=True).start()
ready.wait()
BYTES = ["caf\\xe9".encode(), b"caf\\xe9"]
"""


@pytest.fixture
def path(daemon, launch):
    launch().do(PROGRAM)
    return daemon.client.dump(daemon.client.wait_for("app")).path


def test_commands_speak_pythons_words(path, ddms):
    for command in (["analyze"], ["show", "__main__.ROWS"], ["why", "byte[]"], ["threads"]):
        said = ddms(command[0], path, *command[1:]).stdout
        assert said and not re.search(r"\w\[]|java\.|lang\.", said), said


def test_values_threads_and_tables(path):
    dump = heap.Heap(path)

    def entries(name):
        shown = dump.show(f"__main__.{name}")
        assert shown.length == len(shown.entries)
        return [(e.key.text, e.value.text) if e.key else e.value.text for e in shown.entries]

    assert entries("TEXTS") == [
        *("a", r"b'\x00b'", "0", "-5", "1.5", "True", "False", "None", "PAID", "Order.__init__"),
        None,  # the dump has no int beyond 64 bits, and it must not read as 0
    ]
    assert entries("BYTES") == ["b'café'", r"b'caf\xe9'"]
    texts = dump.show("__main__.TEXTS")
    roles = {entry.value.text: entry.value.text_role for entry in texts.entries}
    assert [roles[text] for text in ("a", "True", "PAID", None)] == [
        "string",
        "value",
        "detail",
        None,
    ]
    assert [step.is_field for step in texts.path] == [False, True]
    assert entries("PLAIN") == [("a", "1"), ("2", "None")]
    assert entries("ORDERED") == [("b", "x"), ("a", "x")]
    assert entries("RECENT") == [("2", "b"), ("1", "a"), ("3", "c")]
    assert entries("GROUPS") == [("a", "b"), ("1", "a")]
    assert [entries(name) for name in ("ROWS", "POINT", "QUEUE", "EMPTY")] == [
        [*"aba"],
        [*"12"],
        [*"xy"],
        [],
    ]
    assert entries("ERRORS") == ["bad payload, 7", "k"]
    fields = {field.name: field.text for field in dump.show("__main__.ORDER").fields}
    assert fields.items() >= {"note": "n\xe9e", "count": "3", "status": "PAID"}.items()
    assert "bad payload, 7" in [each.text for each in dump.objects("ValueError", subclasses=True)]
    [largest] = dump.objects("dict", top=1)
    assert (largest.class_, largest.title) == ("builtins.dict[]", "builtins.dict")
    assert dump.classes("(contents of str and bytes)") == ["byte[]"]
    assert dump.classes("java.lang.String") == []

    thread = dump.threads()[0]
    [frame] = [each for each in thread.frames if each.function == "build_report"]
    rows = frame.locals[0]
    assert (thread.name, frame.line, rows.name, rows.length) == ("reporter", 22, "rows", 200)
    assert 200_000 < rows.retained_bytes < thread.retained_bytes < 300_000

    query = """select s.text as note, i.number as count from "__main__.Order" o
        join strings s on s.id = o.note join scalars i on i.id = o.count"""
    assert dump.sql(query) == [{"note": "n\xe9e", "count": 3}]
    query = """select sum(count) as n from "Order" where note = 'n\xe9e' and status = 'PAID'"""
    assert dump.sql(query) == [{"n": 3}]
    assert dump.sql('select count(*) as n from "builtins.int" where value = 0') == [{"n": 1}]
    assert "k" in [each.text for each in dump.objects("Exception", subclasses=True)]
    groups = int(dump.show("__main__.GROUPS").id, 16)
    assert dump.sql(f"select count(key) as n from entries where id = {groups}") == [{"n": 2}]
