"""A real MinIO, a real Dask cluster, and a proxy that can fail, all on loopback."""

import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import boto3
import psutil
from botocore.config import Config

from tests.support import needs
from tests.support.art import Art
from tests.support.daemon import until

ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-key-0123"


def aws_variables(endpoint):
    """They leave the library nowhere else to look."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }


def shop_dump(path, cache_kib, sessions_kib=200):
    """`Shop.CACHE` and `Shop.SESSIONS` hold about so much."""
    art = Art()
    art.define("shop.Entry", payload="L")

    def entries(count):
        payloads = (art.bytes(secrets.token_bytes(1000)) for _ in range(count))
        return art.array(*(art.new("shop.Entry", payload=each) for each in payloads))

    statics = {"CACHE": entries(cache_kib), "SESSIONS": entries(sessions_kib)}
    art.define("shop.Shop", statics=statics)
    return art.save(path)


class Minio:
    def __init__(self, folder):
        self._program = needs.folder("DDMS_MINIO", "bin/minio") / "bin/minio"
        self._folder, self.port = folder, 0
        self.start()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.s3 = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
            region_name="us-east-1",
            config=Config(proxies={}, retries={"mode": "standard", "max_attempts": 8}),
        )

    def start(self):
        """After `kill`, on the same port."""
        settings = {
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "HOME": str(self._folder),
        }
        command = [self._program, "server", "--quiet", "--address", f"127.0.0.1:{self.port}"]
        command += ["--certs-dir", self._folder / "certs", self._folder / "data"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, env=settings, **quiet)
        self.port = until(lambda: _port_of(self.process), 60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self.s3.close()


def _port_of(process):
    assert process.poll() is None
    sockets = psutil.Process(process.pid).net_connections()
    return next((each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN), None)


class Bucket:
    """A new one, seen through boto3. Keys are given without the archive's prefix."""

    def __init__(self, minio):
        self.s3, self.name = minio.s3, f"test-{secrets.token_hex(4)}"
        self.url = f"s3://{self.name}/team a"
        self.s3.create_bucket(Bucket=self.name)

    def listed(self, folder=""):
        listed = self.s3.list_objects_v2(Bucket=self.name, Prefix=f"team a/v1/{folder}")
        return [each["Key"].removeprefix("team a/v1/") for each in listed.get("Contents", ())]

    def read(self, key):
        with self.s3.get_object(Bucket=self.name, Key=f"team a/v1/{key}")["Body"] as body:
            return body.read()

    def write(self, key, content):
        self.s3.put_object(Bucket=self.name, Key=f"team a/v1/{key}", Body=content)

    def delete(self, key):
        self.s3.delete_object(Bucket=self.name, Key=f"team a/v1/{key}")

    def unfinished_uploads(self):
        return self.s3.list_multipart_uploads(Bucket=self.name).get("Uploads", [])


class Proxy:
    """It lists each request's line in `requests`, and holds back those that match `stalls`.

    The next that matches `loses_reply` is carried out, and its connection is then broken.
    """

    def __init__(self, port):
        self.requests, self.stalled, self.stalls = [], [], None
        self.loses_reply = None
        self._target, self._sockets = ("127.0.0.1", port), []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def mend(self):
        """Stall no more, and break the connections so far."""
        self.stalls = None
        for each in self._sockets.copy():
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._sockets.append(self._listener)
        self.mend()
        for each in self._sockets:
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                self._sockets.append(near := self._listener.accept()[0])
                try:
                    self._sockets.append(far := socket.create_connection(self._target))
                except OSError:
                    near.close()
                    continue
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _send_aside(self, request):
        with socket.create_connection(self._target) as aside:
            aside.sendall(request)
            aside.recv(1)

    def _pump(self, source, sink):
        with suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while piece := source.recv(1 << 16):
                if found := re.match(rb"[A-Z]+ /\S*(?= HTTP/1.1\r\n)", piece):
                    if self.stalls and re.search(self.stalls, found[0].decode()):
                        self.stalled.append(found[0].decode())
                        return
                    self.requests.append(found[0].decode())
                    if self.loses_reply and re.search(self.loses_reply, found[0].decode()):
                        self.loses_reply = None
                        self._send_aside(piece)
                        break
                sink.sendall(piece)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class DaskCluster:
    """Each worker has a folder of its own, which shows the dumps that it has been given."""

    def __init__(self, folder, endpoint):
        self._folder, self._processes = folder, []
        self._environment = os.environ | aws_variables(endpoint)
        self.port = 0
        self.start_scheduler()
        self.address = f"tcp://127.0.0.1:{self.port}"

    def start_scheduler(self):
        """After a kill, on the same port."""
        (file := self._folder / "scheduler.json").unlink(missing_ok=True)
        options = ["--port", self.port, "--scheduler-file", file]
        self.scheduler = self._start("scheduler", *options)
        text = until(lambda: file.exists() and file.read_text().endswith("}") and file, 60)
        self.port = int(json.loads(text.read_text())["address"].rpartition(":")[2])

    def start_worker(self, name, *options):
        folder = self._folder / name
        options = ["--no-nanny", "--nthreads", 1, "--local-directory", folder, *options]
        return self._start("worker", self.address, "--name", name, *options)

    def wait_for_workers(self, count):
        log = self._folder / "log"
        until(lambda: log.read_text().count("Registered to") >= count, 60)

    def dumps_on(self, worker):
        return len(list((self._folder / worker).glob("**/ddms/dumps/*/dump")))

    def _start(self, *words):
        web = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]
        command = [Path(sys.executable).with_name("dask"), *map(str, words), *web]
        with (self._folder / "log").open("ab") as log:
            process = subprocess.Popen(command, env=self._environment, stdout=log, stderr=log)
        self._processes.append(process)
        return process

    def close(self):
        for process in self._processes:
            process.send_signal(signal.SIGKILL)
            process.wait()
