import pytest


@pytest.fixture
def app(daemon, launch):
    program = launch()
    daemon.client.wait_for("app")
    return program


@pytest.fixture(params=[False, True], ids=["forked", "in-process"])
def in_process(request):
    return request.param
