import gzip
import json
import subprocess
from pathlib import Path

import pytest

from ddms_server import heap
from tests.support import devtools, needs
from tests.support.jvm import visualvm

HPROF_CONV = Path("/usr/lib/android-sdk/platform-tools/hprof-conv")


@pytest.mark.parametrize("name", needs.HPROF_FILES[:2])
def test_the_same_bytes_as_hprof_conv(ddms, tmp_path, name):
    if not HPROF_CONV.exists():
        needs.missing("Debian's hprof-conv is not installed")
    (tmp_path / "in").write_bytes(needs.real_dump(name))
    subprocess.run([HPROF_CONV, tmp_path / "in", tmp_path / "theirs"], check=True)
    ddms("export", tmp_path / "in", "--format", "hprof", "-o", tmp_path / "ours.gz")
    assert (
        gzip.decompress((tmp_path / "ours.gz").read_bytes()) == (tmp_path / "theirs").read_bytes()
    )


@pytest.mark.parametrize("name", needs.HPROF_FILES)
def test_redaction_keeps_the_graph_and_the_sizes(tmp_path, name):
    source, out = needs.corpus(f"hprof/{name}"), tmp_path / "out"
    heap.export(source, out, redact=True)
    before, after = heap.Heap(source).analyze(), heap.Heap(out).analyze()
    assert (before.classes, before.biggest) == (after.classes, after.biggest)
    assert {each.text.strip("\0") for each in after.duplicates if each.text} <= {""}


def test_visualvm_opens_an_exported_partial_dump(tmp_path):
    (tmp_path / "cut").write_bytes(needs.real_dump("jdk17-aarch64.hprof.xz")[:-5000])
    heap.export(tmp_path / "cut", tmp_path / "out")
    assert visualvm(tmp_path / "out")["class", "java.lang.String"].startswith("7988 ")


@pytest.mark.parametrize("name", ["jdk17-aarch64.hprof.xz", "android19-dialer.hprof.xz"])
def test_devtools_finds_the_same_counts_and_sizes(ddms, tmp_path, name):
    source, out = needs.corpus(f"hprof/{name}"), tmp_path / "a.heapsnapshot"
    ddms("export", source, "-o", out)
    theirs = devtools.summary(out)
    ours = heap.Heap(source).analyze().classes
    assert all(theirs[row.name][:2] == [row.instances, row.shallow_bytes] for row in ours)
    name = "java.util.HashMap"
    assert theirs[name][2] == pytest.approx(
        next(row.retained_bytes for row in ours if row.name == name), rel=0.02
    )
    snapshot = json.loads(out.read_text())
    assert sum(snapshot["nodes"][4::5]) * 3 == len(snapshot["edges"])
    assert max(snapshot["edges"][2::3]) < len(snapshot["nodes"])
