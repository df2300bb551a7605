"""Watching a real Python through the daemon."""

import httpx
import pytest

from ddms_server.client.for_commands import CommandClient
from ddms_server.model.errors import DdmsError, NotSupported
from ddms_server.model.probes import PythonProbe
from tests.support.daemon import until

IS_WATCHED = "bool(sys._ddms_watches or sys.gettrace() or sys.modules['threading'].gettrace())"


@pytest.fixture
def app(daemon, launch):
    program = launch()
    program.do("import threading; KEPT = []")
    daemon.client.wait_for("app")
    return program


def watch(daemon, app, work):
    kept, main = app.ask("id(KEPT), id(sys.modules['__main__'])")
    probe = PythonProbe(lines=[], container_ids=[kept], way_ids=[main])
    with CommandClient(daemon.data_dir) as client:
        return client.watch_holders("app", [probe], seconds=100, work=work)


def test_a_watch_ends_with_its_work_its_client_or_its_daemon(daemon, app):
    [seen] = watch(daemon, app, lambda: app.do("KEPT.append(1)\nKEPT.append(2)\nKEPT.pop()"))
    lines = [(each.kind, each.line, each.count) for each in seen.lines]
    assert lines == [("adds", 1, 1), ("adds", 2, 1), ("removes", 3, 1)]
    assert not app.ask(IS_WATCHED)

    def give_up():
        assert app.ask(IS_WATCHED)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        watch(daemon, app, give_up)
    until(lambda: not app.ask(IS_WATCHED))

    with pytest.raises(DdmsError):
        watch(daemon, app, daemon.process.kill)
    until(lambda: not app.ask(IS_WATCHED))
    app.finish()


def test_refusals(daemon):
    vm = daemon.vm()
    with CommandClient(daemon.data_dir) as client, pytest.raises(NotSupported, match="be watched"):
        client.watch_holders(
            str(vm.pid),
            [PythonProbe(lines=[], container_ids=[], way_ids=[])],
            seconds=1,
            work=pytest.fail,
        )
    with httpx.Client(base_url=daemon.api, headers=daemon.headers, trust_env=False) as http:
        for body in (b"{", b"[]", b"[{}]", b'[{"lines": [{"file": 1}]}]'):
            answer = http.post(f"/v1/probes?target={vm.pid}", content=body)
            assert (answer.status_code, answer.json()["error"][-6:]) == (400, "probes")
