"""Node by its pid, and whatever has a DevTools endpoint."""

import json
import socket
from pathlib import Path

import pytest

from ddms_server import DdmsError, InvalidRequest, NotFound, heap
from ddms_server.runtimes import javascript
from tests.support import needs
from tests.support.child import NODE_CONSOLE, in_container, listening_ports
from tests.support.daemon import until


@pytest.fixture
def node(child, tmp_path):
    def start(*options, before=()):
        (script := tmp_path / "app" / "shop.js").parent.mkdir(exist_ok=True)
        script.write_text(NODE_CONSOLE)
        command = needs.program("node"), *(options or ["--inspect-port=0"]), script
        return child(*before, *command).wait_until_running()

    return start


def planted(path):
    json.loads(Path(path).read_bytes())
    with heap.Heap(path) as opened:
        return len(opened.objects("Planted"))


def test_with_no_daemon_and_the_inspector_closed_again(node, ddms):
    app = node()
    figures = ddms.json("heap", app.pid)
    assert figures["max_bytes"] == int(app.ask("require('v8').getHeapStatistics().heap_size_limit"))
    ddms("gc", app.target)
    dump = ddms.json("dump", app.target)
    assert (dump["process"], dump["runtime"], dump["format"]) == ("shop.js", "node", "heapsnapshot")
    assert planted(dump["path"]) == 1000
    assert listening_ports(app.pid) == []
    assert app.ask("Symbol.for('ddms.lease') in globalThis") == "false"
    app.finish()


def test_ids_that_began_afresh_tell_neither_order_nor_what_is_new(node, daemon):
    app = node()
    app.ask("(globalThis.many = Array.from({length: 50000}, (_, i) => ({i}))).length")
    full = daemon.client.dump(app.target)
    app.ask("many.length = 0")
    result = heap.diff(full.path, daemon.client.dump(app.target).path)
    assert result.bytes_delta < -1e6 and (result.true_order, result.warnings) == (None, [])
    assert {row.new_instances for row in result.classes} == {None}


def test_an_inspector_that_was_open_stays_open(node, daemon):
    app = node("--inspect=127.0.0.1:0")
    [port] = listening_ports(app.pid)
    for target in (app.target, f"inspect:127.0.0.1:{port}"):
        dump = daemon.client.dump(target)
        assert (dump.process, dump.pid, planted(dump.path)) == ("shop.js", app.pid, 1000)
        until(lambda: not daemon.client.processes())
        assert listening_ports(app.pid) == [port]
    app.finish()


def test_detach_closes_it_and_an_attached_node_can_exit(node, daemon):
    app = node()
    daemon.client.attach(app.target)
    assert len(listening_ports(app.pid)) == 1
    daemon.client.detach("shop.js")
    assert listening_ports(app.pid) == []
    daemon.client.attach(app.target)
    app.finish()
    until(lambda: not daemon.client.processes())


def test_it_closes_by_itself_if_we_are_killed(node, daemon):
    app = node()
    daemon.client.attach(app.target)
    daemon.kill()
    app.ask("globalThis[Symbol.for('ddms.lease')].turns = 1")  # in place of twenty seconds
    until(lambda: listening_ports(app.pid) == [])
    app.finish()


def test_another_programs_port_is_never_dialled(node, daemon, cleanup):
    other = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    app = node(f"--inspect-port={other.getsockname()[1]}")
    with pytest.raises(DdmsError, match="may be another program's"):
        daemon.client.heap(app.target)
    other.setblocking(False)
    with pytest.raises(BlockingIOError):
        other.accept()
    app.finish()


def test_a_snapshot_that_could_get_it_killed_is_refused(node, daemon):
    app = node("--inspect=127.0.0.1:0")
    target = f"inspect:127.0.0.1:{listening_ports(app.pid)[0]}"
    app.ask(f"process.availableMemory = () => {javascript.COST_OF_SMALL << 20}")
    with pytest.raises(DdmsError, match="could be killed.*--risk-oom-kill"):
        daemon.client.dump(target)
    assert daemon.client.dump(target, risk_oom_kill=True).state == "complete"


def test_in_a_container(node, daemon, tmp_path):
    (tmp_path / "app").mkdir()
    installed = Path(needs.program("node")).resolve().parents[1]
    app = node(before=in_container(tmp_path / "app", installed))
    assert planted(daemon.client.dump(app.innermost_pid()).path) == 1000
    app.finish()


def test_a_rule_dumps_it(node, configured):
    app = node()
    daemon = configured(f'[[rule]]\nprocess = "{app.target}"\nabove = "20MB"\n')
    daemon.client.wait_for("shop.js")
    app.ask("KEPT.push(new Array(4e6).fill(0.5))")
    assert daemon.ended_dumps()[0].state == "complete"


def test_chromium(child, daemon, tmp_path):
    page = tmp_path / "page.html"
    page.write_text(f"<title>Basket</title><script>{NODE_CONSOLE.split('require')[0]}</script>")
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    quiet.append("--host-resolver-rules=MAP * ~NOTFOUND")
    profile = tmp_path / "profile"
    options = [
        "--headless",
        "--no-sandbox",
        "--remote-debugging-port=0",
        f"--user-data-dir={profile}",
    ]
    child(needs.program("chromium"), *options, *quiet, page.as_uri(), stderr=None)
    announcement = profile / "DevToolsActivePort"
    port = until(lambda: announcement.exists() and announcement.read_text().split())[0]
    daemon.client.attach(f"inspect:127.0.0.1:{port}/Basket", keep_trying=True)
    assert planted(daemon.client.dump(daemon.client.wait_for("Basket")).path) == 1000
    with pytest.raises(NotFound, match=r"matches no page; open now: .*\(Basket\)"):
        daemon.client.heap(f"inspect:127.0.0.1:{port}/Checkout")


def test_a_port_that_speaks_something_else(daemon):
    with pytest.raises(DdmsError, match="does not speak the DevTools protocol"):
        daemon.client.heap(f"inspect:{daemon.api}")
    with pytest.raises(InvalidRequest, match="such as"):
        daemon.client.heap("inspect:")
