"""Markers are planted in every kind of place, and sought in the bytes of each kind of export."""

import re
import struct
import subprocess
from pathlib import Path

import pytest

from ddms_server import heap
from tests.support import needs, wire
from tests.support.art import SIZES, Art, top_level
from tests.support.jvm import visualvm
from tests.support.redacted import assert_holds_the_same, entry_ids

MARKER = b"HUSHED!!"
NUMBER = int.from_bytes(MARKER)
FORMS = [
    *("HUSHED".encode(encoding) for encoding in ("ascii", "utf-16-be", "utf-16-le", "utf-32-le")),
    MARKER[::-1],
    str(NUMBER).encode(),
    b"\1" * 4096,  # an array of booleans
]


def found_in(path):
    data = path.read_bytes()
    return [data[data.index(form) :][:40] for form in FORMS if form in data]


def redacted(source, format):
    out = source.with_name(f"redacted-{format}")
    heap.export(source, out, format=format, redact=True)
    return out


def assert_no_marker_survives(source):
    assert found_in(source)
    for format in ("hprof", "android", "heapsnapshot"):
        assert not found_in(redacted(source, format)), format


def assert_same_sizes(source, out):
    assert_holds_the_same(*(heap.Heap(path).analyze() for path in (source, out)))


def assert_spell_nothing(source, out, *names):
    """Each of these collections has different entries, which all become one."""
    raw, blanked = heap.Heap(source), heap.Heap(out)
    for name in names:
        before, after = entry_ids(raw, name), entry_ids(blanked, name)
        assert len(set(before)) > 1 and after == after[:1] * len(before), name
        assert {entry.value.text for entry in blanked.show(name).entries} == {None}


def test_a_real_jvm(tmp_path):
    source = tmp_path / "a.hprof"
    program = Path(__file__).with_name("Secrets.java")
    subprocess.run([needs.program("javac"), "-d", tmp_path, program], check=True)
    subprocess.run([needs.program("java"), "-cp", tmp_path, "Secrets", source], check=True)
    assert_no_marker_survives(source)
    out = tmp_path / "redacted-hprof"
    assert_same_sizes(source, out)
    raw_rows, rows = visualvm(source, "Secrets"), visualvm(out, "Secrets")
    assert sorted(rows.values()) == sorted(raw_rows.values())
    assert all("HUSHED" in name for _, name in raw_rows.keys() - rows.keys())
    assert b"Secrets.java" in out.read_bytes()
    lists = ("CHARS", "BYTES", "INTS", "LONGS", "BITS", "SUITS", "LETTERS", "MANY")
    assert_spell_nothing(source, out, *(f"Secrets.{name}" for name in lists))

    dump = heap.Heap(out)
    names = "\n".join(row.name for row in heap.histogram(out).classes)
    assert re.search(r"^Secrets\$redacted\d+\$\$Lambda", names, re.MULTILINE)
    assert "Secrets$Plugin" in names and b"pluginField" in out.read_bytes()  # it has a class file
    [table] = (each for each in dump.show("Secrets.BY_DIGIT").fields if each.name == "table")
    assert [bool(each.value) for each in dump.show(table).entries] == [True] * 3 + [False] * 13
    assert dump.show("Secrets.BY_DIGIT").length == 3
    assert dump.show("Secrets.SHORT").length is None
    assert dump.show("Secrets.SHORT").shallow_bytes == dump.show("Secrets.LONGER").shallow_bytes
    data = out.read_bytes()
    ids = (int(dump.show(f"Secrets.{name}").id, 16).to_bytes(8) for name in ("SHORT", "LONGER"))
    assert len({data[data.index(b"\x23" + own) + 13 :][:4] for own in ids}) == 1


LIBRARY = """
import collections, dataclasses
ONLY_AT_THE_TOP = []
Point = collections.namedtuple("Point", "east north")
@dataclasses.dataclass
class Order:
    unit_price: int
"""
PYTHON = """
import collections, dataclasses, enum, sys, threading, types
import orders
word = "hushed".upper()
class Row:
    def __init__(self, row):
        self.spelt_in_code = self.größe = self.__private = [word * 2]
        self.__dict__.update(row)
class Slotted:
    __slots__ = ("never_spelt",)
class Suit(enum.Enum):
    HEARTS, SPADES = 1, 2
slotted = Slotted()
setattr(slotted, "never_" + "spelt", word + "\\u4e16")
PASSWORD = "HUSHED_literal"
ROWS = [Row({word + "_name": [1], word + "@example.com": [2], f"<{word}>": [3], PASSWORD: [4]})]
ROWS += [types.SimpleNamespace(**{word + "_key": [4]}), {word + "_entry": word.encode()}]
ROWS += [int.from_bytes((word.encode() + b"!!") * n, "big") for n in (1, 9)]
ROWS += [bytearray(word.encode()), slotted, orders.Order(1), orders.Point(1, 2)]
ROWS += [type(word + "@class", (), {word + " static": [5]})()]
ROWS += [type(word + "Class", (), {word + "_static": [5], "__slots__": [word + "_slot"]})()]
ROWS += [collections.namedtuple(word + "Row", word + "_column")(1)]
ROWS += [dataclasses.make_dataclass(word + "Data", [word + "_field"])([6])]
ROWS += [enum.Enum(word + "Enum", word + "_member")]
globals()[word + "-global"] = globals()[word + "_global"] = [6]
setattr(orders, word + "_attribute", [7]), setattr(sys, word + "_of_sys", len)
sys.modules[word] = types.ModuleType(word + "_module")
exec(f"def {word}_function({word}_argument): yield {word}_argument.{word}_used")
ROWS += [globals()[word + "_function"]([])]
CODES, LETTERS, BITS = list(b"hunter2"), list("hunter2"), [True, False, True]
BYTES, SUITS = [b"hunter2"[n : n + 1] for n in range(7)], [Suit.HEARTS, Suit.SPADES]
def wait_with(code): yield
WAITING = wait_with(CODES[0])
next(WAITING)
started = threading.Event()
for path in (f"/home/{word}/{word}.py", f"https://host/job.py?token=x/{word}.py", f"<{word}>"):
    code = compile("started.set(); threading.Event().wait()", path, "exec")
    started.clear()
    threading.Thread(target=exec, args=(code, globals()), name=word, daemon=True).start()
    started.wait()
for line in sys.stdin:
    print(None, flush=True)
"""
IN_THE_SCRIPT = "spelt_in_code größe _Row__private never_spelt ROWS CODES __main__.Row shop.py"
IN_THE_SCRIPT += " HEARTS orders.<module> orders.Order orders.Point builtins.list[] <items>"


def names_in(path):
    return {body[8:].decode() for _, tag, body in top_level(path.read_bytes()) if tag == 1}


def test_a_real_python_program(daemon, launch, tmp_path):
    (script := tmp_path / "shop.py").write_text(PYTHON)
    (library := tmp_path / "orders.py").write_text(LIBRARY)
    launch(script)
    source = tmp_path / "a.hprof"
    source.write_bytes(daemon.client.dump(daemon.client.wait_for("app")).path.read_bytes())
    assert_no_marker_survives(source)
    out = tmp_path / "redacted-hprof"
    assert_same_sizes(source, out)
    assert names_in(out) >= {*IN_THE_SCRIPT.split(), "ONLY_AT_THE_TOP", "unit_price", "north"}
    snapshot = (tmp_path / "redacted-heapsnapshot").read_text()
    assert '"<items>"' in snapshot and '"spelt_in_code"' in snapshot
    assert visualvm(out)["class", "__main__.Row"] == visualvm(source)["class", "__main__.Row"]

    lists = [f"__main__.{name}" for name in ("CODES", "LETTERS", "BITS", "BYTES", "SUITS")]
    assert_spell_nothing(source, out, *lists)
    raw, data = heap.Heap(source), out.read_bytes()
    for own in (int(own, 16) for name in lists[:-1] for own in entry_ids(raw, name)):
        assert own.to_bytes(8) not in data and b"%x" % own not in data
    assert "MainThread" in {each.name for each in heap.Heap(out).threads()}

    # As where the dump of a container, or of another host, is redacted.
    script.unlink(), library.unlink()
    out = redacted(source, "hprof")
    assert not found_in(out) and names_in(out) >= set(IN_THE_SCRIPT.split())
    heap.export(out, again := tmp_path / "again", redact=True)
    assert again.read_bytes() == out.read_bytes()


@pytest.fixture
def planted(tmp_path):
    art = Art()
    art.heap("zygote")
    art.string("HUSHED that nothing names")
    thread = art.string("HUSHED thread")
    art.record(0x0A, struct.pack(">6I", 1, 0, 0, thread, thread, thread))
    art.record(0x07, MARKER * 3)
    art.record(0xA0, MARKER)
    art.record(0x77, MARKER)
    method, file = art.string("onCreate"), art.string(r"C:\HUSHED\Main.kt")
    art.record(0x01, wire.u4(method) + b"HUSHED under an id that is taken")
    art.record(0x04, struct.pack(">6I", 1, method, art.string("()V"), file, 0, 12))
    for code in SIZES:
        art.root(art.bytes(MARKER * 4, code))
    art.define("sun.misc.Unsafe", statics={"planted": ("J", NUMBER)})
    art.define("Flags", **dict.fromkeys("abcdefgh", "Z"))
    for own, class_id in ((0x10, art.id_of("Flags")), (0x20, 0x7777)):  # the second has no class
        art.sub_record(struct.pack(">B4I", 0x21, own, 0, class_id, 24) + MARKER * 3)
    art.define("android.app.Activity", mDestroyed="Z", pin="J")
    art.root(art.new("android.app.Activity", mDestroyed=True, pin=NUMBER))
    art.define("leakcanary.KeyedWeakReference", "java.lang.ref.Reference", retainedUptimeMillis="J")
    for since in (-1, NUMBER):  # the first is still waiting, and so is no leak
        watched = art.root(art.bytes(b"watched"))
        art.new("leakcanary.KeyedWeakReference", referent=watched, retainedUptimeMillis=since)
    return art.save(tmp_path / "a.hprof")


def test_a_made_up_art_dump(planted):
    assert_no_marker_survives(planted)
    out = planted.with_name("redacted-android")
    before, after = (heap.Heap(path).analyze() for path in (planted, out))
    assert len(before.leaks) == 2 and (after.leaks, after.heaps) == (before.leaks, before.heaps)
    assert_same_sizes(planted, out)
    records = list(top_level(out.read_bytes()))
    assert {tag for _, tag, _ in records} == {0x01, 0x02, 0x04, 0x1C, 0x2C}
    assert {b"zygote", b"onCreate", b"()V", b"Main.kt"} <= {body[4:] for _, _, body in records}
    assert wire.u4(24) + b"\1" * 8 in out.read_bytes()  # the flags stay


@pytest.mark.parametrize("tag", [0x01, 0x02, 0x05, 0x7F])
def test_a_segment_with_a_damaged_tag_is_not_copied(planted, tag):
    data = bytearray(planted.read_bytes())
    data[next(at for at, own, _ in top_level(data) if own == 0x1C)] = tag
    planted.write_bytes(data)
    assert_no_marker_survives(planted)
