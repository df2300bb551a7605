from contextlib import closing

import pytest

from tests.support.program import Program


@pytest.fixture
def launch(data_dir, cleanup, tmp_path):
    def start(script="console.py", *options, **how):
        program = Program(data_dir, script, *options, cwd=tmp_path, **how)
        cleanup.enter_context(closing(program)).ask("None")
        return program

    return start


@pytest.fixture
def app(daemon, launch):
    program = launch()
    daemon.client.wait_for("app")
    return program


@pytest.fixture(params=[False, True], ids=["forked", "in-process"])
def in_process(request):
    return request.param
