"""The catalog is only an index: migrated, damaged or locked, it costs no dump."""

import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ddms_server.model.filters import DumpFilter, DumpSearch
from ddms_server.store import buffered_catalog, catalog_file, schema
from ddms_server.store.store import Store
from tests.support import released, wire
from tests.support.calling import status_of_call
from tests.support.daemon import until
from tests.support.store import put

PAGE = 4096


def query(data_dir, statement):
    with closing(sqlite3.connect(data_dir / "catalog.sqlite3")) as db:
        return db.execute(statement).fetchall()


def die_before_statement(number, data_dir):
    statements, connect = [], catalog_file.connect

    def count(statement):
        statements.append(statement)
        if len(statements) > number:
            signal.raise_signal(signal.SIGKILL)

    def watched(*arguments):
        (db := connect(*arguments)).set_trace_callback(count)
        return db

    catalog_file.connect = watched
    with catalog_file.prepared(data_dir, writable=True):
        pass


def test_a_kill_at_each_step_of_the_migration(tmp_path, reopen):
    versions = []
    for number in range(100):
        expected = released.copy_folder(folder := tmp_path / str(number))
        if not (status := status_of_call(die_before_statement, number, folder)):
            break
        assert status == -signal.SIGKILL
        versions += query(folder, "PRAGMA user_version")[0]
        with closing(Store(folder)) as store:
            assert released.as_released(dump.to_json() for dump in store.dumps()) == expected
        assert not (folder / "catalog.damaged").exists()
    assert versions.count(1) > 10 and versions[-1] == 4


def test_a_note_and_a_row_of_version_1_get_the_same_sequence(data_dir, reopen):
    released.copy_folder(data_dir)
    with closing(Store(data_dir)) as store:
        migrated = [dump for dump in store.dumps() if dump.path]
    (data_dir / "catalog.sqlite3").unlink()
    assert reopen().dumps() == migrated


@pytest.mark.parametrize("version", [1, 4])
def test_damage_in_any_index_is_mended_with_nothing_lost(tmp_path, version):
    def prepare(folder):
        released.copy_folder(folder)
        if version == 4:
            Store(folder).close()
        return query(folder, "SELECT rootpage FROM sqlite_master WHERE type = 'index'")

    pages = prepare(tmp_path / "sound")
    assert pages
    for (page,) in pages:
        prepare(folder := tmp_path / str(page))
        with (folder / "catalog.sqlite3").open("r+b") as file:
            file.seek((page - 1) * PAGE)
            file.write(bytes(PAGE))
        with closing(Store(folder)) as store:
            listed = [store.get(dump.id).to_json() for dump in store.dumps()]
        assert released.as_released(listed) == released.DUMPS
        assert query(folder, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize(
    ("sound", "damaged"),
    [(b"complete20", b"complxte20"), (b'{"a"', b'["a"'), (b"received_bytes", b"received_byte\xff")],
)
def test_damage_in_a_row_or_the_schema_is_mended(reopen, data_dir, sound, damaged):
    store = reopen()
    dump = put(store, labels={"a": "b"})
    store.close()
    catalog = data_dir / "catalog.sqlite3"
    catalog.write_bytes(catalog.read_bytes().replace(sound, damaged))
    assert reopen().dumps() == [dump] and (data_dir / "catalog.damaged").exists()


def test_a_label_is_found_in_any_script(reopen):
    store, labels = reopen(), {"größe": "大", "a.b": "1"}
    dump, _ = put(store, labels=labels), put(store, labels={"größe": "小"})
    assert list(reopen().newest_first(DumpFilter(labels=labels))) == [dump]


@pytest.mark.parametrize(("version", "lacking"), [(2, "flaw redacted taken"), (3, "taken")])
def test_an_earlier_version_is_migrated_whole(reopen, data_dir, version, lacking):
    store = reopen()
    dump = put(store, labels={"a": "b"}, reason="why", host="lab")
    store.close()
    dump.path.with_suffix(".json").unlink()
    for step in (
        "DROP INDEX by_process_id",
        *(f"ALTER TABLE dumps DROP {column}" for column in lacking.split()),
        f"PRAGMA user_version={version}",
    ):
        query(data_dir, step)
    assert reopen().dumps() == [dump] and not (data_dir / "catalog.damaged").exists()
    assert query(data_dir, "PRAGMA user_version") == [(4,)]


def test_search_order_and_pages(reopen):
    store = reopen()
    put(store, process="Shop", host="lab1", process_id="p1", labels={"build": "42"})
    put(store, wire.hprof(3), process="100%_done", host="lab2", process_id="p2")
    put(store, process="cart", host="lab2", process_id="p3", reason="9 MiB is above 5 MiB")

    def found(top=10, **wanted):
        dumps, total = store.search(DumpSearch(top=top, **wanted))
        return [dump.process for dump in dumps], total

    assert found() == (["cart", "100%_done", "Shop"], 3)
    assert found(top=1, skip=1) == (["100%_done"], 3)
    assert found(skip=5) == ([], 3)
    assert found(order="process", descending=False)[0] == ["100%_done", "cart", "Shop"]
    assert found(words=["shop"]) == found(words=["build", "lab1"]) == (["Shop"], 1)
    assert found(words=["%"]) == found(words=["_"]) == (["100%_done"], 1)
    assert found(words=["\\"]) == found(words=["' OR 1 --"]) == ([], 0)
    assert found(words=["lab2", "above"]) == (["cart"], 1)
    assert found(process_ids=["p1", "p3"]) == (["cart", "Shop"], 2)


def test_a_search_matches_what_a_row_shows_with_the_best_first(reopen):
    store = reopen()
    for name in ("db", "DB-2", "shop_db", "feedback"):
        put(store, process=name, host="lab")
    put(store, process="cart", host="db1", labels={"build": "42"})
    hidden = put(store, process="Über[1]*", host="3adb7f")
    store.note_flaw(hidden.id, "cut")

    def found(*words):
        wanted = DumpSearch(top=10, words=words, order="match", descending=False)
        return [dump.process for dump in store.search(wanted)[0]]

    assert found("db") == ["db", "DB-2", "shop_db", "feedback", "cart"]
    assert found("build=42") == ["cart"]
    for word in ("üBER", "[1]*", "*", "damaged", hidden.id):
        assert found(word) == [hidden.process]
    assert found(hidden.id[1:]) == found("?") == found('"') == []
    assert hidden.process not in found("complete")


def test_a_locked_catalog_holds_up_no_program(daemon, data_dir):
    """The lock is held until the end, so every step here would otherwise fail or never end."""
    with closing(sqlite3.connect(data_dir / "catalog.sqlite3", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        peer = daemon.peer()
        peer.socket.settimeout(20)
        for _ in range(3):
            peer.send(wire.dump(wire.hprof(20, 1 << 20)))
        first, *others = daemon.ended_dumps(3)
        assert {dump.state for dump in (first, *others)} == {"complete"}
        daemon.client.remove(first)
        assert daemon.client.dumps() == others
        assert query(data_dir, "SELECT id FROM dumps") == []
    ids = sorted((dump.id,) for dump in others)
    until(lambda: query(data_dir, "SELECT id FROM dumps ORDER BY id") == ids)


@pytest.fixture
def slow_commits(monkeypatch):
    """As on a busy disk, each change takes longer than a locked catalog is waited for."""
    row_of = schema.row_of
    monkeypatch.setattr(buffered_catalog, "PATIENCE", 0.01)
    monkeypatch.setattr(schema, "row_of", lambda record: time.sleep(0.2) or row_of(record))


def test_a_slow_disk_is_waited_for(reopen, data_dir, slow_commits):
    store = reopen()
    dump = put(store)
    assert query(data_dir, "SELECT state FROM dumps") == [("complete",)]
    assert store.search(DumpSearch(top=10)) == ([dump], 1)
    store.note_flaw(dump.id, "unreadable")
    assert query(data_dir, "SELECT flaw FROM dumps") == [("unreadable",)]


def test_a_dump_is_listed_as_ended_only_once_it_is_recorded(reopen, data_dir, slow_commits):
    store = reopen()
    with ThreadPoolExecutor() as pool:
        pool.submit(put, store)
        until(lambda: [dump.state for dump in store.dumps()] == ["complete"])
        assert query(data_dir, "SELECT state FROM dumps") == [("complete",)]


def test_the_start_lists_the_folder_once_however_many_files_are_gone(reopen, monkeypatch):
    store, listings = reopen(), []
    for dump in [put(store) for _ in range(20)][::2]:
        dump.path.unlink()
    for name in ("listdir", "scandir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path, real=real: listings.append(path) or real(path))
    assert [dump.state for dump in reopen().dumps()] == ["partial", "complete"] * 10
    assert [path.name for path in listings].count("dumps") == 1
