"""A real JVM, which DDM can crash."""

import subprocess
from pathlib import Path

import pytest

from ddms_server import NotSupported
from tests.support import needs
from tests.support.daemon import until


@pytest.mark.parametrize("suspend", ["y", "n"])
def test_a_jvm_that_dials_in_runs_unharmed(daemon, suspend):
    agent = f"-agentlib:jdwp=transport=dt_socket,suspend={suspend},address={daemon.listen}"
    command = [needs.program("java"), agent, Path(__file__).parents[1] / "support" / "Idle.java"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as jvm:
        assert jvm.stdout.readline() == b"running\n"
        [process] = until(lambda: [p for p in daemon.client.processes() if p.runtime == "jvm"])
        with pytest.raises(NotSupported):
            daemon.client.dump(process)
        daemon.kill()
        assert jvm.communicate(b"alive")[0] == b"alive"
    assert jvm.returncode == 0
