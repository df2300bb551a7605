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


def sizes(path):
    result = heap.Heap(path).analyze()
    return result.total_bytes, result.reachable_bytes, result.biggest, result.partial


def test_a_real_jvm(tmp_path):
    source = tmp_path / "a.hprof"
    program = Path(__file__).with_name("Secrets.java")
    subprocess.run([needs.program("javac"), "-d", tmp_path, program], check=True)
    subprocess.run([needs.program("java"), "-cp", tmp_path, "Secrets", source], check=True)
    assert_no_marker_survives(source)
    out = tmp_path / "redacted-hprof"
    assert sizes(out) == sizes(source)
    assert visualvm(out, "Secrets") == visualvm(source, "Secrets")
    assert b"Secrets.java" in out.read_bytes()


PYTHON = """
import threading, types
word = "HUS" + "HED"
class Row:
    def __init__(self, row):
        self.spelt_in_code = self.größe = [word * 2]
        self.__dict__.update(row)
class Slotted:
    __slots__ = ("never_spelt",)
slotted = Slotted()
setattr(slotted, "never_" + "spelt", word + "\\u4e16")
ROWS = [Row({word + "_name": [1], word + "@example.com": [2], f"<{word}>": [3]})]
ROWS += [types.SimpleNamespace(**{word + "_key": [4]}), {word + "_entry": word.encode()}]
ROWS += [int.from_bytes((word.encode() + b"!!") * n, "big") for n in (1, 9)]
ROWS += [bytearray(word.encode()), slotted]
ROWS += [type(word + "@class", (), {word + " static": [5]})()]
globals()[word + "-global"] = [6]
started = threading.Event()
for path in (f"/home/{word}/tool.py", f"https://host/job.py?token=x/{word}.py", f"<{word}>"):
    code = compile("started.set(); threading.Event().wait()", path, "exec")
    started.clear()
    threading.Thread(target=exec, args=(code, globals()), name=word, daemon=True).start()
    started.wait()
"""


def test_a_real_python_program(daemon, launch, tmp_path):
    launch().do(PYTHON)
    source = tmp_path / "a.hprof"
    source.write_bytes(daemon.client.dump(daemon.client.wait_for("app")).path.read_bytes())
    assert_no_marker_survives(source)
    out = tmp_path / "redacted-hprof"
    assert sizes(out) == sizes(source) and not heap.histogram(out).partial
    strings = {body[8:] for _, tag, body in top_level(out.read_bytes()) if tag == 1}
    assert {b"spelt_in_code", b"never_spelt", b"ROWS", b"__main__.Row", b"<items>"} <= strings
    assert {b"tool.py", b"job.py", "größe".encode()} <= strings
    heap.export(source, tmp_path / "plain.heapsnapshot")
    plain, snapshot = (
        (tmp_path / name).read_text() for name in ("plain.heapsnapshot", "redacted-heapsnapshot")
    )
    agents_own = set(re.findall(r'"<[a-z]+>"', plain))
    assert '"<items>"' in agents_own
    assert [name for name in (*agents_own, '"spelt_in_code"') if name not in snapshot] == []
    assert visualvm(out)["class", "__main__.Row"] == visualvm(source)["class", "__main__.Row"]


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
    assert sizes(out) == sizes(planted)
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
