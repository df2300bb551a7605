"""The tools, through the SDK's own client."""

import os
import sys
from contextlib import closing

import psutil
import pytest
import trio

from ddms_server.store.store import Store
from tests.real_leaks.cases import cases_in
from tests.support import needs
from tests.support.child import PYTHON_CONSOLE, needs_linux
from tests.support.daemon import until

TICKING = """
import os, sys, time
SEEN = {sys.argv[1].upper(): []}
print("running", flush=True)
while True:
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
    assert "It leaks" in reply and "SEEN" in reply and "shop.py:6 " in reply
    assert "1 s, and then a dump" in helper.heard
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


@pytest.mark.parametrize("tool", ["dump", "leaks"])
async def test_a_target_is_never_an_option_or_a_command(assistant, daemon, tmp_path, tool):
    target = f"--output={tmp_path}/made" if tool == "dump" else f"x -- touch {tmp_path}/made"
    async with assistant() as helper:
        assert "no process " in await helper.call(tool, target=target, fails=True)
    assert not (tmp_path / "made").exists()


async def test_a_cancelled_dump_harms_nothing(assistant, child, data_dir):
    needs_linux()
    program = child(sys.executable, "-c", PYTHON_CONSOLE).wait_until_running()
    assert program.ask("len(KEPT.__iadd__([[n] for n in range(1_500_000)]))") == "1501000"
    before = set(psutil.Process().children())
    async with assistant() as helper:
        [server] = set(psutil.Process().children()) - before
        async with trio.open_nursery() as calls:
            calls.start_soon(helper.dump, program.target)
            while not list(data_dir.glob("dumps/*")):
                await trio.sleep(0.01)
            calls.cancel_scope.cancel()
        await trio.to_thread.run_sync(until, lambda: not server.children())
        assert program.target in await helper.call("ps")
    assert program.ask("len(KEPT)") == "1501000"
    with closing(Store(data_dir)) as store:
        assert "receiving" not in [dump.state for dump in store.dumps()]


def test_without_the_extra_the_message_names_it(child):
    hidden = "import sys; sys.modules['mcp'] = None; import ddms_server.__main__"
    _, said = child(sys.executable, "-c", hidden, "mcp").finish(status=1)
    assert "needs the `mcp` extra" in said and "'.[mcp]'" in said
