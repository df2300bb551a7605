"""The sizes of objects in HPROF, against the JVM's own figures."""

import re
import subprocess
from pathlib import Path

import pytest

from ddms_server import heap
from tests.support import needs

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
