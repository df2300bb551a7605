"""Each process's life, as it is remembered through restarts and a timeline that wraps round."""

import json
import random
from types import SimpleNamespace

import pytest

from ddms_server.model import endings
from ddms_server.service.dumps.pacing import Pacer
from ddms_server.service.history.concerns import concerns_of, urgency_of
from ddms_server.service.history.detail import part_of_life
from ddms_server.service.history.histories import MOST_ENDED, Histories
from ddms_server.service.history.history_file import HistoryFile
from ddms_server.service.history.outline import MOST_SLICES, HeapSample, Outline
from ddms_server.timeline.layout import Event, Kind, Subject, microseconds
from ddms_server.timeline.recorder import Recorder
from ddms_server.timeline.region import EventRegion

MIB = 1 << 20
GONE = "the peer closed the connection"


class Night:
    """A timeline and histories, on a clock that a test moves."""

    def __init__(self):
        self.region, self.histories = EventRegion.in_memory(0), Histories()
        self.recorder, self.time, self._listings = Recorder(self.region, "ring"), 1e9, 0

    def note(self, kind, who, *texts):
        self.time += 1
        self.recorder.note(kind, who, int(self.time * 1e6), *texts)
        self.histories.add(Event(kind, who, int(self.time * 1e6), (0, 0, 0, 0), list(texts)))

    def connect(self, name="app", pid=4211, host="10.0.0.1", runtime="python"):
        self._listings += 1
        who = Subject(f"p{self._listings}", pid, name, runtime)
        self.note(Kind.CONNECTED, who, f"{host}:{5000 + self._listings}")
        return who

    def sample(self, who, *mibs, limit=-1):
        for mib in mibs:
            self.time += 2
            figures = (limit, limit, int(mib * MIB), -1)
            self.recorder.sample(who, int(self.time * 1e6), *figures)
            self.histories.add(Event(Kind.SAMPLE, who, int(self.time * 1e6), figures, []))
        return self.histories.get(who.id)

    def end(self, who, reason):
        self.note(Kind.DISCONNECTED, who, reason)

    def concerns(self, who):
        found = concerns_of(self.histories.get(who.id), int(self.time * 1000), 6000)
        return [concern.kind for concern in found]


@pytest.fixture
def night():
    return Night()


def test_an_outline_keeps_real_samples_and_both_extremes():
    draw, outline = random.Random(1), Outline()
    samples = [HeapSample(1000 + 50 * n, -1, draw.randrange(100, 200)) for n in range(50_000)]
    samples[777], samples[31_000] = HeapSample(39_850, -1, 999), HeapSample(1_551_000, -1, 1)
    for sample in samples:
        outline.add(sample)
    kept = outline.samples()
    assert MOST_SLICES // 2 < len(kept) <= 2 * MOST_SLICES and kept == sorted(kept)
    assert {samples[777], samples[31_000]} < set(kept) < set(samples)


def test_figures_are_those_of_samples(night):
    history = night.sample(night.connect(), 6, *[7] * 900, 182, *[7] * 900, 6.5)
    assert [each.allocated / MIB for each in (history.first, history.peak, history.last)] == [
        6,
        182,
        6.5,
    ]


@pytest.mark.parametrize(
    ("reason", "away", "before", "after", "is_the_same"),
    [
        (endings.DAEMON_STOPPED, 3600, {}, {}, True),
        (endings.DAEMON_STOPPED, 5, {"name": "app:worker-2"}, {"name": "app:worker"}, True),
        (endings.DETACHED, 3600, {"pid": 1}, {"pid": 1}, True),
        (GONE, 5, {}, {}, True),
        (GONE, 600, {}, {}, False),
        (GONE, 5, {"pid": 1}, {"pid": 1}, False),
        ("it was killed by SIGKILL", 5, {}, {}, False),
        (endings.DAEMON_STOPPED, 5, {}, {"pid": 4212}, False),
        (endings.DAEMON_STOPPED, 5, {}, {"host": "10.0.0.2"}, False),
        (endings.DAEMON_STOPPED, 5, {"pid": None}, {"pid": None}, False),
    ],
)
def test_which_process_has_come_back(night, reason, away, before, after, is_the_same):
    night.sample(first := night.connect(**before), 6)
    night.end(first, reason)
    night.time += away
    history = night.sample(night.connect(**after), 9)
    assert len(list(night.histories)) == (1 if is_the_same else 2)
    assert history.first.allocated == (6 if is_the_same else 9) * MIB and not history.ending


def test_one_that_says_its_name_late_is_still_known(night):
    night.sample(first := night.connect(), 6)
    night.end(first, endings.DAEMON_STOPPED)
    late = night.connect("unnamed", None, runtime="other")
    night.histories.rename(late._replace(name="app", pid=4211, runtime="python"), "CPython")
    assert [history.ids for history in night.histories] == [[first.id, late.id]]


def test_short_runs_do_not_push_out_a_crash(night):
    night.end(crashed := night.connect(), "it was killed by SIGKILL")
    for pid in range(1, MOST_ENDED + 50):
        night.end(night.connect("test", pid), endings.SHUT_DOWN)
    assert night.histories.get(crashed.id) and len(list(night.histories)) == MOST_ENDED


SAW = [10, 20, 30, 40, 50, 60, 70, 80, 90, 100]


@pytest.mark.parametrize(
    ("runtime", "mibs", "expected"),
    [
        ("python", range(6, 79), ["growing"]),
        ("python", [50] * 5000 + list(range(50, 600)), ["growing"]),
        ("jvm", [mib + n for n in range(0, 200, 10) for mib in SAW], ["growing"]),
        ("python", [6, 50, 90] + [100 + n / 100 for n in range(60)], []),
        ("python", [6] * 30 + [182] + [6.5] * 30, []),
        ("python", [mib for _ in range(4) for mib in range(10, 40)], []),
        ("jvm", SAW * 20, []),
        ("jvm", [10 + n / 4 for n in range(60)], []),
        ("jvm", [*range(3, 35, 2), *range(3, 150, 2)], []),  # G1 has enlarged its young space
        ("jvm", [2 + n * 20.1 % 140 for n in range(300)], []),  # collections drift past samples
        ("jvm", range(10, 790, 10), ["growing"]),  # more than any collector leaves alone
        ("python", [10 + n / 4 for n in range(60)], ["growing"]),
        ("jvm", [900] * 20, ["near limit"]),
        ("jvm", [300] * 20 + [950], []),
    ],
)
def test_what_needs_attention(night, runtime, mibs, expected):
    history = night.sample(who := night.connect(runtime=runtime), *mibs, limit=1000 * MIB)
    history.counts_garbage = runtime == "jvm"
    assert night.concerns(who) == expected


def test_a_node_whose_young_space_is_enlarged_is_never_growing(night):
    """The samples are of a real Express server that does not leak, in tenths of a MiB."""
    who = night.connect(runtime="node")
    settling = [97, 108, 104, 100, 99, 87, 93, 95, 100, 101, 85, 97, 91, 80, 93, 102, 98, 96]
    rising = [109, 108, 124, 122, 119, 113, 115, 142, 141, 142, 138]
    for tenths in settling + rising:
        night.sample(who, tenths / 10, limit=100 * MIB)
        assert night.concerns(who) == []


def test_a_rise_is_growth_once_a_collection_has_left_it(night):
    who = night.connect(runtime="jvm")
    night.sample(who, *range(3, 60), limit=256 * MIB)
    assert night.concerns(who) == []
    night.note(Kind.COLLECTION, who, "reported by the runtime")
    night.sample(who, 60, limit=256 * MIB)
    assert night.concerns(who) == ["growing"]


def test_a_rules_failure_needs_it_until_the_rule_fires_again(night, tmp_path):
    night.sample(who := night.connect(), 6)
    night.note(Kind.RULE, who, "big", "it is above 5 MB")
    night.note(Kind.RULE_FAILED, who, "big", "the disk is full")
    assert night.concerns(who) == ["rule failed"]
    HistoryFile(tmp_path / "h", night.region).save()
    [kept] = HistoryFile(tmp_path / "h", night.region).histories
    assert kept.last_failure.reason == "the disk is full"
    night.note(Kind.RULE, who, "big", "it is above 5 MB")
    assert night.concerns(who) == []


def test_silence_and_deaths_need_it_for_a_while(night):
    night.sample(who := night.connect(), 6)
    night.time += 7
    assert night.concerns(who) == ["silent"]
    night.end(who, GONE)
    night.time += 60 * 3600
    assert night.concerns(who) == ["vanished"]
    night.time += 24 * 3600
    assert night.concerns(who) == []


def test_which_endings_need_it_and_in_what_order(night):
    def ended(name, reason, *mibs):
        history = night.sample(who := night.connect(name), *mibs)
        night.end(who, reason)
        return history

    in_order = [
        ended("leaker", GONE, *range(6, 79)),
        night.sample(night.connect("live"), *range(6, 79)),
        ended("thrower", "it exited with status 1", 6),
        ended("killed", GONE, 6),
        ended("gave up", endings.SHUT_DOWN, *range(6, 79)),
        ended("rebooted", endings.DAEMON_KILLED, 6),
    ]
    calm = [ended("app:worker-2", GONE, 6), ended("sender", GONE), ended("a", endings.SHUT_DOWN, 6)]
    found = {each: concerns_of(each, night.time * 1000 + 1e5, 1e9) for each in in_order + calm}
    assert [each for each in found if not found[each]] == calm
    ranks = [urgency_of(each, found[each]) for each in in_order]
    assert ranks[:5] == sorted(set(ranks[:5])) and ranks[5] > ranks[2]


async def test_a_zoom_has_each_sample_that_the_timeline_still_has(night):
    who = night.connect()
    history = night.sample(who, *range(1, 10_001))

    async def zoom(first_mib, last_mib):
        since, until = (history.first.time + 2000 * (mib - 1) for mib in (first_mib, last_mib))
        chart = await part_of_life(history, since, until, night.region, Pacer(lambda: False))
        return [sample.allocated // MIB for sample in chart.samples], chart.coarse_until

    assert await zoom(9000, 9100) == (list(range(8999, 9102)), None)
    overwritten, coarse_until = await zoom(1000, 2000)
    assert 10 < len(overwritten) < 100 and overwritten[0] < 1000 and coarse_until


def summary(histories):
    return [
        SimpleNamespace(ids=len(each.ids), first=each.first, last=each.last, end=each.ending.kind)
        for each in histories
    ]


def test_the_file_outlasts_the_timeline_and_a_kill_loses_nothing(night, tmp_path):
    night.time = microseconds() / 1e6 - 50_000
    night.sample(dead := night.connect("dead"), 6, 79)
    night.end(dead, GONE)
    HistoryFile(tmp_path / "h", night.region).save()
    night.time += 50_000
    night.sample(night.connect("busy"), *range(10_000))
    dead, busy = summary(HistoryFile(tmp_path / "h", night.region).histories)
    assert (dead.first.allocated, dead.last.allocated, dead.end) == (6 * MIB, 79 * MIB, "vanished")
    assert (busy.last.allocated, busy.end) == (9999 * MIB, "unwatched")


def test_the_timeline_of_several_killed_daemons_gives_one_history(night, tmp_path):
    for mib in (6, 7, 8):
        night.sample(night.connect(), mib)
    [only] = summary(HistoryFile(tmp_path / "h", night.region).histories)
    assert (only.ids, only.first.allocated, only.last.allocated) == (3, 6 * MIB, 8 * MIB)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-20],
        lambda text: text.replace('"version": 1', '"version": 2'),
        lambda text: text.replace('"began":', '"began":null,"x":'),
        lambda text: text.replace('"numbers":[', '"numbers":[1,'),
    ],
)
def test_a_damaged_file_is_set_aside(night, tmp_path, damage):
    night.sample(night.connect(), 6)
    HistoryFile(path := tmp_path / "h.jsonl", night.region).save()
    assert json.loads(path.read_text().splitlines()[0])["version"] == 1
    path.write_text(damaged := damage(path.read_text()))
    assert len(list(HistoryFile(path, night.region).histories)) == 1
    assert (tmp_path / "h.old").read_text() == damaged
