"""Programs that gevent or eventlet has patched."""

import subprocess
from pathlib import Path

import psutil
import pytest

import ddms_server
from tests.support.heap import Heap
from tests.support.program import PYTHON


@pytest.fixture(params=["gevent", "eventlet"])
def library(request):
    if request.param == "eventlet":
        if subprocess.run([PYTHON, "-c", "import eventlet"], capture_output=True).returncode:
            pytest.skip("eventlet is not installed")
    return request.param


@pytest.fixture(params=["agent first", "patch first"])
def green(request, library, launch):
    settings = ["env", f"GREEN={library}", "PYTHONWARNINGS=ignore"]
    if request.param == "agent first":
        return launch("green.py", before=settings)
    source = Path(ddms_server.__file__).parents[1]
    return launch("green.py", before=[*settings, f"AGENT_AT={source}"], agent=False)


@pytest.mark.usefixtures("slow")
def test_it_can_be_dumped(daemon, green):
    process = daemon.client.wait_for("app")
    assert daemon.client.heap(process).objects
    for in_process in (False, True):
        heap = Heap(daemon.client.dump(process, in_process=in_process).path)
        assert heap.dangling() == set()
        frames = [own for own, name in heap.names.items() if name == "<frame>.suspended"]
        assert sorted(heap.plain(heap.values[own]["only_here"]) for own in frames) == [
            f"held by greenlet {number}" for number in range(3)
        ]
        assert set(frames) <= heap.roots["frame"]
        first = heap.values[green.ask("id(GREENLETS[0])")]
        assert heap.plain(first["label"]) == f"label {green.pid}"
    assert psutil.Process(green.pid).children() == []

    green.do("import time\nworker = os.fork()\nif not worker: time.sleep(60); os._exit(0)")
    worker = psutil.Process(green.ask("worker"))
    try:
        assert daemon.client.dump(daemon.client.wait_for("app:worker")).pid == worker.pid
    finally:
        worker.kill()
    green.finish()
