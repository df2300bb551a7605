"""The sizes of objects in HPROF, against the JVM's own figures."""

import re
import subprocess
from pathlib import Path

import pytest

from ddms_server import heap
from tests.support import needs
from tests.support.art import Art

CHUNK = "jdk.internal.vm.StackChunk"
COMPARED = {
    "Sizes$Empty": "Sizes$Empty",
    "Sizes$Small": "Sizes$Small",
    "Sizes$Mixed": "Sizes$Mixed",
    "[LSizes$Empty;": "Sizes$Empty[]",
    "[D": "double[]",
}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("sizes"), Path(__file__).with_name("Sizes.java")
    command = [needs.program("javac"), "-source", "8", "-target", "8", "-nowarn"]
    subprocess.run([*command, "-d", folder, source], check=True)
    return folder


@pytest.mark.parametrize(
    ("jdk", "flags"),
    [
        ("DDMS_JDK_8", "-XX:ObjectAlignmentInBytes=16"),
        (None, "-XX:ObjectAlignmentInBytes=256"),
        ("DDMS_JDK_NEWEST", ""),
        ("DDMS_JDK_NEWEST", "-XX:+UseCompactObjectHeaders"),
        ("DDMS_JDK_NEWEST", "-XX:ObjectAlignmentInBytes=32 -XX:-UseCompressedOops"),
    ],
)
def test_sizes_equal_the_jvms_own(compiled, tmp_path, jdk, flags):
    java = needs.folder(jdk, "bin/java") / "bin/java" if jdk else needs.program("java")
    dump, redacted = tmp_path / "a.hprof", tmp_path / "redacted.hprof"
    command = [java, *flags.split(), "-cp", compiled, "Sizes", dump]
    listing = re.findall(r"\d+: +(\d+) +(\d+) +(\S+)", subprocess.check_output(command, text=True))
    names = COMPARED | ({CHUNK: CHUNK} if jdk == "DDMS_JDK_NEWEST" else {})
    theirs = {names[name]: (int(n), int(size)) for n, size, name in listing if name in names}
    assert len(theirs) == len(names)

    heap.export(dump, redacted, redact=True)
    for path in (dump, redacted):
        result = heap.Heap(path).analyze()
        rows = {row.name: row for row in result.classes}
        assert {name: (rows[name].instances, rows[name].shallow_bytes) for name in theirs} == theirs
        assert rows["Sizes$Empty[]"].retained_bytes == theirs["Sizes$Empty[]"][1]
        assert CHUNK not in theirs or rows[CHUNK].retained_bytes >= theirs[CHUNK][1]


@pytest.mark.parametrize(("minor", "total"), [(b"3", 1016 + 8), (b"2", 1016 + 16 + 4 * 1002)])
def test_statics_are_in_both_totals_or_in_neither(tmp_path, minor, total):
    art = Art()
    art.define("java.lang.Class")
    held = {"bytes": art.bytes(bytes(1000)), "type": art.new("java.lang.Class")}
    art.define("Holder", statics=held | {f"null{number}": 0 for number in range(1000)})
    path = art.save(tmp_path / "a")
    path.write_bytes(path.read_bytes().replace(b"1.0.3", b"1.0." + minor))  # Android's, or a JVM's
    result = heap.Heap(path).analyze()
    assert result.reachable_bytes == result.total_bytes == heap.histogram(path).total_bytes == total
    assert sum(row.shallow_bytes for row in result.classes) == total
    assert 0 < result.suspects[0].retained_bytes <= total
