"""A store of many dumps."""

import resource
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from statistics import median

import httpx
import psutil

from ddms_server.model.values import now
from ddms_server.store.catalog import Catalog
from ddms_server.store.folder import Folder
from ddms_server.store.notes import write_note
from ddms_server.store.record import Record, sequence_at
from ddms_server.store.retention import Retention
from ddms_server.store.store import Store
from ddms_server.store.sweep import Sweeper
from tests.benchmarks.figures import Figure
from tests.support import wire
from tests.support.daemon import Command, Daemon
from tests.support.store import DUMP, put

DUMPS = 100_000
NAMES = 50
TARGET_MS = 50


def fill(data_dir, count, names=NAMES):
    """Copies of one stored dump, a minute apart."""
    with closing(Store(data_dir)) as store:
        first = put(store)
        store.remove(first.id)
    folder, records = Folder(data_dir), {}
    for number in range(count):
        when = first.time - timedelta(minutes=count - number)
        dump = replace(first, id=f"{number:08x}", process=f"app{number % names}", time=when)
        dump = replace(dump, path=folder.path_for(dump), sequence=sequence_at(when))
        dump = replace(dump, host=f"host{number % 7}", labels={"build": str(number // 1000)})
        dump.path.write_bytes(DUMP)
        records[dump.id] = Record.just_written(dump)
        write_note(records[dump.id], dump.path)
    with closing(Catalog(folder)) as catalog:
        catalog.apply(records)
    return [record.dump for record in records.values()]


def large_store(folder):
    """100,000 stored dumps of 50 processes: the daemon's CPU for each request or pass."""
    fill(data_dir := folder / "data", DUMPS)
    with (
        closing(Daemon(data_dir)) as daemon,
        httpx.Client(
            base_url=daemon.api, headers=daemon.headers, trust_env=False, timeout=600
        ) as http,
    ):
        process = psutil.Process(daemon.process.pid)

        def get(route):
            http.get(route).raise_for_status()

        def cost(route, times=20):
            get(route)
            before = sum(process.cpu_times()[:2])
            for _ in range(times):
                get(route)
            return (sum(process.cpu_times()[:2]) - before) / times * 1000

        yield Figure("/metrics", cost("/metrics"), "ms", at_most=TARGET_MS)
        yield Figure("dumps --limit 50", cost("/v1/dumps?limit=51"), "ms", at_most=TARGET_MS)
        for wanted in ("process=app7", "process=none*", "label=build=0"):
            yield Figure(f"  with {wanted}", cost(f"/v1/dumps?limit=51&{wanted}"), "ms")
        yield Figure("dumps, all of them", cost("/v1/dumps", 1), "ms")
        yield from _freezes(daemon, get)

    with closing(Store(data_dir)) as store:
        month = 30 * 86400
        for what, limits in (
            ("with nothing to do", Retention(max_count=DUMPS, max_age=12 * month)),
            ("that deletes one dump", Retention(max_count=DUMPS - 1, max_age=12 * month)),
        ):
            yield Figure(f"a retention pass {what}", _pass(store, limits), "ms", at_most=TARGET_MS)
    with closing(sqlite3.connect(data_dir / "catalog.sqlite3")) as db, db:
        db.execute("UPDATE dumps SET process = id")
    with closing(Store(data_dir)) as store:
        yield Figure(
            "  if each is its process's only dump", _pass(store, Retention(max_count=1)), "ms"
        )


def _pass(store, limits):
    began = time.process_time()
    list(Sweeper(store, limits).sweep(now()))
    return (time.process_time() - began) * 1000


def _freezes(daemon, get):
    """How long a sender of 200 MiB waits, beside three requests, against with none."""
    packet = wire.dump(wire.hprof(200, 1 << 20))

    def freeze(route, times):
        with ThreadPoolExecutor(3) as pool, closing(daemon.peer()) as peer:
            for _ in range(3 if route else 0):
                pool.submit(lambda: [get(route) for _ in range(times)])
            time.sleep(0.2)
            began = time.perf_counter()
            peer.send(packet)
            took = time.perf_counter() - began
            peer.socket.shutdown(1)
            peer.wait_until_closed()
        daemon.client.remove(daemon.client.dumps(limit=1)[0])
        return took

    for route, times in (("/metrics", 15), ("/v1/dumps?limit=5000", 1)):
        ratio = median(freeze(route, times) / freeze(None, 0) for _ in range(5))
        yield Figure(f"a freeze beside three of {route}", ratio, "times", at_most=3)


def store_start(folder):
    """The CPU of `dumps --limit 50` with no daemon, which is nearly all the store's start."""

    def start(data_dir):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        Command(data_dir)("dumps", "--limit", 50)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    seconds = {}
    for count in (DUMPS // 10, DUMPS):
        dumps = fill(data_dir := folder / str(count), count)
        seconds["whole", count] = start(data_dir)
        for dump in dumps[::2]:
            dump.path.unlink()
        seconds["half just deleted", count] = start(data_dir)
        seconds["half deleted before", count] = start(data_dir)
    for case in ("whole", "half just deleted", "half deleted before"):
        yield Figure(f"100,000 dumps, {case}", seconds[case, DUMPS], "s")
        growth = seconds[case, DUMPS] / seconds[case, DUMPS // 10]
        yield Figure("  against 10,000", growth, "times", at_most=11)


BENCHMARKS = [large_store, store_start]
