"""Real servers and pools, whose workers are the ones that leak."""

import signal
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.child import listening_ports
from tests.support.daemon import DDMS, until
from tests.support.heap import Heap

APP = """
import os
class Visit: pass
VISITS = []

def wsgi(environ, start_response):
    VISITS.append(Visit())
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]

async def asgi(scope, receive, send):
    if scope["type"] == "http":
        VISITS.append(Visit())
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": str(os.getpid()).encode()})
"""
POOL = """
import multiprocessing, sys
if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print(sum(pool.map(abs, range(10))), flush=True)
        sys.stdin.read()
"""
GUNICORN = "gunicorn", "--bind", "127.0.0.1:0", "--workers", "2", "--no-control-socket", "shop:wsgi"
SERVERS = {
    "gunicorn": GUNICORN,
    "gunicorn with gevent": (*GUNICORN, "--worker-class", "gevent"),
    "uvicorn": ("uvicorn", "--port", "0", "--workers", "2", "shop:asgi"),
}


def family(daemon, count):
    until(lambda: len(daemon.client.processes()) >= count)
    return {process.name: process.pid for process in daemon.client.processes()}


@pytest.mark.parametrize("server", SERVERS)
def test_each_worker_is_listed_and_dumped(child, daemon, ddms, tmp_path, server):
    if server != "gunicorn":
        needs.time_to_spare()
    (tmp_path / "shop.py").write_text(APP)
    name = SERVERS[server][0]
    master = child(DDMS, "run", *SERVERS[server], cwd=tmp_path)
    pids = family(daemon, 3)
    assert pids.keys() == {name, f"{name}:worker", f"{name}:worker-2"}
    assert pids[name] == master.pid
    url = f"http://127.0.0.1:{until(lambda: listening_ports(master.pid))[0]}"

    def visit():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return int(reply.read())

    served = [visit() for _ in range(10)]
    dumps = ddms.json("dump", "--all", name)
    found = {each["pid"]: len(Heap(Path(each["path"])).instances["shop.Visit"]) for each in dumps}
    assert found == {pid: served.count(pid) for pid in pids.values()}
    assert visit() in pids.values()
    master.process.send_signal(signal.SIGTERM)
    assert "Traceback" not in master.finish()[1]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_pool(child, daemon, tmp_path, method):
    (tmp_path / "job.py").write_text(POOL)
    job = child(DDMS, "run", sys.executable, "job.py", method, cwd=tmp_path)
    assert job.process.stdout.readline() == "45\n"
    pids = family(daemon, 3 if method == "spawn" else 4)
    assert len(pids) == len(daemon.client.processes())
    assert all(name.startswith("job.py:worker") for name in pids.keys() - {"job.py"})
    assert job.finish() == ("", "")
