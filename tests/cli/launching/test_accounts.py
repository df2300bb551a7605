"""Real programs' dumps carry the account of their memory."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ddms_server import heap
from ddms_server.agent.launching import exit_facts
from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.store.contents import checksum_of
from protocol import trailer
from tests.support import needs, wire
from tests.support.child import NODE_CONSOLE
from tests.support.jvm import java_program
from tests.support.process_facts import MIB, facts_of

LEAKS_IN_C = """
import ctypes, sys
malloc = ctypes.CDLL(None).malloc
malloc.restype = ctypes.c_void_p
print("running", flush=True)
for _ in sys.stdin:
    for _ in range(1024):
        ctypes.memset(malloc(1024), 1, 1024)
    print("done", flush=True)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="accounts come from /proc")


@pytest.fixture(params=["python", "node", "jvm"])
def short_program(request):
    if request.param == "jvm":
        return [java_program(), "-cp", request.getfixturevalue("classes"), "Workload", "idle", "1"]
    return (
        [sys.executable, "-c", "1"]
        if request.param == "python"
        else [needs.program("node"), "-e", "1"]
    )


def test_a_dump_at_exit_has_its_account(ddms, daemon, short_program):
    ddms("run", "--dump-at-exit", *short_program, input="")
    [dump] = daemon.client.dumps()
    facts = facts_of(dump.path)
    assert (dump.state, dump.received_bytes) == ("complete", dump.path.stat().st_size)
    assert facts.pid == dump.pid
    parts = {part.name: part.bytes for part in facts.account.parts}
    assert MIB < parts["heap"] < sum(parts.values()) == facts.account.process_bytes


def test_a_python_at_exit_is_later_than_a_dump_of_the_same_second():
    before = datetime.now(UTC)
    ending = memoryview(b"JAVA PROFILE 1.0.2\0" + wire.u4(8) + bytes(8) + exit_facts.record())
    assert before <= ProcessFacts.from_text(trailer.text_in(ending)).taken <= datetime.now(UTC)


def test_a_python_at_exit_tells_which_files_are_newer_than_itself(tmp_path):
    ending = memoryview(b"JAVA PROFILE 1.0.2\0" + wire.u4(8) + bytes(8) + exit_facts.record())
    files = CodeFiles(facts=ProcessFacts.from_text(trailer.text_in(ending)))
    assert files.postdates_process(tmp_path)
    assert files.predates_process(Path(os.__file__))


def test_a_leak_in_c_is_found_from_dumps_by_pid(child, daemon):
    program = child(sys.executable, "-c", LEAKS_IN_C).wait_until_running()
    dumps = []
    for _ in range(3):
        program.ask()
        dumps.append(daemon.client.dump(program.target))
    assert all(dump.checksum == checksum_of(dump.path) for dump in dumps)
    [part] = heap.diff(*(dump.path for dump in dumps)).outside_heap
    assert (part.name, part.course) == ("malloc", "growing")
    assert part.unexplained_bytes == pytest.approx(2 * MIB, rel=0.2)


def test_nodes_own_snapshots_are_no_growth(child, daemon):
    program = child(needs.program("node"), "--inspect-port=0", "-e", NODE_CONSOLE)
    program.wait_until_running()
    dumps = [daemon.client.dump(program.target) for _ in range(3)]
    result = heap.diff(*(dump.path for dump in dumps))
    assert result.process_bytes_delta > 0
    assert "growing" not in [part.course for part in result.outside_heap]
