"""Nothing that is made from a dump gives its secrets away once the dump has gone."""

import gzip
import os
import signal
import subprocess
import sys

import pytest

from ddms_server import heap
from ddms_server.files import writing
from ddms_server.heap.index import parts, workspace
from ddms_server.heap.index.sealing import BLOCK
from ddms_server.heap.jobs import Answerer
from ddms_server.model.questions import AnalyzeQuestion, Job
from ddms_server.store.folder import draft_path, report_path
from tests.heap.small_snapshots import Hermes
from tests.support.art import Art
from tests.support.daemon import DDMS, until
from tests.support.store import put

SECRET, SECRET_NUMBER = "hunter2-TOPSECRET", 4111111111111111
TABLES = "objects", "refs", "strings", "scalars", "entries"


def write_hprof(path):
    art = Art()
    art.define("a.Vault", statics={"CARD": ("J", SECRET_NUMBER)}, items="L")
    art.define("java.lang.String", value="L", count="I")
    texts = [
        art.new("java.lang.String", value=art.bytes(SECRET.encode()), count=len(SECRET))
        for _ in range(50)
    ]
    art.root(art.new("a.Vault", items=art.array(*texts)))
    return art.save(path)


def write_snapshot(path):
    snapshot = Hermes()
    snapshot.add("string", "x" * 2 * BLOCK, 40, snapshot.app)
    for _ in range(50):
        snapshot.add("string", SECRET, 40, snapshot.app, ("property", SECRET))
    return snapshot.write(path)


def holders_of_secrets(*folders):
    secrets = SECRET.encode(), str(SECRET_NUMBER).encode(), SECRET_NUMBER.to_bytes(8, "little")
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if any(secret in path.read_bytes() for secret in secrets)]


@pytest.mark.parametrize("write", [write_hprof, write_snapshot])
def test_an_index_holds_no_text_or_value(tmp_path, cache_dir, write, monkeypatch):
    monkeypatch.setattr(parts, "IN_MEMORY", 0)
    monkeypatch.setattr(workspace, "ALWAYS_IN_MEMORY", BLOCK)
    dump = write(tmp_path / "app")
    dump.write_bytes(gzip.compress(dump.read_bytes()))
    for is_kept in (False, True):
        stages = []
        with heap.Heap(dump, progress=stages.append) as opened:
            assert SECRET in str(opened.analyze(tree=True).to_json())
            rows = {table: list(opened.sql(f"from {table}")) for table in TABLES}
        assert SECRET in [row["text"] for row in rows["strings"]]
        assert ("making the table strings" not in stages) == is_kept
    assert holders_of_secrets(cache_dir) == []


def test_a_kept_analysis_needs_no_unpacking(tmp_path):
    dump, stages = write_hprof(tmp_path / "app"), []
    dump.write_bytes(gzip.compress(dump.read_bytes()))
    job = Job(AnalyzeQuestion(), [str(dump)], None, None, 1)
    first = Answerer(lambda stage: None).answer(job)
    assert Answerer(stages.append).answer(job) == first and stages == []


@pytest.mark.parametrize("change", [os.remove, write_snapshot])
def test_the_index_of_a_file_that_has_gone_goes_at_the_next_question(tmp_path, cache_dir, change):
    heap.histogram(dump := write_hprof(tmp_path / "app"))
    [entry] = cache_dir.glob("indexes/*")
    heap.histogram(other := write_hprof(tmp_path / "other"))
    assert entry.exists()
    change(dump)
    heap.histogram(other)
    assert not entry.exists()


def test_a_daemon_deletes_the_indexes_of_version_1(reopen, serve, data_dir, cache_dir):
    entries = data_dir / "indexes" / put(reopen()).id, cache_dir / "indexes" / ("a" * 32)
    for entry in entries:
        (entry / "v1-0123").mkdir(parents=True)
        (entry / "v1-0123" / "unpacked").write_text(SECRET)
    serve()
    until(lambda: not any(entry.exists() for entry in entries))


def test_a_report_goes_with_a_file_that_is_deleted_by_hand(reopen):
    dump = put(store := reopen())
    report_path(dump.path).write_text(SECRET)
    dump.path.unlink()
    assert store.get(dump.id).state == "partial"
    assert not report_path(dump.path).exists()


def test_rm_deletes_what_a_killed_compression_left(reopen, data_dir):
    dump = put(store := reopen())
    draft_path(dump.path).write_text(SECRET)
    store.remove(dump.id)
    assert list((data_dir / "dumps").iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can name a file late")
def test_a_kill_leaves_no_part_of_an_export_or_a_download(tmp_path):
    (target := tmp_path / "out.hprof").write_text("earlier")
    script = f"""import os, pathlib; from ddms_server.files.writing import whole_file
with whole_file(pathlib.Path({str(target)!r})) as file:
    file.write(bytes(1 << 20)), os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "earlier"


def test_where_a_draft_needs_a_name_an_abandoned_one_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "linkable_file", lambda folder: None)
    (in_use := tmp_path / ".ddms-00000000.part").touch()
    (abandoned := tmp_path / ".ddms-11111111.part").touch()
    os.utime(abandoned, (0, 0))
    with writing.whole_file(target := tmp_path / "out.hprof") as file:
        file.write(b"whole")
    assert set(tmp_path.iterdir()) == {in_use, target}
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"whole", 0o600)


def test_nothing_stays_of_the_copy_from_a_remote_daemon(daemon, ddms, tmp_path, cache_dir):
    dump = daemon.client.import_dump([write_hprof(tmp_path / "app").read_bytes()], "app")
    (mapping := tmp_path / "mapping.txt").write_text("shop.Safe -> a.Vault:\n")
    (scratch := tmp_path / "scratch").mkdir()
    variables = {"DDMS_TOKEN": daemon.contact["token"], "TMPDIR": str(scratch)}
    words = "objects", dump.id, "Safe", "--url", daemon.api, "--mapping", mapping
    assert "shop.Safe" in ddms(*words, env=variables).stdout
    assert list(scratch.iterdir()) == list(cache_dir.glob("indexes/*")) == []


def test_a_killed_viewer_leaves_no_folder_of_uploads(child, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    dump = write_hprof(tmp_path / "app")
    viewer = child(DDMS, "ui", "--no-open", dump, env={"TMPDIR": str(scratch)})
    assert viewer.process.stdout.readline().startswith("http") and any(scratch.iterdir())
    viewer.process.kill()
    until(lambda: not any(scratch.iterdir()))
