"""Whole uploads, listings and deletions, against a simulated store as strict as S3 and R2."""

import gzip
import json
import os

import pytest

from tests.support import wire
from tests.support.daemon import until
from tests.support.fleet import ACCESS_KEY, SECRET_KEY
from tests.support.strict_s3 import Refusal

ARCHIVE = "--archive", "s3://dumps/p"
SMALL = wire.hprof()
LARGE = wire.hprof_header() + wire.record(0x1C, os.urandom(11 << 20)) + wire.END  # three parts
DENIED = Refusal(403, "AccessDenied")


def keys_in(s3, folder):
    return sorted(key for key in s3.objects.copy() if f"/{folder}/" in key)


def problem_of(daemon):
    return daemon.client.status().archive["error"]


def cut_off_before_the_end(s3, serve):
    """Returns a dump of which two parts are in the bucket, and whose daemon was killed."""
    s3.on("ListUploads", DENIED)
    s3.on("UploadPart 3", s3.hang, 1)
    dump = (daemon := serve(*ARCHIVE)).client.import_dump([LARGE], "shop")
    marks = daemon.data_dir / "uploads"
    until(lambda: sum(mark.read_text().count('"md5"') for mark in marks.glob("*")) == 2)
    until(lambda: s3.count("UploadPart 3"))
    daemon.kill()
    return dump


@pytest.mark.parametrize("is_dropped", [False, True])
def test_an_upload_goes_on_after_a_kill_with_no_right_to_list_uploads(s3, serve, is_dropped):
    dump = cut_off_before_the_end(s3, serve)
    if is_dropped:  # as by a lifecycle rule
        s3.uploads.clear()
    s3.on("PutObject .*/records/", DENIED, 1)
    daemon = serve(*ARCHIVE)
    until(lambda: daemon.client.get_dump(dump).archive)
    assert gzip.decompress(s3.objects[keys_in(s3, "dumps")[0]]) == LARGE
    assert (s3.count("UploadPart 1"), s3.count("Complete")) == (1 + is_dropped, 1)
    until(lambda: not s3.uploads and not list((daemon.data_dir / "uploads").iterdir()))


def test_removing_a_dump_deletes_its_parts_or_says_that_it_could_not(s3, serve, ddms):
    dump = cut_off_before_the_end(s3, serve)
    s3.on("Abort", DENIED, 1)
    failed = ddms("rm", dump.id, "--from-archive", *ARCHIVE, status=1)
    assert "a part of it may be left" in failed.stderr and s3.uploads
    serve(*ARCHIVE)
    until(lambda: not s3.uploads)


def test_a_deletion_that_fails_halfway_is_finished_by_a_daemon(s3, serve, ddms, tmp_path):
    (file := tmp_path / "shop.hprof").write_bytes(SMALL)
    dump = ddms.json("import", file, *ARCHIVE)
    s3.on("Delete.*/dumps/", DENIED, 1)
    ddms("rm", dump["id"], "--from-archive", *ARCHIVE, status=1)
    assert keys_in(s3, "dumps") and not keys_in(s3, "records")
    serve(*ARCHIVE)
    until(lambda: not s3.objects)


def test_cold_and_forbidden_records_hide_no_other_and_return(s3, serve, ddms, tmp_path):
    maker = serve(*ARCHIVE, folder=tmp_path / "maker")
    cold, forbidden, *others = (maker.archived(SMALL).id for _ in range(5))
    s3.on("GetObject", DENIED)
    assert "access is denied" in ddms("dumps", *ARCHIVE, status=1).stderr
    s3.mend()
    s3.on(f"GetObject .*{cold}", Refusal(403, "InvalidObjectState"))
    s3.on(f"GetObject .*{forbidden}", DENIED)
    daemon = serve(*ARCHIVE)
    listed = ddms("dumps", "--json")
    assert [dump["id"] for dump in json.loads(listed.stdout)] == others
    assert "2 of its records cannot be read" in listed.stderr and not problem_of(daemon)
    s3.mend()
    until(lambda: len(daemon.client.dumps()) == 5)
    assert not daemon.client.status().archive["gap"]

    s3.on("GetObject .*/(dumps|reports)/", Refusal(403, "InvalidObjectState"))
    assert "cold storage" in daemon.client.verify(cold).error
    assert daemon.client.get_dump(cold).state == "complete"
    assert len(daemon.client.trend("shop")["unreported"]) == 5


def test_a_daemon_outlives_expired_keys_and_takes_up_late_ones(s3, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", "2020-01-01T00:00:00Z")
    expired = serve(*ARCHIVE, folder=tmp_path / "expired")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(keys := tmp_path / "keys"))
    late = serve(*ARCHIVE)
    assert "no keys" in until(lambda: problem_of(late))
    keys.write_text(
        f"[default]\naws_access_key_id={ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}\n"
    )
    until(lambda: not problem_of(late))
    assert late.archived(SMALL) and "the keys have expired" in until(lambda: problem_of(expired))


def test_a_fetched_copy_stays_when_the_whole_bucket_has_gone(s3, serve, tmp_path):
    dump = serve(*ARCHIVE, folder=tmp_path / "maker").archived(SMALL)
    reader = serve(*ARCHIVE)
    assert reader.client.verify(dump).ok
    reader.kill()
    s3.on("HeadObject|ListObjects", Refusal(404, "NoSuchBucket"))
    asked = s3.count("HeadObject")
    reader = serve(*ARCHIVE)
    until(lambda: s3.count("HeadObject") > asked and problem_of(reader))
    reader.client.stop()
    assert list((reader.data_dir / "dumps").glob(f"*{dump.id}.hprof*"))
