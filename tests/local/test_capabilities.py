"""Programs that Linux closes to their own user. Here root's are, to a root with no capabilities."""

import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from ddms_server import DdmsError, NotSupported
from tests.support import needs
from tests.support.child import NODE_CONSOLE, PYTHON_CONSOLE, leftovers
from tests.support.daemon import DDMS, until

NOT_DUMPABLE = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\n"


@pytest.fixture
def powerless():
    """The words that start a command as our user, with no capabilities."""
    if os.geteuid():
        needs.missing("giving a program a capability needs root")
    return needs.program("setpriv"), "--bounding-set=-all", "--inh-caps=-all"


@pytest.fixture
def daemon(serve, powerless):
    return serve(program=(*powerless, DDMS))


@pytest.mark.parametrize("flag", ["-XX:+UsePerfData", "-XX:-UsePerfData", "-Xrs"])
def test_a_jvm_is_dumped(daemon, plain_java, flag):
    jvm = plain_java(flag)
    dump = daemon.client.dump(jvm.target)
    assert (dump.state, dump.process) == ("complete", "Workload")
    until(lambda: leftovers(jvm.pid) == [])
    assert jvm.ask() == "fine 0" and jvm.finish() == ("", "")


def test_a_jvm_is_listed(powerless, plain_java, child):
    jvm = plain_java()
    assert jvm.target in child(*powerless, DDMS, "ps", "--local").finish()[0].split()


def test_hidden_options_are_heeded(daemon, plain_java):
    jvm = plain_java(before=("env", "JAVA_TOOL_OPTIONS=-XX:+DisableAttachMechanism"))
    with pytest.raises(NotSupported, match="DisableAttachMechanism"):
        daemon.client.dump(jvm.target)
    assert jvm.finish()[0] == ""


def test_the_counters_of_an_earlier_jvm_are_not_believed(daemon, plain_java, cleanup):
    earlier = plain_java("-XX:+DisableAttachMechanism")
    time.sleep(1)  # Linux rounds the time of a start down, by up to this
    jvm = plain_java("-XX:-UsePerfData")
    counters = next(Path("/tmp").glob(f"hsperfdata_*/{earlier.pid}"))
    stale = shutil.copy(counters, counters.with_name(str(jvm.pid)))
    cleanup.callback(stale.unlink, missing_ok=True)
    assert daemon.client.dump(jvm.target).state == "complete"


def test_a_jvm_with_its_own_tmp(daemon, plain_java, tmp_path):
    (own := tmp_path / "own").mkdir()
    # The classes lie in the /tmp that is about to be hidden.
    hide = f'cp -r "$3"/* {own} && mount --bind {own} /tmp && exec "$1" -cp /tmp "$4" "$5" "$6"'
    jvm = plain_java(before=(needs.program("unshare"), "--mount", "sh", "-c", hide, "sh"))
    with pytest.raises(NotSupported, match="a /tmp of its own, and it has a capability.*as root"):
        daemon.client.dump(jvm.target)
    assert jvm.finish() == ("", "")


@pytest.mark.parametrize("kind", ["python", "node", "not dumpable"])
def test_others_get_the_true_reason(daemon, powerless, child, kind):
    if kind == "node":
        program = child(needs.program("node"), "-e", NODE_CONSOLE)
    elif kind == "python":
        program = child(sys.executable, "-c", PYTHON_CONSOLE)
    else:
        program = child(*powerless, sys.executable, "-c", NOT_DUMPABLE + PYTHON_CONSOLE)
    cause = "is not dumpable" if kind == "not dumpable" else "has a capability"
    with pytest.raises(DdmsError, match=f"{cause}.*even to its own user; run ddms as root"):
        daemon.client.dump(program.wait_until_running().target)
    assert program.ask("1 + 1") == "2"
