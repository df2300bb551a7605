"""Help and completion, in the real shell."""

import subprocess
from pathlib import Path

import pytest

from ddms_server.cli import main
from tests.support import needs, wire
from tests.support.daemon import DDMS, environment

COMPLETE = """
eval "$(ddms completion bash)"
COMP_WORDS=(ddms "$@"); COMP_CWORD=$#
_ddms_completion ddms
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize("name", main.commands)
def test_each_command_has_an_example(name):
    assert f"ddms {name}" in main.commands[name].help.partition("\b")[2]


def test_bash_completes_commands_processes_and_dumps(daemon, data_dir):
    def offered(*words):
        env = environment(data_dir)
        env["PATH"] = f"{Path(DDMS).parent}:{env['PATH']}"
        command = [needs.program("bash"), "-c", COMPLETE, "bash", *words]
        return subprocess.check_output(command, env=env, text=True).split()

    daemon.vm(), daemon.vm(name="$(reboot)", pid=2)
    dump = daemon.client.import_dump([wire.hprof()], "app")
    assert offered("ana") == ["analyze"]
    assert offered("dump", "") == ["com.example.app", daemon.client.wait_for(2).id]
    assert offered("rm", "") == offered("analyze", dump.id[:1]) == [dump.id]
