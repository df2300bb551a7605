"""Watching the holders of a real Node."""

import json
from base64 import b64encode
from dataclasses import replace
from pathlib import Path

import pytest

from ddms_server import heap
from ddms_server.client.for_commands import CommandClient
from ddms_server.model.errors import DaemonUnavailable, Disconnected
from ddms_server.model.lines import Line
from ddms_server.model.probes import Collection, NodeProbe
from tests.support import needs
from tests.support.child import listening_ports
from tests.support.daemon import DDMS, until

SCRIPT = Path(__file__).with_name("holders.js")
SOURCE = SCRIPT.read_text().splitlines()


def line_of(ending, kind="uses"):
    [number] = (n for n, text in enumerate(SOURCE, start=1) if text.endswith(ending))
    return Line(str(SCRIPT), number, "", kind=kind, text=SOURCE[number - 1])


def probe_of(kind, entries, *fields, **more):
    of_entries = {"entry_type": "object", "entry_fields": list(fields)} if fields else {}
    return NodeProbe(lines=[], collection=Collection(kind, entries, **of_entries | more))


ORDERS = probe_of("Map", 100, "order")
VISITORS = probe_of("Set", 50, "visitor")
LOG = probe_of("Array", 100, "entry")
SIGNAL = probe_of("EventTarget", 100)
TIMERS = probe_of("Timeout", 100, callback="poll")


def told(sightings):
    """Return each line's kind and count, with the comments of the script's lines on its stack."""

    def comments(line):
        own = (each for each in (line, *line.callers) if each.file == str(SCRIPT))
        return [text for each in own if (text := SOURCE[each.line - 1].partition("// ")[2])]

    return [(line.kind, line.count, *comments(line)) for line in sightings.lines]


@pytest.fixture
def client(daemon):
    with CommandClient(daemon.data_dir) as opened:
        yield opened


@pytest.fixture
def program(child):
    started = child(DDMS, "run", needs.program("node"), SCRIPT).wait_until_running()
    started.target = f"pid:{started.ask('process.pid')}"
    return started


@pytest.fixture
def watch(client, program):
    def run(*probes, work=lambda: program.ask("serve(10)")):
        return client.watch_holders(program.target, list(probes), seconds=60, work=work)

    return run


def test_each_kind_of_holder_in_the_dumps_is_found_again_and_counted(watch, program, tmp_path):
    dumps = [tmp_path / f"{n}.heapsnapshot" for n in range(3)]
    for dump in dumps:
        program.ask(f"serve(2000), require('v8').writeHeapSnapshot({json.dumps(str(dump))})")
    holders = heap.diff(*dumps, repeats=2000, probes=True).holders
    probes = [each.probe for each in holders if each.probe and each.probe.collection]
    assert {each.noticeable for each in probes} == {f"{SCRIPT} uses `ownKeys`"}
    seen = watch(*(replace(each, noticeable="") for each in probes))
    assert {line for each in seen for line in told(each)} >= {
        ("adds", 10, "arrive"),
        ("removes", 5, "leave"),
        ("adds", 10, "log"),
        ("adds", 10, "listen"),
        ("adds", 10, "subscribe"),
        ("adds", 10, "repeat"),
    }
    assert program.ask("traces()") == "[]"


def test_a_program_that_could_notice_getters_gets_none(watch, program):
    probes = [replace(each, noticeable="it freezes") for each in (VISITORS, LOG, SIGNAL, TIMERS)]
    seen = watch(*probes, work=lambda: program.ask("void [visitors, log].map(Object.freeze)"))
    assert all("it freezes" in each.notes[0] for each in seen)
    assert program.ask("traces()") == "[]"


def test_of_two_maps_that_grow_alike_only_the_codes_lines_tell_the_holder(watch):
    never_run = line_of("// leave", "removes")
    [seen] = watch(replace(ORDERS, lines=[line_of("// order"), never_run]))
    assert told(seen) == [("adds", 10, "aliased", "order"), ("removes", 0, "leave")]
    [seen] = watch(ORDERS)
    assert not seen.lines and "other collections" in seen.notes[0]


def test_a_line_that_a_loader_compiled_is_told_as_it_was_written(watch, program, tmp_path):
    file = tmp_path / "shop.ts"  # whose first line, as it runs, was written on the eighth
    source_map = {"version": 3, "sources": [file.name], "names": [], "mappings": "AAOA"}
    url = f"data:application/json;base64,{b64encode(json.dumps(source_map).encode()).decode()}"
    file.write_text(f"module.exports = (list) => list.push(1);\n//# sourceMappingURL={url}")
    program.ask(f"process.setSourceMapsEnabled(true), globalThis.sell = require({str(file)!r}), 0")
    [seen] = watch(LOG, work=lambda: program.ask("sell(log)"))
    assert [(each.address, each.column) for each in seen.lines] == [(f"{file}:8", None)]


def test_a_plain_program_under_our_agent_cannot_notice_getters(child, tmp_path):
    (script := tmp_path / "plain.js").write_text("""
        globalThis.log = [];
        globalThis.keep = (entry) => log.push({ entry });
        for (const file of process.argv.slice(2)) {
          for (let n = 0; n < 20000; n++) keep(n);
          require("v8").writeHeapSnapshot(file);
        }
    """)
    dumps = [tmp_path / f"{n}.heapsnapshot" for n in range(3)]
    child(DDMS, "run", needs.program("node"), script, *dumps).finish()
    holder = heap.diff(*dumps, repeats=20000, probes=True).holders[0]
    assert (holder.probe.collection.kind, holder.probe.noticeable) == ("Array", "")


def test_a_busy_holder_is_let_go_after_so_many_calls(watch, program):
    left = []
    fill = "for (let n = 0; n < 9000; n++) log.push(n); Object.hasOwn(log, 'push')"
    [seen] = watch(LOG, work=lambda: left.append(program.ask(fill)))
    assert (told(seen), left) == ([("adds", 5000)], ["false"])
    assert seen.lines[0].is_capped


def test_a_removal_that_a_watch_cannot_see_is_not_said_never_to_run(watch, program):
    emptying = Line(str(SCRIPT), 1, "", kind="removes", text="log = [];")
    [seen] = watch(replace(LOG, lines=[emptying]))
    assert told(seen) == [("adds", 10, "log")]

    [seen] = watch(LOG, work=lambda: program.ask("log.splice(0, 1), log.push(1, 2, 3)"))
    assert told(seen) == [("adds", 1), ("removes", 1)]


def test_only_the_allocations_that_fit_the_holder_are_given(watch, program):
    # Each array is three times the mean distance between samples, so nearly all are sampled.
    [seen] = watch(
        NodeProbe(lines=[], sizes=[16 + 8 * 50_000]),
        work=lambda: program.ask("hoard(30), hoardOthers(60)"),
    )
    assert {(line.kind, line.evidence, line.function) for line in seen.lines} == {
        ("allocates", "sampled", "hoard")
    }


def test_the_programs_own_sampling_goes_on(watch, program):
    program.ask("void (globalThis.own = new (require('inspector').Session)()).connect()")
    program.ask("own.post('HeapProfiler.startSampling')")
    watch(NodeProbe(lines=[], sizes=[32]))
    program.ask("own.post('HeapProfiler.stopSampling', (error) => (globalThis.isLost = !!error))")
    assert program.ask("isLost") == "false"


def test_a_watched_program_gets_the_same_results_and_none_of_its_hooks_run(watch, program):
    results = """[
        visitors.add === Set.prototype.add, visitors.add(visitors) === visitors,
        require("util").isDeepStrictEqual(visitors, new Set(visitors)),
        require("util").isDeepStrictEqual(log, [...log]), Object.keys(log).length - log.length,
        -log.length + log.push(...Array(100_000).fill(1)), (log.length = 100),
        Object.keys(setTimeout(() => {})), hookCalls,
    ]""".replace("\n", "")
    program.ask("globalThis.hookCalls = 0, Error.prepareStackTrace = () => hookCalls++, 0")
    answers = [program.ask(results)]
    watch(VISITORS, LOG, TIMERS, work=lambda: answers.append(program.ask(results)))
    assert answers[0] == answers[1]


def test_async_hooks_bar_a_watch_unless_they_are_nodes_own(watch, program):
    program.ask("void new (require('async_hooks').AsyncLocalStorage)().enterWith(1)")
    assert told(watch(LOG)[0]) == [("adds", 10, "log")]

    hook = "{ init: (_, type) => /PROMISE|Timeout/.test(type) && globalThis.made++ }"
    program.ask(f"globalThis.made = 0, void require('async_hooks').createHook({hook}).enable()")
    [seen] = watch(LOG, TIMERS, work=pytest.fail)[:1]
    assert "has async hooks" in seen.notes[0]
    assert (program.ask("made"), program.ask("traces()")) == ("0", "[]")


def test_a_method_that_the_program_assigns_meanwhile_stays(watch, program):
    watch(VISITORS, work=lambda: program.ask("visitors.add = 7"))
    assert json.loads(program.ask("({ ...visitors })")) == {"add": 7}


def test_a_workers_holder_is_watched_in_its_thread(watch, program):
    thread = int(program.ask("startWorker(), worker.threadId"))
    program.ask("in worker: 0")
    probes = replace(LOG, thread=thread), LOG, replace(LOG, thread=99)
    in_worker, in_main, gone = watch(*probes, work=lambda: program.ask("in worker: serve(3)"))
    assert (told(in_worker), told(in_main)) == ([("adds", 3, "log")], [])
    assert "has ended" in gone.notes[0]
    assert program.ask("in worker: traces()") == "[]"


def test_all_is_undone_after_the_daemon_is_killed(daemon, client, program, watch):
    probes, traces = [VISITORS, LOG, SIGNAL, TIMERS], set()
    watch(*probes, work=lambda: traces.update(json.loads(program.ask("traces()"))))
    assert {"add", "push", "addEventListener", "_repeat"} < traces

    def kill():
        daemon.process.kill()
        daemon.process.wait()

    with pytest.raises(DaemonUnavailable):
        client.watch_holders(program.target, probes, seconds=0.5, work=kill)
    until(lambda: program.ask("traces()") == "[]")
    assert listening_ports(int(program.ask("process.pid"))) == []


def test_a_watch_through_the_inspector_keeps_no_program_alive(client, child):
    program = child(needs.program("node"), "--inspect=127.0.0.1:0", SCRIPT).wait_until_running()
    [port] = listening_ports(program.pid)
    target = f"inspect:127.0.0.1:{port}"
    [seen] = client.watch_holders(target, [LOG], seconds=60, work=lambda: program.ask("serve(2)"))
    assert told(seen) == [("adds", 2, "log")]
    with pytest.raises(Disconnected):
        client.watch_holders(target, [LOG], seconds=120, work=program.finish)
