"""What the API does for a browser: requests that hold no connection, and uploads of any file."""

import gzip
import io
import struct
import threading
import zipfile

import httpx
import pytest

from ddms_server import BadDump
from tests.support import rawheap, wire
from tests.support.daemon import until

LATER = {"Prefer": "respond-async"}


@pytest.fixture
def http(daemon):
    with httpx.Client(
        base_url=f"{daemon.api}/v1/", headers=daemon.headers, trust_env=False, timeout=120
    ) as client:
        yield client


def test_a_slow_answer_is_collected_later(daemon, http):
    assert http.get("status", headers=LATER).json()["pid"] == daemon.process.pid
    assert http.post("gc?target=nobody", headers=LATER).json()["code"] == "not_found"

    may_send = threading.Event()
    vm = daemon.vm(on_HPDS=lambda vm, _: vm.send(may_send.wait() and wire.dump(vm.dump)))
    begun = http.post("dump", params={"target": vm.name}, headers=LATER)
    pending = f"pending/{begun.json()['pending']}"
    assert begun.status_code == http.get(pending).status_code == 202
    assert http.get(pending, headers={"Authorization": ""}).status_code == 401
    may_send.set()
    answer = until(lambda: (each := http.get(pending)).status_code != 202 and each)
    assert answer.json()["state"] == "complete"
    assert http.get(pending).status_code == 404


def test_giving_up_cancels_a_job(daemon, http):
    dump = daemon.client.import_dump([wire.hprof()], "app")
    endless = {"question": "sql", "query": "select sum(hash(range)) from range(1000000000000000)"}
    begun = http.post("jobs", params={"dump": dump.id}, json=endless, headers=LATER)
    assert len(http.get("jobs").json()) == 1
    http.delete(f"pending/{begun.json()['pending']}")
    until(lambda: not http.get("jobs").json())


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("readme.txt", "hello")
        archive.writestr("heap", data)
    return file.getvalue()


def test_an_answer_before_the_end_of_the_body_says_that_the_connection_ends(http):
    def connection_after(content):
        return http.post("ui/upload?file=a", content=content).headers.get("connection")

    assert connection_after(wire.hprof()) is None
    assert http.post("gc?target=nobody").headers.get("connection") is None
    assert connection_after(b"words\n" * 10**6) == "close"


def test_an_upload_is_unpacked_or_refused(daemon, http, data_dir):
    def upload(name, content):
        return http.post("ui/upload", params={"file": name}, content=content).json()

    data = wire.hprof()
    for name, pack in {"a.hprof": bytes, "../a.hprof.gz": gzip.compress, "a.zip": zipped}.items():
        dump = daemon.client.get_dump(upload(name, pack(data))["id"])
        assert (dump.process, dump.state, dump.path.read_bytes()) == ("a", "complete", data)
    files = set(data_dir.iterdir())
    assert (
        upload("notes.txt", b"words\n" * 10**6)["error"] == "notes.txt is no heap dump or profile"
    )
    assert upload("empty", b"")["code"] == "bad_dump"
    assert "notes.gz holds no heap dump" in upload("notes.gz", gzip.compress(b"words"))["error"]
    assert len(daemon.client.dumps()) == 3 and set(data_dir.iterdir()) == files


def test_a_browser_learns_what_was_kept_of_an_upload_that_it_cut_off(daemon, http):
    data = wire.hprof(40, 50_000)

    def upload(receipt, content):
        return http.post("ui/upload", params={"file": "a", "receipt": receipt}, content=content)

    def kept(receipt):
        return http.post("ui/upload/abandon", params={"receipt": receipt}).json()["dump"]

    def cut_off():
        yield data[:100_000]
        until(lambda: daemon.client.status().receiving)
        raise InterruptedError

    assert kept("overtaken") is None
    assert upload("overtaken", data[:100]).json()["code"] == "invalid_request"
    assert upload("whole", data).json() == kept("whole")
    with pytest.raises((InterruptedError, httpx.TransportError)):
        upload("cut", cut_off())
    partial = kept("cut")
    assert (partial["state"], partial["received_bytes"]) == ("partial", 100_000)
    assert len(daemon.client.dumps()) == 2


def test_a_raw_heap_that_lacks_its_metadata_is_not_damaged(daemon, tmp_path):
    rawheap.write(tmp_path / "whole", 3)
    whole = (tmp_path / "whole").read_bytes()
    metadata_start, _ = struct.unpack("<II", whole[-8:])
    dump = daemon.client.import_dump([whole[:metadata_start]], "app")
    with pytest.raises(BadDump, match="--metadata"):
        daemon.client.analyze(dump)
    [listed] = daemon.client.dumps()
    assert (listed.state, listed.flaw) == ("complete", None)


def test_a_search_for_processes_puts_the_best_match_first(serve):
    daemon = serve("--host-name", "db-host")
    for pid, name in enumerate(["cart", "a-feedback", "app.db", "db-2", "db"], start=74210):
        daemon.vm(name=name, pid=pid)

    def found(search):
        url, wanted = f"{daemon.api}/v1/ui/processes", {"search": search, "order": "match"}
        answer = httpx.get(url, params=wanted, headers=daemon.headers, trust_env=False)
        return [row["name"] for row in answer.json()["rows"]]

    cart = daemon.client.wait_for("cart")
    assert found("DB") == ["db", "db-2", "app.db", "a-feedback"]
    assert found("74210") == found(cart.id) == ["cart"]
    assert found("host") == found(cart.id[1:]) == found("crashed") == []


def test_namesakes_are_counted_by_when_they_ended(daemon, http, launch):
    for ending in ("exit", "crash", "exit", "exit"):
        program = launch()
        daemon.client.heap(daemon.client.wait_for("app"))
        program.process.communicate("1 / 0\n" if ending == "crash" else "")
        until(lambda: not daemon.client.processes())
    [crashed] = http.get("ui/attention?search=crashed").json()["rows"]
    assert crashed["namesakes"] == {"before": 1, "after": 2}


def test_what_an_analysis_finds_wrong_stays_in_the_list(daemon, serve, ddms):
    text = daemon.client.import_dump([b"words\n" * 100], "notes")
    with pytest.raises(BadDump):
        daemon.client.analyze(text)
    daemon.kill()
    [listed] = serve().client.dumps()
    assert listed.state == "complete" and listed.flaw.startswith("the file is not an HPROF dump")
    assert listed.flaw[:40] in ddms("dumps").stdout
