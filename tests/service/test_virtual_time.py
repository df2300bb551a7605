"""Sampling, rules and redialling on trio's virtual clock, so that hours pass at once."""

from contextlib import asynccontextmanager
from itertools import pairwise
from types import SimpleNamespace

import pytest
import trio

from ddms_server import Disconnected, HeapFigures, NotSupported, TimedOut
from ddms_server.files.redacted import RedactedProcesses
from ddms_server.link import sockets
from ddms_server.link.neighbours import Neighbours
from ddms_server.model.targets import parse_target
from ddms_server.model.text import Threshold
from ddms_server.model.values import now
from ddms_server.runtimes.runtime import Runtime
from ddms_server.service.connectors.connector import AttachOptions
from ddms_server.service.connectors.jdwp import JdwpConnector
from ddms_server.service.processes.registry import Registry
from ddms_server.service.processes.requests import Requests
from ddms_server.service.processes.sampling import Sampler
from ddms_server.service.rules.watching import Rules
from ddms_server.service.settings import Rule, Settings
from ddms_server.service.telemetry.journal import Journal
from ddms_server.timeline.recorder import Recorder
from ddms_server.timeline.region import EventRegion

HOUR = 3600


class SimulatedProgram(Runtime):
    """`allocated` gives its heap at each time. `asked` and `dumped` have the times of requests."""

    def __init__(self, registry, allocated):
        intake = SimpleNamespace(redacted_processes=RedactedProcesses())
        super().__init__(SimpleNamespace(observer=registry, intake=intake), "simulated")
        self.allocated, self.asked, self.dumped = allocated, [], []
        self.answers_after, self.error = 0, None

    async def heap(self):
        self.asked.append(trio.current_time())
        await trio.sleep(self.answers_after)
        if self.error:
            raise self.error
        sizes = {"size_bytes": None, "allocated_bytes": int(self.allocated(trio.current_time()))}
        return self.measured(HeapFigures(time=now(), max_bytes=1000, objects=None, **sizes))

    async def dump(self, request, task_status):
        self.dumped.append(trio.current_time())
        task_status.started(self)

    async def wait(self):
        """As the dump's transfer."""
        return SimpleNamespace(state="complete")

    async def collect(self):
        pass

    def close(self, reason):
        self.host.observer.remove(self, reason)


@pytest.fixture
async def service(nursery):
    """Wires a registry, a sampler and rules as the daemon does. `start` lists a new program."""
    with EventRegion.in_memory(0) as region:
        journal = Journal(Recorder(region, "ring"))
        registry = Registry(journal)
        sampler = Sampler(nursery, None, is_named=lambda _: False, is_awaited=lambda _: False)
        registry.on_listed.append(sampler.consider)

        @asynccontextmanager
        async def reach(target):
            yield registry.find(target)

        def add_rule(**rule):
            settings = Settings(data_dir=None, rules=(Rule(name="rule", **rule),))
            requests = Requests(reach, registry, journal, nursery)
            follow_ups = SimpleNamespace(is_behind=lambda *_: False, start=lambda *_: None)
            rules = Rules(settings, journal, requests, follow_ups, sampler.hurry, nursery)
            registry.on_listed.append(rules.consider)

        def start(allocated=lambda time: 1, pid=7):
            (program := SimulatedProgram(registry, allocated)).identify(name="app", pid=pid)
            return program

        yield SimpleNamespace(
            journal=journal, registry=registry, sampler=sampler, add_rule=add_rule, start=start
        )


@pytest.mark.parametrize("counts_garbage", [False, True])
async def test_a_history_learns_whether_its_runtime_counts_garbage(service, counts_garbage):
    program = service.start()
    program.counts_garbage = counts_garbage
    await program.heap()
    assert [each.counts_garbage for each in service.journal.histories] == [counts_garbage]


def gaps(times):
    return [round(later - earlier, 2) for earlier, later in pairwise(times)]


async def test_samples_keep_their_pace_for_an_hour_and_end_with_the_process(
    autojump_clock, service
):
    programs = [service.start(pid=pid) for pid in range(1, 4)]
    await trio.sleep(HOUR)
    programs[0].close("gone")
    await trio.sleep(10)
    assert programs[0].asked == list(range(1, HOUR, 2))
    assert programs[1].asked == programs[2].asked == list(range(1, HOUR + 10, 2))


async def test_a_slow_program_is_asked_once_at_a_time_and_delays_no_other(autojump_clock, service):
    slow, quick = service.start(pid=1), service.start(pid=2)
    slow.answers_after = 7
    await trio.sleep(60)
    assert (set(gaps(slow.asked)), set(gaps(quick.asked))) == ({7}, {2})


async def test_a_watcher_sets_the_pace_only_while_it_watches(autojump_clock, service):
    program = service.start()
    first = HeapFigures(time=now(), max_bytes=1, size_bytes=1, allocated_bytes=1, objects=None)
    with service.sampler.watch(service.registry.entry_of(program), 0.25, first):
        await trio.sleep(10.1)
    await trio.sleep(10)
    assert gaps(program.asked) == [0.25] * 40 + [2] * 4


@pytest.mark.parametrize(("error", "times"), [(TimedOut("busy"), 30), (NotSupported("never"), 1)])
async def test_a_failure_is_logged_once_and_tried_again_if_it_may_pass(
    autojump_clock, service, caplog, error, times
):
    caplog.set_level("INFO")
    (program := service.start()).error = error
    await trio.sleep(60)
    assert (len(program.asked), caplog.text.count("cannot sample")) == (times, 1)


async def test_a_rule_samples_faster_as_the_threshold_nears(autojump_clock, service):
    service.add_rule(above=Threshold.parse("80%"))
    program = service.start(lambda time: 100 + 9.5 * time)
    await trio.sleep(HOUR)
    [dumped] = program.dumped
    assert 0 < dumped - 700 / 9.5 <= 0.5 and max(gaps(program.asked)) >= 2


async def test_a_rule_keeps_its_cooldown_and_its_limit_through_a_crash_loop(
    autojump_clock, service
):
    service.add_rule(above=Threshold.parse("80%"), cooldown=600, max_dumps=3)
    dumped = []
    for pid in range(1, 31):
        program = service.start(lambda time: 900, pid)
        await trio.sleep(120)
        program.close("it crashed")
        dumped += program.dumped
    assert len(dumped) == 3 and all(600 <= gap < 605 for gap in gaps(dumped))


async def test_growth_fires_on_a_leak_and_not_on_garbage(autojump_clock, service):
    service.add_rule(growth=100, over=600, max_dumps=1)
    leaking = service.start(lambda time: time / 2 + time % 50 * 9, pid=1)
    healthy = service.start(lambda time: 100 + time % 50 * 9, pid=2)
    await trio.sleep(2 * HOUR)
    assert 600 <= leaking.dumped[0] < 800 and len(leaking.dumped) == 1 and not healthy.dumped


async def test_a_schedule(autojump_clock, service):
    service.add_rule(every=HOUR)
    program = service.start()
    await trio.sleep(3.5 * HOUR)
    assert program.dumped == [HOUR, 2 * HOUR, 3 * HOUR]


async def test_redialling_backs_off_until_it_is_detached(
    autojump_clock, service, nursery, monkeypatch
):
    async def refuse(address):
        dialled.append(trio.current_time())
        await trio.sleep(0)
        raise Disconnected("refused")

    dialled, target = [], parse_target("jdwp:127.0.0.1:1")
    monkeypatch.setattr(sockets, "dial", refuse)
    connector = JdwpConnector(SimpleNamespace(neighbours=Neighbours([])), service.registry, nursery)
    assert await connector.attach(target, AttachOptions(keep_trying=True)) is None
    await trio.sleep(HOUR)
    pauses = gaps(dialled)
    assert pauses == sorted(pauses) and pauses[0] <= 0.25 and set(pauses[8:]) == {10}
    assert connector.detach(target) and dialled[-1] > HOUR - 10
    dialled.clear()
    await trio.sleep(HOUR)
    assert dialled == []
