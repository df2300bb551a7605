"""`serve --watch`: each dump once, and only when it is whole."""

import gzip
import os
import sys
import zipfile

import pytest

from protocol.pprof import Profile, ProfileFrame, Sample
from tests.support import wire
from tests.support.art import Art
from tests.support.daemon import until

DUMP, OTHER = wire.hprof(3, 1000), wire.hprof(2, 500)
PROFILE = Profile([Sample((ProfileFrame("main"),), "malloc", 1, 8, 1, 8)]).encode()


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
    return {dump.process: dump.path.read_bytes() for dump in daemon.client.dumps() if dump.path}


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
    assert [dump.process for dump in daemon.client.dumps() if not dump.path] == ["slow"]
    with (folder / "slow.hprof").open("ab") as file:
        file.write(wire.END)
    assert stored_after_a_marker(daemon, folder)["slow"] == DUMP
    assert (folder / "slow.hprof").read_bytes() == DUMP
    assert daemon.client.dumps(process="slow")[0].address == str(folder / "slow.hprof")


@pytest.mark.parametrize("broken", [DUMP[:-20], b""], ids=["cut", "empty"])
@pytest.mark.usefixtures("slow")
def test_a_broken_file_is_listed_once_in_front_of_the_dump_before_it(serve, folder, broken):
    def tries():
        return [(dump.id, dump.error) for dump in daemon.client.dumps(process="app")[1:]]

    (folder / "app.hprof").write_bytes(DUMP)
    daemon = serve("--watch", folder)
    stored_after_a_marker(daemon, folder)
    (folder / "app.hprof").write_bytes(broken)
    stored_after_a_marker(daemon, folder)
    [(_, reason)] = listed = tries()
    assert "app.hprof is not taken in: " in reason
    daemon.kill()
    daemon = serve("--watch", folder)
    stored_after_a_marker(daemon, folder)
    assert tries() == listed
    (folder / "app.hprof").write_bytes(DUMP)
    assert stored_after_a_marker(daemon, folder) == {"app": DUMP} and not tries()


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
    # The marker stays too, if its dump was removed before the daemon came to delete the file.
    left = {"cut.hprof", "large.hprof"}
    until(lambda: {each.name for each in folder.iterdir()} - {"marker.hprof"} == left)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of a file's writers")
def test_nothing_is_taken_from_under_its_writer(serve, folder):
    daemon = serve("--watch", folder, "--watch-remove")
    (folder / "half.pprof").write_bytes(PROFILE[: PROFILE.index(b"main") - 2])
    with (folder / "open.pprof").open("wb", 0) as writer:
        writer.write(PROFILE)
        assert stored_after_a_marker(daemon, folder) == {}
    until(lambda: not (folder / "open.pprof").exists())
    assert stored_after_a_marker(daemon, folder) == {"open.pprof": PROFILE}
    assert (folder / "half.pprof").exists()


def test_a_bundle_and_another_tools_file_stay(serve, folder):
    for name, others in {"alone": [], "bundle": ["gc.log"]}.items():
        with zipfile.ZipFile(folder / f"{name}.zip", "w") as archive:
            for member in others:
                archive.writestr(member, "a pause")
            archive.writestr("app.hprof", DUMP)
    (folder / "app.jfr").write_bytes(b"FLR\0" + bytes(60))
    daemon = serve("--watch", folder, "--watch-remove")
    assert stored_after_a_marker(daemon, folder) == {"alone": DUMP, "bundle": DUMP}
    assert {each.name for each in folder.iterdir()} - {"marker.hprof"} == {"bundle.zip", "app.jfr"}
    assert "it is not deleted, since it also holds gc.log" in daemon.log
    assert "`jfr print`" in daemon.log


def test_once_with_redaction_and_once_if_that_fails(serve, folder, data_dir):
    def states(daemon):
        until(lambda: "bad.heapsnapshot: it stays" in daemon.log, 60)
        until((data_dir / "watched.json").exists)
        return sorted((dump.process, dump.state) for dump in daemon.client.dumps())

    art = Art()
    art.root(art.bytes(b"secret"))
    art.save(folder / "app.hprof")
    (folder / "bad.heapsnapshot").write_text('{"snapshot": {}, "strings": []}')
    daemon = serve("--watch", folder, "--redact")
    assert states(daemon) == [("app", "complete"), ("bad", "partial")]
    daemon.kill()
    (data_dir / "watched.json").unlink()
    assert states(serve("--watch", folder, "--redact")) == [("app", "complete"), ("bad", "partial")]


def test_a_file_that_is_redacted_only_in_case_is_not_deleted(configured, folder):
    for name in ("shop", "billing"):
        Art().save(folder / f"{name}.hprof")
    rule = '[[rule]]\nprocess = "shop"\nabove = "99%"\nredact = true'
    daemon = configured(rule, "--watch", folder, "--watch-remove", "--stall-timeout", "0.1")
    assert [dump.redacted for dump in daemon.ended_dumps(2, timeout=60)] == [True, True]
    until(lambda: "only in case" in daemon.log and not (folder / "shop.hprof").exists())
    assert (folder / "billing.hprof").exists()


def test_the_store_is_never_watched(serve, ddms, data_dir, tmp_path, folder):
    assert "own folder" in ddms("serve", "--check", "--watch", data_dir / "dumps", status=2).stderr
    daemon = serve("--watch", tmp_path)
    (folder / "app.hprof").write_bytes(DUMP)
    stored_after_a_marker(daemon, folder)
    assert stored_after_a_marker(daemon, folder) == {"app": DUMP}
