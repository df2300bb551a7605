"""The archive on a real MinIO, and a real Dask cluster, all sharing this machine's cores."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from operator import truediv
from statistics import median
from unittest import mock

from ddms_server.files.compression import pieces_of
from ddms_server.service.archive.parallel_gzip import gzipped
from tests.benchmarks.analysis import big_heap
from tests.benchmarks.figures import Figure, memory_mib
from tests.benchmarks.sender import sender
from tests.support.daemon import Daemon, until
from tests.support.fleet import Bucket, DaskCluster, Minio, Proxy, aws_variables

ROUNDS = 5
RECORDS = 20_000


@contextmanager
def real_bucket(folder):
    (folder / "minio").mkdir()
    with (
        closing(Minio(folder / "minio")) as minio,
        mock.patch.dict(os.environ, aws_variables(minio.endpoint)),
    ):
        yield minio, Bucket(minio)


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def imported(daemon, path):
    with path.open("rb") as file:
        return daemon.client.import_dump(pieces_of(file), "big")


def upload(folder):
    """The 1 GB dump and its gzip, from `complete` to archived, against boto3's `upload_file`."""
    plain = big_heap(folder, 1)
    with plain.open("rb") as source, (packed := folder / "packed").open("wb") as file:
        file.writelines(gzipped(pieces_of(source)))
    with (
        real_bucket(folder) as (_, bucket),
        closing(Daemon(folder / "data", "--archive", bucket.url)) as daemon,
    ):
        daemon.archived(b"small")
        idle = memory_mib(daemon.process.pid)

        def wait_for_archive():
            while daemon.client.status().archive["waiting"]:
                time.sleep(0.05)

        def ours(path):
            dump = imported(daemon, path)
            seconds = timed(wait_for_archive)
            daemon.client.remove(dump, from_archive=True)
            return seconds

        def theirs(path):
            return timed(bucket.s3.upload_file, str(path), bucket.name, "plain")

        rounds = [(ours(plain), theirs(plain), ours(packed), theirs(packed)) for _ in range(ROUNDS)]
        our_plain, their_plain, our_packed, their_packed = zip(*rounds, strict=True)
        yield Figure("the dump", median(our_plain), "s")
        yield Figure("  against its put", median(map(truediv, our_plain, their_plain)), "x", 1.25)
        yield Figure(
            "  against the put of its gzip", median(map(truediv, our_plain, their_packed)), "x"
        )
        ratio = median(map(truediv, our_packed, their_packed))
        yield Figure("bytes that do not compress, against their put", ratio, "x", 1.25)
        yield Figure("the daemon, idle", idle, "MiB")
        yield Figure("its growth", memory_mib(daemon.process.pid, "VmHWM") - idle, "MiB", 64)


def hung_bucket(folder):
    """Receiving 512 MiB while the bucket answers nothing, against a daemon with no archive."""

    def receive(daemon):
        os.sync()
        with sender(daemon.listen, 512) as go:
            start = go()
            until(lambda: daemon.client.status().receiving)
            until(lambda: not daemon.client.status().receiving)
            return time.monotonic() - start

    with real_bucket(folder) as (minio, bucket), closing(Proxy(minio.port)) as proxy:
        proxy.stalls = "partNumber"
        way = {"AWS_ENDPOINT_URL": proxy.endpoint}
        with (
            closing(Daemon(folder / "plain")) as plain,
            closing(Daemon(folder / "hung", "--archive", bucket.url, env=way)) as hung,
        ):
            ratios = [receive(hung) / receive(plain) for _ in range(15)]
            assert hung.client.status().archive["waiting"] == 15 and proxy.stalled
    yield Figure("median ratio of 15 pairs", median(ratios), "x", 1.1)


def large_archive(folder):
    """A new daemon on a bucket with 20,000 records."""
    with real_bucket(folder) as (minio, bucket), closing(Proxy(minio.port)) as proxy:
        with closing(Daemon(folder / "first", "--archive", bucket.url)) as first:
            first.archived(b"small", build="42")
        model = json.loads(bucket.read(*bucket.listed("records")))

        def copy_record(number):
            moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
            record = model | {"id": f"{number:016x}", "time": moment.isoformat()}
            name = f"{moment:%Y%m%dT%H%M%SZ}-shop-{record['id']}"
            bucket.write(f"records/{name}.json", json.dumps(record).encode())

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(copy_record, range(1, RECORDS)))
        start = time.perf_counter()
        with closing(Daemon(folder / "new", "--archive", bucket.url)) as daemon:
            until(lambda: len(daemon.client.dumps()) == RECORDS, 300)
            yield Figure("from its start to the whole list", time.perf_counter() - start, "s", 30)
            yield Figure("`dumps --limit 1` just after", timed(newest_dump, daemon) * 1000, "ms")
        way = {"AWS_ENDPOINT_URL": proxy.endpoint}
        with closing(Daemon(folder / "new", "--archive", bucket.url, env=way)) as daemon:
            yield Figure("a whole refresh that finds nothing", timed(newest_dump, daemon), "s")
            read = sum(".json" in each.partition("?")[0] for each in proxy.requests)
            yield Figure("  records that it read", read, "", 0)


def newest_dump(daemon):
    return daemon.client.dumps(limit=1)


def dask_workers(folder):
    """Eight archived dumps of 200 MB, asked at once of one worker and of two, of a thread each."""
    with real_bucket(folder) as (minio, bucket):
        with closing(Daemon(folder / "first", "--archive", bucket.url)) as first:
            dumps = []
            for _ in range(8):  # not copies of one, which a worker would index only once
                dumps.append(imported(first, path := big_heap(folder, 0.2)))
                path.unlink()
            first.client.threads(dumps[0])  # compiles
            until(lambda: not first.client.status().archive["waiting"], 120)

        def answer_all(workers):
            with ExitStack() as held, ThreadPoolExecutor(8) as pool:
                (place := folder / "cluster").mkdir()
                held.callback(shutil.rmtree, place)
                cluster = held.enter_context(closing(DaskCluster(place, minio.endpoint)))
                for number in range(workers):
                    cluster.start_worker(f"w{number}")
                cluster.wait_for_workers(workers)
                options = "--archive", bucket.url, "--dask", cluster.address
                client = held.enter_context(closing(Daemon(place / "data", *options))).client
                client.dumps()
                return timed(lambda: list(pool.map(client.threads, dumps)))

        one, two = zip(*((answer_all(1), answer_all(2)) for _ in range(3)), strict=True)
    yield Figure("one worker", median(one), "s")
    yield Figure("two are faster by", median(map(truediv, one, two)), "x")


BENCHMARKS = (upload, hung_bucket, large_archive, dask_workers)
