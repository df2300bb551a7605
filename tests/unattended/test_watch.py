"""`serve --watch`: each dump once, and only when it is whole."""

import gzip
import os

import pytest

from tests.support import wire
from tests.support.daemon import until

DUMP, OTHER = wire.hprof(3, 1000), wire.hprof(2, 500)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "crashes").mkdir()
    return tmp_path / "crashes"


def stored_after_a_marker(daemon, folder):
    """Files are taken in the order of their times, so the marker shows that the rest were seen."""
    (folder / "marker.hprof").write_bytes(
        wire.hprof(1, 1) + b"\x01\0\0\0\0\0\0\0\x10" + os.urandom(16)
    )

    def marker():
        return [each for each in daemon.client.dumps(process="marker") if each.state == "complete"]

    daemon.client.remove(until(marker)[0])
    return {dump.process: dump.path.read_bytes() for dump in daemon.client.dumps()}


def test_only_whole_dumps_and_the_originals_stay(serve, folder, tmp_path):
    (folder / "earlier.hprof").write_bytes(OTHER)
    daemon = serve("--watch", folder, "--stall-timeout", "0.1")
    (folder / "pod-1").mkdir()
    (folder / "pod-1/packed.hprof.gz").write_bytes(gzip.compress(DUMP))
    (folder / "slow.hprof").write_bytes(DUMP[: -len(wire.END)])
    (folder / "draft.hprof.part").write_bytes(DUMP)
    (folder / "notes.txt").write_text("no dump")
    (tmp_path / "private.hprof").write_bytes(DUMP)
    (folder / "link.hprof").symlink_to(tmp_path / "private.hprof")
    assert stored_after_a_marker(daemon, folder) == {"earlier": OTHER, "packed": DUMP}
    until(lambda: "slow.hprof: it is not taken in: the dump ends between" in daemon.log)
    with (folder / "slow.hprof").open("ab") as file:
        file.write(wire.END)
    assert stored_after_a_marker(daemon, folder)["slow"] == DUMP
    assert (folder / "slow.hprof").read_bytes() == DUMP
    assert daemon.client.dumps(process="slow")[0].address == str(folder / "slow.hprof")


def test_only_once(serve, folder, data_dir):
    for name in ("deleted", "touched", "renamed", "replaced"):
        (folder / f"{name}.hprof").write_bytes(DUMP)
    daemon = serve("--watch", folder)
    assert len(stored_after_a_marker(daemon, folder)) == 4
    daemon.client.remove(daemon.client.dumps(process="deleted")[0])
    daemon.kill()
    (folder / "touched.hprof").touch()
    (folder / "renamed.hprof").rename(folder / "new name.hprof")
    (folder / "replaced.hprof").write_bytes(OTHER)
    daemon = serve("--watch", folder)
    stored_after_a_marker(daemon, folder)
    taken = ["renamed", "replaced", "replaced", "touched"]
    assert sorted(dump.process for dump in daemon.client.dumps()) == taken


def test_a_kill_before_the_ledger_was_written(serve, folder, data_dir):
    (folder / "app.hprof").write_bytes(DUMP)
    daemon = serve("--watch", folder)
    stored_after_a_marker(daemon, folder)
    daemon.kill()
    (data_dir / "watched.json").unlink()
    daemon = serve("--watch", folder)
    stored_after_a_marker(daemon, folder)
    assert len(daemon.client.dumps(process="app")) == 1


def test_removal_only_of_what_is_stored(configured, folder):
    daemon = configured('watch = "crashes"\nwatch_remove = true\nmax_dump = 2000')
    (folder / "large.hprof").write_bytes(DUMP)
    (folder / "cut.hprof").write_bytes(OTHER[:-20])
    (folder / "small.hprof").write_bytes(OTHER)
    assert stored_after_a_marker(daemon, folder) == {"small": OTHER}
    until(lambda: sorted(each.name for each in folder.iterdir()) == ["cut.hprof", "large.hprof"])


def test_the_store_is_never_watched(serve, ddms, data_dir, tmp_path, folder):
    assert "own folder" in ddms("serve", "--check", "--watch", data_dir / "dumps", status=2).stderr
    daemon = serve("--watch", tmp_path)
    (folder / "app.hprof").write_bytes(DUMP)
    stored_after_a_marker(daemon, folder)
    assert stored_after_a_marker(daemon, folder) == {"app": DUMP}
