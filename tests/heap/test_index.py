"""The kept index: it is built once, bounded, private, and never the cause of a wrong answer."""

import gzip
import os
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ddms_server import InvalidRequest, heap
from ddms_server.heap import arrays
from ddms_server.heap.index import parts, workspace
from ddms_server.heap.index.building import hprof_links
from ddms_server.model.values import now
from ddms_server.store.retention import Retention
from ddms_server.store.sweep import Sweeper
from tests.support.art import Art
from tests.support.store import put


def write_dump(path, size=1000, name="a.Cache"):
    art = Art()
    art.define(name, items="L")
    art.root(art.new(name, items=art.array(art.bytes(b"x" * size), art.bytes(b"x" * size))))
    return art.save(path)


@pytest.fixture
def dump(tmp_path):
    return write_dump(tmp_path / "app.hprof")


def answers(path, **options):
    """What is said of a dump, and the stages that it took."""
    stages = []
    with heap.Heap(path, progress=stages.append, **options) as opened:
        return (opened.analyze(tree=True), opened.why("byte[]")), stages


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_it_is_built_once_and_is_the_owners_alone(dump, cache_dir, pack):
    dump.write_bytes(pack(dump.read_bytes()))
    first, stages = answers(dump)
    assert "finding dominators" in stages and ("unpacking" in stages) == (pack is not bytes)
    assert answers(dump) == (first, [] if pack is bytes else ["unpacking"])
    modes = {stat.S_IMODE(path.stat().st_mode) for path in cache_dir.rglob("*")}
    assert modes == {0o600, 0o700}


def test_a_kept_index_needs_no_compiler_and_no_other_language(dump):
    answers(dump)
    script = f"""import sys; from ddms_server import heap
dump = heap.Heap({str(dump)!r}); dump.analyze(); dump.why("Cache"); heap.histogram({str(dump)!r})
assert "llvmlite" not in sys.modules
assert "ddms_server.heap.languages.python" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_file_that_changes_under_the_same_size_and_time(dump, cache_dir):
    before = dump.stat()
    opened = heap.Heap(dump)
    write_dump(dump, name="a.Other")
    with pytest.raises(heap.BadDump, match="has changed since it was opened"):
        opened.analyze()
    os.utime(dump, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert dump.stat().st_size == before.st_size
    assert heap.Heap(dump).analyze().biggest[0].class_ == "a.Other"
    assert len(list(cache_dir.glob("indexes/*/v*"))) == 1


def test_each_mapping_has_its_own_answers(dump, tmp_path):
    mapping = tmp_path / "mapping.txt"
    for real in ("shop.Cache", "shop.Queue"):
        mapping.write_text(f"{real} -> a.Cache:\n")
        assert heap.Heap(dump, mapping=mapping).analyze().biggest[0].class_ == real
    assert heap.Heap(dump).analyze().biggest[0].class_ == "a.Cache"


@pytest.mark.parametrize("always_checked", [0, parts.ALWAYS_CHECKED], ids=["large", "small"])
def test_damage_to_any_file_is_mended(dump, cache_dir, monkeypatch, always_checked):
    monkeypatch.setattr(parts, "ALWAYS_CHECKED", always_checked)
    expected, _ = answers(dump)
    kept = files_in(cache_dir)
    assert len(kept) > 7
    for path, other in zip(kept, kept[2:] + kept[:2], strict=True):
        sound = path.read_bytes()
        flipped = bytes(byte ^ (n % 61 == 0) for n, byte in enumerate(sound))
        for damaged in (flipped, sound[: len(sound) // 2], b"", other.read_bytes()):
            path.write_bytes(damaged)
            assert answers(dump)[0] == expected


def test_a_large_part_is_checked_again_after_a_restart(dump, monkeypatch):
    monkeypatch.setattr(parts, "ALWAYS_CHECKED", 0)
    answers(dump)
    monkeypatch.setattr(parts.part_file, "is_sound", lambda *_: False)
    assert answers(dump)[1] == []
    monkeypatch.setattr(parts, "_boot_time", lambda: 0)
    assert "finding dominators" in answers(dump)[1]


def test_a_kill_in_the_middle_of_a_part(dump, cache_dir):
    script = f"""import os; from ddms_server import heap
from ddms_server.heap.index import part_file
whole = part_file.write_part
def cut(file, name, *others):
    whole(file, name, *others)
    if "dominators" in name:
        file.truncate(100), os.kill(os.getpid(), 9)
part_file.write_part = cut
heap.Heap({str(dump)!r})"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert list(cache_dir.rglob("*.draft"))
    assert answers(dump)[0][0].biggest[0].retained_bytes == 12 + 24 + 2 * 1016
    assert not list(cache_dir.rglob("*.draft"))


def test_two_askers_share_one_build(dump):
    stages = []

    def slowly(stage):
        stages.append(stage)
        time.sleep(0.1)

    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda _: heap.Heap(dump, progress=slowly).analyze(), range(3)))
    assert reports[0] == reports[1] == reports[2]
    assert stages.count("finding dominators") == 1


def test_with_no_room_the_answer_still_comes(tmp_path, small_disk, monkeypatch):
    dump = write_dump(tmp_path / "app.hprof", 9 << 20)
    dump.write_bytes(gzip.compress(dump.read_bytes()))
    expected, _ = answers(dump)
    (tmp_path / "file").touch()
    for folder in (small_disk, tmp_path / "file" / "cache"):
        monkeypatch.setenv("DDMS_CACHE_DIR", str(folder))
        assert answers(dump)[0] == expected


def test_with_no_memory_to_spare_the_arrays_lie_in_files(dump, monkeypatch):
    expected, _ = answers(dump)
    monkeypatch.setenv("DDMS_CACHE_SIZE", "0")
    monkeypatch.setattr(workspace, "ALWAYS_IN_MEMORY", 0)
    monkeypatch.setattr(workspace, "LEFT_FOR_THE_REST", 1 << 60)
    files = []
    monkeypatch.setattr(workspace, "reserve", lambda file, size: files.append(file.truncate(size)))
    dump.touch()
    assert answers(dump)[0] == expected and len(files) > 10


def test_references_are_linked_across_slabs_and_past_ids_that_name_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "SLAB", 8)
    monkeypatch.setattr(hprof_links, "_USUAL_REFERENCES", 1)
    art, nothing = Art(), 0x7FFFFFF0
    art.define("a.Item", lost="L", data="L")
    items = [art.new("a.Item", lost=nothing, data=art.bytes(b"x" * 4)) for _ in range(30)]
    art.root(array := art.array(nothing, *items, nothing))
    with heap.Heap(art.save(tmp_path / "app.hprof")) as opened:
        assert {each.retained_bytes for each in opened.objects("a.Item", top=30)} == {16 + 16}
        assert opened.show(array).retained_bytes == 144 + 30 * (16 + 16)


def test_the_cache_keeps_to_its_limit_and_its_age(tmp_path, cache_dir, monkeypatch):
    dumps = [write_dump(tmp_path / f"{number}.hprof") for number in range(3)]
    answers(dumps[0])
    limit = int(2.5 * sum(path.stat().st_size for path in files_in(cache_dir)))
    monkeypatch.setenv("DDMS_CACHE_SIZE", str(limit))
    for dump in (dumps[1], dumps[0], dumps[2]):
        time.sleep(0.02)
        answers(dump)
    assert sum(path.stat().st_size for path in files_in(cache_dir)) <= limit
    assert answers(dumps[0])[1] == answers(dumps[2])[1] == []
    for entry in cache_dir.glob("indexes/*"):
        os.utime(entry, (1e9, 1e9))
    assert answers(dumps[1])[1] and len(list(cache_dir.glob("indexes/*"))) == 1


def test_a_stored_dumps_index_lies_in_the_store_and_goes_first(dump, reopen, data_dir, cache_dir):
    store = reopen()
    stored = [put(store, dump.read_bytes()) for _ in range(4)]
    for each in stored:
        answers(each.path)
    assert files_in(cache_dir) == []
    store.remove(stored.pop().id)
    stored.pop().path.unlink()
    store = reopen()
    assert {path.name for path in data_dir.glob("indexes/*")} == {each.id for each in stored}
    limit = Retention(max_bytes=store.usage().bytes + 100)
    assert list(Sweeper(store, limit).sweep(now())) == []
    assert list(data_dir.glob("indexes/*")) == []


@pytest.mark.parametrize("announced", [8 << 20, 1])
def test_an_index_makes_way_for_a_dump(reopen, small_disk, announced):
    store = reopen(small_disk / "data")
    (entry := small_disk / "data" / "indexes" / "0000000a").mkdir(parents=True)
    (entry / "part").write_bytes(bytes(10 << 20))
    assert put(store, b"x" * (8 << 20), announced=announced).state == "complete"


def test_a_closed_heap_holds_no_file(dump, cache_dir):
    def mapped():
        paths = [each.path for each in psutil.Process().memory_maps()]
        return [path for path in paths if path.startswith((str(dump), str(cache_dir)))]

    with heap.Heap(dump) as opened:
        opened.why("Cache")
        assert mapped()
    assert mapped() == []
    with pytest.raises(InvalidRequest, match="is closed"):
        opened.analyze()
