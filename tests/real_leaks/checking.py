"""Checking a case with `ddms leaks`, whose command has the driver do a batch."""

import json
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager

from tests.support import needs
from tests.support.daemon import DDMS, environment

STATUSES = {"steady": 0, "unknown": 1, "growing": 3}


def check_of(case, variant, *, ddms=DDMS):
    """Return what `ddms leaks --json` says of a new run of the variant; `unknown` if it fails."""
    with (
        case.running(variant) as driver,
        _batch_command(driver) as batch,
        tempfile.TemporaryDirectory() as store,
    ):
        command = [ddms, "leaks", f"pid:{driver.pid}", "--json", "--", *batch]
        done = subprocess.run(command, env=environment(store), capture_output=True, text=True)
    if not done.stdout:
        failure = done.stderr.strip().rpartition("\n")[2]
        return {"verdict": "unknown", "verdict_text": failure, "holders": [], "outside_heap": []}
    answer = json.loads(done.stdout)
    assert done.returncode == STATUSES[answer["verdict"]], done.stderr
    return answer


@contextmanager
def busy_loops(count):
    """Keep so many processors busy during the block."""
    with ExitStack() as held:
        for _ in range(count):
            loop = held.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            held.callback(loop.kill)
        yield


@contextmanager
def _batch_command(driver):
    """Give a command that ends when the driver has done one more batch."""

    class Batch(socketserver.BaseRequestHandler):
        def handle(self):
            driver.do_batch()
            self.request.sendall(b"done\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Batch) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield [
                needs.program("bash"),
                "-c",
                f"read </dev/tcp/127.0.0.1/{server.server_address[1]}",
            ]
        finally:
            server.shutdown()
