"""The dump of a stopped program can be cancelled, and is not taken when it runs again."""

import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from ddms_server import DdmsError
from tests.support import needs
from tests.support.child import NODE_CONSOLE, listening_ports, needs_linux
from tests.support.daemon import until


@pytest.mark.parametrize("way", ["jdwp", "inspect", "pid"])
def test_a_stopped_jvm_or_node(daemon, request, child, cleanup, way):
    needs_linux()
    if way == "jdwp":
        program = request.getfixturevalue("java")().wait_until_running()
    else:
        program = child(needs.program("node"), "--inspect=127.0.0.1:0", "-e", NODE_CONSOLE)
        program.wait_until_running()
    target = program.target
    if way == "inspect":
        target = f"inspect:127.0.0.1:{listening_ports(program.pid)[0]}"
    process = daemon.client.attach(target)
    daemon.client.heap(process.id)
    callers = cleanup.enter_context(ThreadPoolExecutor())
    program.process.send_signal(signal.SIGSTOP)
    cleanup.callback(program.process.send_signal, signal.SIGCONT)
    until(lambda: psutil.Process(program.pid).status() == psutil.STATUS_STOPPED)

    dump = callers.submit(daemon.client.dump, process.id)
    until(lambda: daemon.client.status().receiving)
    cancel = f"{daemon.api}/v1/ui/dump/cancel"
    named = {"target": process.id}
    httpx.post(cancel, params=named, headers=daemon.headers, trust_env=False).raise_for_status()
    with pytest.raises(DdmsError, match=r"cancelled before|no answer within"):  # if we stalled
        dump.result()

    program.process.send_signal(signal.SIGCONT)
    daemon.client.heap(process.id)
    assert daemon.client.dumps() == []
