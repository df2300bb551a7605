"""A daemon under mixed abuse on loopback: `python -m tests.soak [SECONDS]`. It needs root to mount.

Simulated runtimes dump, get cut, stall and reconnect, while a real Python program is sampled and
dumped, and packed files are imported and asked questions. All is archived on the MinIO that
DDMS_MINIO names. In the first half the daemon and MinIO are killed again and again. In the second
they are left to run, and the daemon's descriptors, threads and memory are compared. The disk fills
up all along. At the end, each dump that was seen `complete`, and was not deleted, must be there
with the bytes that were sent, and each record in the bucket must have its whole dump.
"""

import gzip
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path

import psutil
import xxhash

from ddms_server import Client, DdmsError
from tests.support import wire
from tests.support.daemon import Command, Daemon, until
from tests.support.fleet import Bucket, Minio, aws_variables, shop_dump
from tests.support.program import Program
from tests.support.vm import Peer, Vm

OPTIONS = ("--stall-timeout", "1", "--sample-every", "50ms", "--timeline-size", "1MiB")
SEGMENTS = (1, 30, 300, 1500)
KEPT_DUMPS = 40
MOST_GROWTH_MIB = 8


@cache
def payload(segments):
    return wire.hprof(segments, 4087)


class Soak:
    def __init__(self, folder, disk, minio):
        self.minio, self.bucket = minio, Bucket(minio)
        self.options = *OPTIONS, "--archive", self.bucket.url
        self.packed = folder / "shop.hprof.gz"
        self.packed.write_bytes(gzip.compress(shop_dump(folder / "shop", 900).read_bytes()))
        self.data_dir, self.disk = folder / "data", disk
        self.data_dir.symlink_to(disk)
        self.client, self.daemon = Client(self.data_dir), Daemon(self.data_dir, *self.options)
        self.promised, self.deleted, self.states, self.done = set(), set(), {}, Counter()
        self.logs = []

    def connect(self):
        host, _, port = self.daemon.listen.rpartition(":")
        return socket.create_connection((host, int(port)), timeout=30)

    def push(self):
        """Whole, cut or stalled. The name says what the dump must hold."""
        segments, fate = random.choice(SEGMENTS), random.choice(["whole"] * 3 + ["cut", "stall"])
        packet = wire.dump(payload(segments))
        with closing(Peer(self.connect())) as peer:
            peer.shake_hands().send(wire.app_name(f"sim-{segments}"))
            peer.send(packet if fate == "whole" else packet[: random.randrange(1, len(packet))])
            if fate != "stall":
                peer.socket.shutdown(socket.SHUT_WR)
            peer.wait_until_closed()
        return f"pushed: {fate}"

    def ask(self):
        segments, pid = random.choice(SEGMENTS), random.randrange(10**7, 10**9)
        with closing(Vm(self.connect(), f"sim-{segments}", pid)) as vm:
            vm.dump = payload(segments)
            vm.start()
            process = self.client.wait_for(pid, 5)
            self.client.heap(process), self.client.gc(process)
            self.promised.add(self.client.dump(process).id)
        return "asked for a dump"

    def python(self):
        time.sleep(2)
        self.promised.add(self.client.dump("app").id)
        self.client.timeline(os.devnull)
        return "dumped Python"

    def question(self):
        """The index is built on the disk that fills up, and the answers must be right or absent."""
        time.sleep(2)
        if (done := Command(self.data_dir)._run(["import", self.packed], None, {})).returncode:
            assert "Traceback" not in done.stderr, done.stderr
            return "could not import"
        assert self.client.analyze("shop")["suspects"][0]["name"] == "Shop.CACHE"
        assert self.client.sql("shop", "select count(*) n from Entry") == [{"n": 1100}]
        return "asked questions"

    def kill_the_bucket(self):
        time.sleep(random.uniform(10, 30))
        self.minio.kill()
        self.minio.start()
        return "killed MinIO"

    def check_the_bucket(self):
        until(lambda: not self.client.status().archive["waiting"], 120)
        dumps = {Path(key).name.rsplit(".", 2)[0]: key for key in self.bucket.listed("dumps")}
        for key in (records := self.bucket.listed("records")):
            kept = gzip.decompress(self.bucket.read(dumps[Path(key).stem]))
            checksum = json.loads(self.bucket.read(key))["checksum"]
            assert checksum == f"xxh128:{xxhash.xxh3_128_hexdigest(kept)}", key
        assert records

    def tidy(self):
        time.sleep(0.3)
        dumps = [dump for dump in self.client.dumps() if dump.state != "receiving"]
        self.states |= {dump.id: dump.state for dump in dumps}
        self.promised |= {dump.id for dump in dumps if dump.state == "complete"}
        for dump in dumps[:-KEPT_DUMPS]:
            self.check(dump)
            self.deleted.add(dump.id)
            self.client.remove(dump, from_archive=dump.archive == "stored")
        return "tidied"

    def check(self, dump):
        is_owed = dump.id in self.promised and dump.id not in self.deleted
        assert not is_owed or dump.state == "complete", dump
        if dump.path:
            assert (found := self.client.verify(dump)).ok, found
            if dump.process.startswith("sim-"):
                sent, kept = payload(int(dump.process[4:])), dump.path.read_bytes()
                assert kept == sent if dump.state == "complete" else sent.startswith(kept), dump

    def fill_the_disk(self):
        time.sleep(random.uniform(5, 15))
        with suppress(OSError), (self.disk / "ballast").open("wb", buffering=0) as file:
            for _ in range(2000):  # again and again, since deletions make room
                with suppress(OSError):
                    file.write(bytes(1 << 20))
                time.sleep(0.001)
        (self.disk / "ballast").unlink()
        return "filled the disk"

    def kill(self):
        time.sleep(random.uniform(2, 10))
        self.daemon.close()
        self.logs.append(self.daemon.log)
        until(self._restart, 60)
        return "killed the daemon"

    def _restart(self):
        try:
            self.daemon = Daemon(self.data_dir, *self.options)
        except AssertionError as refusal:  # no room even for daemon.json
            assert "Traceback" not in str(refusal), refusal
            self.done["could not start on a full disk"] += 1
            return False
        return True

    def run(self, seconds, *actions):
        deadline, failed = time.monotonic() + seconds, threading.Event()

        def repeat(action):
            while time.monotonic() < deadline and not failed.is_set():
                try:
                    self.done[action()] += 1
                except (DdmsError, OSError) as error:
                    self.done[f"{action.__name__}: {type(error).__name__}"] += 1
                    time.sleep(0.1)
                except BaseException:
                    failed.set()
                    raise

        with ThreadPoolExecutor(len(actions)) as pool:
            list(pool.map(repeat, actions))

    def at_rest(self):
        """Descriptors, threads and MiB, once idle threads and analysers have left."""
        self.tidy()
        time.sleep(65)
        process = psutil.Process(self.daemon.process.pid)
        print("open:", *sorted(Path(each.path).name for each in process.open_files()))
        return process.num_fds(), process.num_threads(), process.memory_info().rss / 2**20


def main(seconds="600"):
    with ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        (disk := folder / "disk").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", disk], check=True)
        held.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
        (folder / "minio").mkdir()
        minio = held.enter_context(closing(Minio(folder / "minio")))
        os.environ.update(aws_variables(minio.endpoint))
        soak = Soak(folder, disk, minio)
        held.callback(lambda: soak.daemon.close())
        program = held.enter_context(closing(Program(soak.data_dir, "console.py")))
        load = [*[soak.push] * 3, *[soak.ask] * 2, soak.python, soak.tidy, soak.fill_the_disk]
        load.append(soak.question)
        soak.run(float(seconds) / 2, *load, soak.kill, soak.kill_the_bucket)
        soak.run(float(seconds) / 8, *load)
        before = soak.at_rest()
        soak.run(float(seconds) * 3 / 8, *load)
        after = soak.at_rest()
        for what, count in sorted(soak.done.items()):
            print(f"{count:>8,}  {what}")
        print("dumps:", dict(Counter(soak.states.values())))
        print(f"descriptors, threads, MiB: {before}, then {after}")
        for dump in (dumps := soak.client.dumps()):
            soak.check(dump)
        assert soak.promised - soak.deleted <= {dump.id for dump in dumps}
        soak.check_the_bucket()
        stored = {path for path in disk.glob("dumps/*") if path.suffix != ".json"}
        assert {path.name for path in stored} == {dump.path.name for dump in dumps if dump.path}
        for log in (*soak.logs, soak.daemon.log):
            assert "Traceback" not in log, log[log.index("Traceback") - 200 :][:4000]
        assert after[0] <= before[0] and after[1] <= before[1]
        assert after[2] - before[2] < MOST_GROWTH_MIB
        assert program.ask("1 + 1") == 2
        program.finish()
        print("all held")


main(*sys.argv[1:])
