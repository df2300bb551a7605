"""The tools, through the SDK's own client."""

import json
import os
import signal
import sys
from contextlib import closing

import psutil
import pytest
import trio

from ddms_server.store.store import Store
from tests.real_leaks.cases import cases_in
from tests.support import needs
from tests.support.child import PYTHON_CONSOLE, needs_linux
from tests.support.daemon import DDMS, environment, until

OLDER = "2025-06-18"  # the version of the protocol that most editors speak

# It catches up after a stall, so that its growth is even on a busy machine too.
TICKING = """
import os, sys, time
SEEN = {sys.argv[1].upper(): []}
start = time.monotonic()
print("running", flush=True)
while True:
    while len(SEEN[sys.argv[1].upper()]) < 100 * (time.monotonic() - start):
        SEEN[sys.argv[1].upper()].append(os.urandom(5000))
    time.sleep(0.01)
"""


@pytest.mark.parametrize("name", ["log-watcher", "p-timeout", "pyserial"])
async def test_from_a_pid_to_the_line_of_a_real_leak(assistant, name):
    if not os.environ.get("DDMS_REAL_LEAKS"):
        needs.missing("DDMS_REAL_LEAKS does not name a folder to install the libraries in")
    case, dumps = cases_in()[name], []
    async with assistant() as helper:
        with case.running("leaky") as driver:
            for _ in range(3):
                driver.do_batch()
                dumps.append(await helper.dump(f"pid:{driver.pid}"))
        reply = await helper.call("diff", dumps=dumps, top=1)
    assert reply.splitlines()[1].startswith("Growing")
    assert any(f"{line} " in reply for line in case.facts["lines"]), reply


async def test_leaks_names_the_line_that_it_saw_and_no_key(assistant, child, tmp_path):
    needs.time_to_spare()
    needs_linux()
    (tmp_path / "shop.py").write_text(TICKING)
    program = child(sys.executable, tmp_path / "shop.py", "zanzibar").wait_until_running()
    async with assistant() as helper:
        reply = await helper.call("leaks", target=program.target, every=1, rounds=8)
    assert "It leaks" in reply and "SEEN" in reply and "shop.py:8 " in reply
    progress = helper.heard[:-1]
    assert progress and not any("Next:" in message for message in progress)
    assert "ZANZIBAR" not in "".join(helper.heard) and "urandom" not in reply


async def test_the_list_says_which_tools_pause_and_errors_say_the_way_out(assistant):
    async with assistant() as helper:
        tools = {tool.name: tool for tool in (await helper.client.list_tools()).tools}
        pausing = {name for name, tool in tools.items() if not tool.annotations.read_only_hint}
        assert pausing == {name for name in tools if "PAUSES" in tools[name].description}
        assert pausing == {"dump", "leaks"} and len(tools) == 9
        assert list(tools["why"].input_schema["properties"]) == ["dump", "what", "top"]

        assert "at least 2" in await helper.call("diff", dumps=["latest"], fails=True)
        assert "object\n  Field required" in await helper.call("show", dump="latest", fails=True)
        wrong = await helper.call("analyze", dump=f"pid:{os.getpid()}", fails=True)
        assert f'call dump {{"target": "pid:{os.getpid()}"}}' in wrong
        assert wrong.endswith("</program-data>")
        assert "`ps` gives them" in await helper.call("dump", target="4211", fails=True)


@pytest.mark.usefixtures("slow")
async def test_a_target_is_never_an_option_or_a_command(assistant, daemon, tmp_path):
    made = tmp_path / "made"
    async with assistant() as helper:
        for tool, target in (("dump", f"--output={made}"), ("leaks", f"x -- touch {made}")):
            assert "no process " in await helper.call(tool, target=target, fails=True)
    assert not made.exists()


async def test_a_cancelled_dump_harms_nothing(assistant, child, data_dir):
    needs_linux()
    program = child(sys.executable, "-c", PYTHON_CONSOLE).wait_until_running()
    assert program.ask("len(KEPT.__iadd__([[n] for n in range(300_000)]))") == "301000"
    before = set(psutil.Process().children())
    async with assistant() as helper:
        [server] = set(psutil.Process().children()) - before
        async with trio.open_nursery() as calls:
            calls.start_soon(helper.dump, program.target)
            while not list(data_dir.glob("dumps/*")):
                await trio.sleep(0.01)
            calls.cancel_scope.cancel()
        await trio.to_thread.run_sync(until, lambda: not server.children(), 60)
        assert program.target in await helper.call("ps")
    assert program.ask("len(KEPT)") == "301000"
    with closing(Store(data_dir)) as store:
        assert "receiving" not in [dump.state for dump in store.dumps()]


def test_sigterm_ends_the_work_of_a_client_of_an_older_protocol(child, data_dir):
    needs_linux()
    program = child(sys.executable, "-c", PYTHON_CONSOLE).wait_until_running()
    server = child(DDMS, "mcp", env=environment(data_dir))

    def send(method, params, **keys):
        server.tell(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **keys}))

    editor = {"name": "editor", "version": "1"}
    send("initialize", {"protocolVersion": OLDER, "capabilities": {}, "clientInfo": editor}, id=1)
    assert json.loads(server.process.stdout.readline())["result"]["protocolVersion"] == OLDER
    send("notifications/initialized", {})
    endless = {"target": program.target, "every": 3600}
    send("tools/call", {"name": "leaks", "arguments": endless}, id=2)
    [command] = until(psutil.Process(server.pid).children, timeout=60)
    server.process.terminate()
    assert server.process.wait(timeout=60) == 128 + signal.SIGTERM
    assert not command.is_running()
    assert program.ask("len(KEPT)") == "1000"


def test_without_the_extra_the_message_names_it(child):
    hidden = "import sys; sys.modules['mcp'] = None; import ddms_server.__main__"
    _, said = child(sys.executable, "-c", hidden, "mcp").finish(status=1)
    assert "needs the `mcp` extra" in said and "'.[mcp]'" in said
