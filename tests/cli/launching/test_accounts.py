"""Real programs' dumps carry the account of their memory."""

import sys

import pytest

from tests.support import needs
from tests.support.jvm import java_program
from tests.support.process_facts import MIB, facts_of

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
