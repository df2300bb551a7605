"""The parts of real programs' memory: the one that leaks rises, and the others stay."""

import sys

import httpx
import pytest
import trio

from ddms_server import NotSupported
from ddms_server.agent import agent
from ddms_server.local.accounting.survey import Survey
from ddms_server.local.hotspot import HotSpot
from ddms_server.local.process import LocalProcess
from ddms_server.runtimes import python_parts
from ddms_server.runtimes.local import jvm_parts
from protocol import chunks
from tests.support import needs
from tests.support.child import NODE_CONSOLE, PYTHON_CONSOLE
from tests.support.daemon import until
from tests.support.jvm import java_program, java_release

MIB = 1 << 20


def in_use(figures):
    """Return the mebibytes in use in each part, once the parts are seen to add up."""
    assert sum(part.bytes for part in figures.parts) == figures.process_bytes
    return {part.name: (part.bytes - (part.unused_bytes or 0)) / MIB for part in figures.parts}


def risen(before, after):
    """Return the parts whose use has risen by more than a program's own stirring, in mebibytes."""
    earlier = in_use(before)
    gains = {name: used - earlier.get(name, 0) for name, used in in_use(after).items()}
    return {name: gain for name, gain in gains.items() if gain > 3}


def test_any_program_is_shown_from_proc_and_nothing_else_is_done_to_it(child, daemon, ddms):
    sleeper = child(needs.program("sleep"), 60)
    figures = ddms.json("heap", sleeper.target)
    assert {"threads", "code"} <= {part["name"] for part in figures["parts"]}
    assert sum(part["bytes"] for part in figures["parts"]) == figures["process_bytes"] < 2 * MIB
    assert "\n  threads " in ddms("heap", sleeper.target).stdout
    for request in (daemon.client.gc, daemon.client.dump, daemon.client.attach):
        with pytest.raises(NotSupported, match="not a JVM, Node or Python"):
            request(sleeper.target)
    assert sleeper.process.poll() is None


def test_a_pythons_small_objects_and_mallocs_blocks_are_told_apart(daemon, launch):
    app = launch()
    process = daemon.client.wait_for(app.pid)
    first = daemon.client.heap(process)
    app.do("SMALL = [b'x' * (200 + n % 2) for n in range(80_000)]")
    second = daemon.client.heap(process)
    assert risen(first, second) == {"heap": pytest.approx(18, abs=2)}
    app.do("LARGE = [b'x' * (4000 + n % 2) for n in range(5000)]")
    third = daemon.client.heap(process)
    assert risen(second, third) == {"malloc": pytest.approx(19, abs=2)}
    app.do("SMALL, LARGE = SMALL[::100], LARGE[::100]")
    last = daemon.client.heap(process)
    assert risen(first, last) == {}
    assert last.process_bytes > first.process_bytes + 30 * MIB


def test_a_python_out_of_sight_tells_its_own_parts():

    class Agent:
        """Stands for the connection to an agent that runs in this very process."""

        async def ask(self, request):
            answer = agent._on_allocators(bytes([request.with_malloc]))
            self.chunk = chunks.FROM_VM.decode(request.tag, answer[chunks.CHUNK_HEADER_SIZE :])
            return self

    def account():
        return trio.run(python_parts.survey_from_inside, Agent()).account()

    before = account()
    _kept = [b"x" * (4000 + number % 2) for number in range(5000)]
    assert risen(before, account()) == {"malloc": pytest.approx(19, abs=3)}


def test_a_nodes_buffers_are_told_from_its_heap(child, daemon, tmp_path):
    (script := tmp_path / "shop.js").write_text(NODE_CONSOLE)
    app = child(needs.program("node"), "--inspect-port=0", script).wait_until_running()
    before = daemon.client.heap(app.target)
    app.ask("KEPT.push(Array.from({ length: 300 }, () => Buffer.alloc(1 << 16, 1)))")
    app.ask("KEPT.push(Buffer.alloc(40 << 20, 1))")
    after = daemon.client.heap(app.target)
    assert risen(before, after) == {"direct": pytest.approx(59, abs=2)}
    assert in_use(after)["heap"] == pytest.approx(after.allocated_bytes / MIB, abs=2)


def test_a_jvm_has_the_same_heap_by_pid_and_over_jdwp(java, daemon):
    jvm = java("-Xmx256m", mebibytes=30).wait_until_running()
    by_pid = in_use(daemon.client.heap(f"pid:{jvm.pid}"))
    assert {"heap", "classes", "threads", "code", "malloc"} <= by_pid.keys()
    assert 30 <= by_pid["heap"] < 60
    assert in_use(daemon.client.heap(jvm.target))["heap"] == pytest.approx(by_pid["heap"], abs=8)

    async def mallocs():
        with LocalProcess(jvm.pid) as process:
            survey = await Survey.of(process)
            survey.malloc = None  # as if its memory were closed to us
            await jvm_parts.refine(survey, HotSpot(process))
            return (await Survey.of(process)).malloc, survey.malloc

    if java_release() >= 17:
        read, told = trio.run(mallocs)
        assert sum(told) == pytest.approx(sum(read), abs=2 * MIB)


def test_samples_reach_the_metrics_and_the_history(child, serve):
    daemon = serve("--sample-every", "50ms")
    app = child(sys.executable, "-c", PYTHON_CONSOLE).wait_until_running()
    process = daemon.client.attach(app.target)

    def get(path):
        return httpx.get(f"{daemon.api}{path}", headers=daemon.headers, trust_env=False)

    until(lambda: 'part="malloc"' in get("/metrics").text)
    assert f'ddms_process_bytes{{id="{process.id}"' in get("/metrics").text
    history = get(f"/v1/ui/processes/{process.id}").json()
    assert {"heap", "malloc"} <= set(history["memory"]["names"])


def test_a_full_cgroup_fires_a_rule_though_the_heap_is_nearly_empty(cgroup, child, serve, classes):
    daemon = serve("--dump-above", "30%", "--sample-every", "50ms")
    command = java_program(), "-Xmx1g", "-cp", classes, "Workload", "idle", 60
    jvm = child(*cgroup(250 * MIB), *command).wait_until_running()
    daemon.client.attach(jvm.target)
    [dump] = until(daemon.client.dumps)
    assert dump.reason.startswith("its cgroup holds")
    assert dump.reason.endswith("above 30% of 250.0 MiB")
