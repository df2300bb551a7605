"""Each step of storing a dump, in turn: its order, its failure, and a kill just before it."""

import errno
import io
import os
import re
import shutil
import signal
import sys
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from ddms_server import DumpFailed, StorageFailed
from ddms_server.store import disk, writer
from ddms_server.store.buffered_catalog import BufferedCatalog
from ddms_server.store.store import DumpOrigin, Store
from tests.support import needs, wire
from tests.support.calling import status_of_call
from tests.support.store import DUMP, put

STEPS = "open note reserve commit write write truncate fsync close note rename fsync-folder commit"
STEPS = STEPS.split()
each_step = pytest.mark.parametrize("step", range(len(STEPS)), ids=STEPS)


def watch_steps(patch, before):
    """Call `before(name)` ahead of each operation on the disk."""

    def watched(name, function):
        def call(*arguments, **options):
            before(name)
            return function(*arguments, **options)

        return call

    class File(io.FileIO):
        __init__ = watched("open", io.FileIO.__init__)
        write = watched("write", io.FileIO.write)
        truncate = watched("truncate", io.FileIO.truncate)

        def __exit__(self, *_):
            self.close()
            before("close")

    patch.setattr(io, "FileIO", File)
    patch.setattr(disk, "reserve", watched("reserve", disk.reserve))
    patch.setattr(disk, "sync_file", watched("fsync", disk.sync_file))
    patch.setattr(disk, "sync_folder", watched("fsync-folder", disk.sync_folder))
    patch.setattr(writer, "write_note", watched("note", writer.write_note))
    patch.setattr(Path, "replace", watched("rename", Path.replace))

    def commit_at_once(buffered, changes):
        """In place of its thread, so that the commit has a fixed place among the steps."""
        try:
            before("commit")
            buffered._catalog.apply(changes)
        except StorageFailed:
            buffered._is_failing = True
            buffered._pending.update(changes)
        else:
            buffered._pending.clear()

    patch.setattr(BufferedCatalog, "change", commit_at_once)
    patch.setattr(BufferedCatalog, "_write", lambda *_: False)


def check_after_restart(data_dir):
    with closing(Store(data_dir)) as store:
        dumps = store.dumps()
        for dump in dumps:
            assert dump.state != "receiving"
            if dump.path:
                kept = DUMP if dump.state == "complete" else DUMP[: dump.received_bytes]
                assert dump.path.read_bytes() == kept
                assert store.verify(dump.id).ok
    finals = list(data_dir.glob("dumps/*.hprof"))
    assert finals == [dump.path for dump in dumps if dump.state == "complete"]
    return dumps


def test_the_order(data_dir, monkeypatch):
    steps = []
    with closing(Store(data_dir)) as store:
        watch_steps(monkeypatch, steps.append)
        put(store)
    assert steps == STEPS


@each_step
@pytest.mark.parametrize("lasting", [False, True], ids=["once", "from then on"])
def test_a_failing_step(data_dir, monkeypatch, step, lasting):
    steps = []

    def fail(name):
        steps.append(name)
        if len(steps) - 1 == step or (lasting and len(steps) > step):
            if name == "commit":
                raise StorageFailed("database or disk is full")
            if name != "note":  # which swallows its own errors
                raise OSError(errno.EIO, "Input/output error")

    with closing(Store(data_dir)) as store, monkeypatch.context() as patch:
        watch_steps(patch, fail)
        dump = put(store)
        assert store.dumps() == [dump] or dump.path.suffix == ".receiving"
        store._catalog._pending.clear()  # as if the catalog never recovered
    harmless = step == len(STEPS) - 1 or (STEPS[step] in ("commit", "note") and not lasting)
    failed_as = "refused" if step <= STEPS.index("reserve") else "partial"
    assert dump.state == ("complete" if harmless else failed_as)
    assert harmless or "Input/output error" in dump.error
    assert steps.count("fsync") <= 1
    assert dump.path or list(data_dir.glob("dumps/*")) == []
    # Only a dump of which no byte was written, and whose catalog never recovered, may be lost.
    has_bytes = step > STEPS.index("write")
    assert bool(dump.path) == (has_bytes or harmless)
    listed = [(each.state, each.received_bytes) for each in check_after_restart(data_dir)]
    if lasting and not has_bytes:
        assert listed in ([], [(dump.state, 0)])
    else:
        assert listed == [(dump.state, dump.received_bytes)]
    assert dump.state != "complete" or check_after_restart(data_dir) == [dump]


def die_before(step, data_dir):
    steps = []

    def count(name):
        steps.append(name)
        if len(steps) > step:
            os.kill(os.getpid(), signal.SIGKILL)

    store = Store(data_dir)
    watch_steps(pytest.MonkeyPatch(), count)
    put(store)


@each_step
def test_a_kill_before_each_step(data_dir, step):
    assert status_of_call(die_before, step, data_dir) == -signal.SIGKILL
    state = "complete" if step > STEPS.index("rename") else "partial"
    assert [dump.state for dump in check_after_restart(data_dir)] == [state] * bool(step)


def die_ahead_of_the_catalog(data_dir, redacted):
    store = Store(data_dir)
    store._catalog._write = lambda _: False
    origin = DumpOrigin("my app", "hpds", 7, rule="big", reason="80 MiB", labels={"build": "42"})
    store.begin(replace(origin, redacted=redacted), len(DUMP)).write(DUMP[:100])
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(("redacted", "kept"), [(False, 100), (True, 0)], ids=["raw", "redacted"])
def test_a_kill_before_the_catalog_is_written_keeps_where_the_dump_came_from(
    data_dir, redacted, kept
):
    assert status_of_call(die_ahead_of_the_catalog, data_dir, redacted) == -signal.SIGKILL
    [dump] = check_after_restart(data_dir)
    assert check_after_restart(data_dir) == [dump]
    assert (dump.state, dump.received_bytes, dump.announced_bytes) == ("partial", kept, len(DUMP))
    assert bool(dump.path) == any(data_dir.glob("dumps/*")) == bool(kept)
    assert (dump.process, dump.pid, dump.labels) == ("my app", 7, {"build": "42"})
    assert (dump.rule, dump.reason) == ("big", "80 MiB")


def test_the_order_as_the_kernel_sees_it(serve, tmp_path):
    calls = "trace=fsync,fdatasync,rename,renameat,renameat2"
    trace = (needs.program("strace"), "-D", "-f", "-y", "-o", tmp_path / "trace", "-e", calls)
    daemon = serve(program=(*trace, sys.executable, "-m", "ddms_server"))
    daemon.vm()
    daemon.client.dump(4211)
    daemon.client.stop()
    order = (
        r"fsync\(\d+<\S+\.receiving>.*rename\w*\(.*\.hprof.*fsync\(\d+<\S+/dumps>.*sync\(\S+-wal>"
    )
    assert re.search(order, (tmp_path / "trace").read_text(), re.DOTALL)


def test_a_really_full_disk(small_disk, serve):
    daemon = serve(folder=small_disk)
    daemon.vm().dump = wire.hprof(5000, 4096)
    with pytest.raises(DumpFailed, match="refused: no room"):
        daemon.client.dump(4211)
    with pytest.raises(DumpFailed, match="partial: .*No space left"):
        daemon.client.import_dump([wire.hprof(5000, 4096)], "of unknown size")
    dumps = daemon.client.dumps()
    assert shutil.disk_usage(small_disk).free < 1 << 20
    daemon.kill()
    daemon = serve(folder=small_disk)
    assert daemon.client.dumps() == dumps
    daemon.client.remove(dumps[1])
    daemon.vm()
    assert daemon.client.dump(4211).state == "complete"


@pytest.mark.parametrize(("code", "syncs"), [(errno.ENOTSUP, [7]), (errno.EIO, [])])
def test_a_simulated_macos_volume_that_fails_a_full_sync(monkeypatch, code, syncs):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    synced = []
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fail, F_FULLFSYNC=51))
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(os, "fsync", synced.append)
    with nullcontext() if syncs else pytest.raises(OSError, match="Input/output"):
        disk.sync_file(7)
    assert synced == syncs
