"""Questions through the daemon, and the workers that answer them."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
import trio
import trio.testing

from ddms_server import AsyncClient, BadDump, DdmsError, InvalidRequest, NotFound, TimedOut
from ddms_server.service.dumps import worker_pool
from ddms_server.service.dumps.worker_pool import Need, WorkerPool
from tests.support.art import Art
from tests.support.daemon import until

ENDLESS = "select sum(hash(range)) from range(1000000000000000)"


def dump_of(tmp_path, count=3):
    art = Art()
    art.define("shop.Order", number="I")
    orders = art.array(*(art.new("shop.Order", number=n) for n in range(count)))
    art.define("shop.Shop", statics={"ORDERS": orders})
    return art.save(tmp_path / "a.hprof").read_bytes()


@pytest.fixture
def stored(daemon, tmp_path):
    return daemon.client.import_dump([dump_of(tmp_path)], "shop")


@pytest.fixture
def http(daemon):
    with httpx.Client(
        base_url=f"{daemon.api}/v1/", headers=daemon.headers, trust_env=False, timeout=120
    ) as client:
        yield client


def workers(daemon):
    children = psutil.Process(daemon.process.pid).children()
    return [
        c for c in children if c.status() != "zombie" and "ddms_server.heap.worker" in c.cmdline()
    ]


def running_query(http):
    return until(
        lambda: [j for j in http.get("jobs").json() if j["stage"] == "running the query"], 120
    )[0]


@pytest.mark.usefixtures("slow")
def test_every_way_of_asking_gives_the_same(daemon, stored, http, ddms, cache_dir):
    client, remote = daemon.client, {"DDMS_TOKEN": daemon.contact["token"]}
    query = 'select sum(number) as total from "shop.Order"'
    assert client.sql("latest", query) == [{"total": 3}]
    for name, key, argument in (
        ("objects", "class", "Order"),
        ("show", "object", "Shop.ORDERS"),
        ("why", "what", "Order"),
        ("sql", "query", query),
        ("threads", None, None),
        ("histogram", None, None),
    ):
        arguments = [argument] if key else []
        expected = ddms.json(name, stored.id, *arguments)
        assert getattr(client, name)(stored, *arguments) == expected
        assert (
            http.get(f"dumps/shop/{name}", params={key: argument} if key else {}).json() == expected
        )
        assert ddms.json(name, "shop", *arguments, "--url", daemon.api, env=remote) == expected
    page = http.get("dumps/latest/objects", params={"class": "Order", "skip": 1, "top": 1})
    assert (page.json(), page.headers["Ddms-Total"]) == (client.objects(stored, "Order")[1:2], "3")
    assert trio.run(AsyncClient(daemon.data_dir).threads, stored) == []
    assert len(workers(daemon)) == 1
    assert list(cache_dir.iterdir()) == []  # nothing was downloaded and indexed here
    assert "numpy" not in "".join(m.path for m in psutil.Process(daemon.process.pid).memory_maps())
    client.remove(stored)
    until(lambda: not workers(daemon))
    assert list(daemon.data_dir.glob("indexes/*")) == []


def test_both_clients_compare_dumps(daemon, stored, tmp_path):
    daemon.client.import_dump([dump_of(tmp_path, count=5)], "shop")
    change = daemon.client.diff(stored, "shop")
    growth = {row["name"]: row["instances_delta"] for row in change["classes"]}
    assert growth["shop.Order"] == 2
    assert trio.run(AsyncClient(daemon.data_dir).diff, stored, "latest") == change


def test_errors_keep_their_type_and_their_worker(daemon, stored, http):
    client = daemon.client
    with pytest.raises(NotFound, match="did you mean shop.Order"):
        client.objects(stored, "Ordr")
    [worker] = workers(daemon)
    with pytest.raises(InvalidRequest, match="no table"):
        client.sql(stored, "from nothing_")
    with pytest.raises(TimedOut):
        client.sql(stored, ENDLESS, timeout=0.1)
    assert workers(daemon) == [worker]
    with pytest.raises(NotFound, match="no dump 'other'"):
        client.threads("other")
    with pytest.raises(BadDump, match="not an HPROF"):
        client.analyze(client.import_dump([b"x" * 99], "odd"))
    for wrong in ({}, {"class": "a", "top": "-1"}, {"class": "a", "file": "x"}):
        assert http.get(f"dumps/{stored.id}/objects", params=wrong).status_code == 400
    for body in (b"[", b'{"question": "show", "object": 1}', b'{"question": "diff"}'):
        assert http.post("jobs", params={"dump": stored.id}, content=body).status_code == 400


def test_askers_of_a_new_dump_share_one_build(daemon, stored, http):
    def stages_of(_):
        lines = http.post("jobs", params={"dump": stored.id}, json={"question": "threads"}).text
        return [json.loads(line).get("job", {}).get("stage") for line in lines.splitlines()]

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(stages_of, range(2))
    assert len(workers(daemon)) == 1
    assert [first[0], second[0]] == ["waiting"] * 2
    assert ("finding dominators" in first) != ("finding dominators" in second)


@pytest.mark.parametrize(
    ("how", "words"), [("cancel", "was cancelled"), ("kill", "killed by signal 9")]
)
def test_a_job_that_is_ended_costs_one_answer(daemon, stored, http, how, words):
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(daemon.client.sql, stored, ENDLESS)
        job = running_query(http)
        [worker] = workers(daemon)
        assert len(daemon.client.objects(stored, "Order")) == 3
        worker.kill() if how == "kill" else http.delete(f"jobs/{job['id']}")
        with pytest.raises(DdmsError, match=words):
            asking.result()
    assert not worker.is_running() and http.get("jobs").json() == []
    assert len(daemon.client.objects(stored, "Order")) == 3


@pytest.mark.parametrize("who", ["the asker", "the daemon"])
def test_a_worker_ends_when_nobody_waits_for_it(daemon, stored, http, who):
    question = {"question": "sql", "query": ENDLESS}
    with http.stream("POST", "jobs", params={"dump": stored.id}, json=question):
        running_query(http)
        [worker] = workers(daemon)
        if who == "the daemon":
            daemon.kill()
    until(lambda: not worker.is_running() or worker.status() == "zombie")


def test_the_report_is_kept_beside_its_dump(daemon, stored):
    assert daemon.client.analyze(stored)["counts"]["instances"] == 3
    report = stored.path.with_suffix(".report.json")
    report.write_text(report.read_text().replace("{", '{"kept": true, ', 1))
    assert daemon.client.analyze(stored)["kept"]
    daemon.client.remove(stored)
    assert list(stored.path.parent.iterdir()) == []


def test_names_for_a_dump_with_no_daemon(ddms, tmp_path):
    assert "there are no dumps" in ddms("threads", "latest", status=1).stderr
    for name, count in (("shop", 1), ("shop", 2), ("other", 4)):
        (tmp_path / "file").write_bytes(dump_of(tmp_path, count))
        ddms("import", tmp_path / "file", "--name", name)
    assert [len(ddms.json("objects", name, "Order")) for name in ("shop", "latest")] == [2, 4]
    assert (
        "No such file or directory; nor is it a process" in ddms("threads", "shp", status=1).stderr
    )
    (tmp_path / "shop").mkdir()
    assert len(ddms.json("objects", "shop", "Order", cwd=tmp_path)) == 2
    text = ddms("objects", "latest", "Order", "--top", 1).stdout
    assert "and 3 more, of 4" in text
    for _ in range(2):  # each answer ends with a command that works
        text = ddms(*shlex.split(text.rpartition("Next: ddms ")[2])).stdout
    assert "Entries (4)" in text


def test_an_address_is_dumped_and_answered_in_one_command(ddms, java):
    jvm = java(mebibytes=8).wait_until_running()
    report = ddms.json("analyze", jvm.target)
    assert report["suspects"][0]["retained_bytes"] == pytest.approx(8 << 20, rel=0.05)
    assert "main" in [thread["name"] for thread in ddms.json("threads", "latest")]
    assert "at Workload.main (Workload.java:" in ddms("threads", "latest", "--top", 20).stdout
    jvm.finish()


class IdleWorker:
    is_alive = True

    @classmethod
    async def start(cls):
        return cls()

    async def aclose(self):
        self.is_alive = False


async def test_jobs_start_in_order_as_memory_allows(nursery, monkeypatch, autojump_clock):
    monkeypatch.setattr(worker_pool, "Worker", IdleWorker)
    pool, began, used = WorkerPool(nursery, budget=100), {}, []

    async def job(name, size):
        async with pool.worker_for(Need(name[0], size, 10)) as worker:
            began[name] = trio.current_time()
            used.append(worker)
            await trio.sleep(1)

    async with trio.open_nursery() as jobs:
        for name, size in {"a1": 60, "a2": 60, "b1": 30, "c1": 500, "d1": 5}.items():
            jobs.start_soon(job, name, size)
            await trio.testing.wait_all_tasks_blocked()
    assert began == {"a1": 0, "b1": 0, "a2": 1, "c1": 2, "d1": 3}
    await trio.sleep(worker_pool.IDLE_SECONDS + 1)
    assert not any(worker.is_alive for worker in used)
