import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from ddms_server import Busy, NotFound, StorageFailed
from ddms_server.store.catalog import Catalog
from ddms_server.store.store import DumpOrigin
from tests.support import wire
from tests.support.daemon import until
from tests.support.store import DUMP, lose_catalog, put


def test_names_are_readable_and_unique(reopen):
    store = reopen()
    first, second = put(store), put(store)
    assert first.path != second.path
    assert first.path.name == f"{first.time:%Y%m%dT%H%M%SZ}-my_app-{first.id}.hprof"
    assert store.dumps() == [first, second]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reserves space")
def test_space_is_reserved_and_the_unused_part_given_back(reopen):
    store = reopen()
    begun = store.begin(DumpOrigin("app", "hpds"), 50 << 20)
    assert begun.dump.path.stat().st_blocks * 512 >= 50 << 20
    assert put(store, writer=begun).path.stat().st_blocks * 512 < 1 << 20


def test_no_room_is_refused_with_the_figures(reopen, data_dir):
    store = reopen()
    dump = put(store, announced=shutil.disk_usage(data_dir).total * 2)
    assert (dump.state, dump.path) == ("refused", None)
    assert "no room" in dump.error and "free" in dump.error
    assert reopen().dumps() == [dump]


def test_a_lost_catalog_is_rebuilt_exactly(reopen, data_dir):
    store = reopen()
    dumps = [put(store), put(store, DUMP[:-9]), put(store, b"not HPROF")]
    lose_catalog(store, data_dir)
    assert reopen().dumps() == dumps


def test_a_rebuild_from_the_dump_files_alone(reopen, data_dir):
    store = reopen()
    dumps = [put(store), put(store, DUMP[:-9]), put(store, b"not HPROF")]
    lose_catalog(store, data_dir)
    for note in data_dir.glob("dumps/*.json"):
        note.write_text("{")

    def essentials(dumps):
        return {(d.id, d.state, d.format, d.received_bytes, d.checksum, d.path) for d in dumps}

    assert essentials(reopen().dumps()) == essentials(dumps)


def test_a_rebuild_does_not_bless_a_changed_file(reopen, data_dir):
    store = reopen()
    dump = put(store)
    lose_catalog(store, data_dir)
    dump.path.write_bytes(DUMP.replace(b"name", b"NAME"))
    assert not reopen().verify(dump.id).ok


def test_a_damaged_catalog_is_set_aside(reopen, data_dir):
    store = reopen()
    dump = put(store)
    store.close()
    (data_dir / "catalog.sqlite3").write_bytes(b"rubbish" * 1000)
    assert reopen().dumps() == [dump]
    assert (data_dir / "catalog.damaged").read_bytes() == b"rubbish" * 1000


def test_a_catalog_from_a_later_release_is_left_alone(reopen, data_dir):
    reopen().close()
    with closing(sqlite3.connect(data_dir / "catalog.sqlite3")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (4,)
        db.execute("PRAGMA user_version = 5")
    with pytest.raises(StorageFailed, match=r"format 5.*upgrade"):
        reopen()


def test_files_changed_behind_our_back(reopen, data_dir):
    store = reopen()
    gone, shortened = put(store), put(store)
    gone.path.unlink()
    shortened.path.write_bytes(DUMP[:50])
    (data_dir / "dumps" / "mine.hprof").write_bytes(DUMP)
    store = reopen()
    first, second = store.dumps()
    assert (first.state, first.path) == ("partial", None) and "gone" in first.error
    assert (second.state, second.path) == ("partial", shortened.path)
    assert "was changed" in second.error
    assert not store.verify(gone.id).ok and not store.verify(shortened.id).ok
    gone.path.write_bytes(DUMP)
    assert reopen().get(gone.id) == gone
    assert (data_dir / "dumps" / "mine.hprof").read_bytes() == DUMP


def test_the_folder_can_move(reopen, data_dir, tmp_path):
    store = reopen()
    dump = put(store)
    store.close()
    moved = data_dir.rename(tmp_path / "moved [1]")
    assert reopen(moved).get(dump.id).path == moved / "dumps" / dump.path.name


def test_recovery_leaves_a_live_writer_alone(reopen):
    writer = reopen()
    begun = writer.begin(DumpOrigin("app", "hpds"), len(DUMP))
    other = reopen()
    until(other.dumps)
    assert other.get(begun.dump.id).state == "receiving"
    with pytest.raises(Busy):
        other.remove(begun.dump.id)
    dump = put(writer, writer=begun)
    assert dump.state == "complete" and other.dumps() == [dump]


def test_verify_and_remove(reopen, data_dir):
    store = reopen()
    dump = put(store)
    assert store.verify(dump.id).ok
    dump.path.write_bytes(wire.hprof(size=101))
    assert dump.checksum in store.verify(dump.id).error
    store.remove(dump.id)
    assert list((data_dir / "dumps").iterdir()) == []
    with pytest.raises(NotFound):
        reopen().get(dump.id)


def test_a_removal_that_the_catalog_misses_leaves_nothing_complete(reopen, monkeypatch):
    def full(*_):
        raise StorageFailed("database or disk is full")

    store = reopen()
    dump, other = put(store), put(store)
    with monkeypatch.context() as patched:
        patched.setattr(Catalog, "apply", full)
        store.remove(dump.id)
        assert store.dumps() == [other] and store.usage() == (1, len(DUMP))
        store.close()
    store = reopen()
    assert [(each.state, each.path) for each in store.dumps()[:-1]] == [("partial", None)]
    store.remove(dump.id)
    assert reopen().dumps() == [other]
