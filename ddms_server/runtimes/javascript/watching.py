"""Watching holders in a Node's threads. `agent/node/watch.cjs` is what runs there."""

import json
import secrets
from functools import cache
from importlib.resources import files

from ddms_server.link.devtools import DevTools, NodeThread, ThreadEnded
from ddms_server.model.errors import TimedOut
from ddms_server.model.probes import NodeProbe
from ddms_server.model.serial import fits, to_json
from ddms_server.model.sightings import Sightings
from ddms_server.runtimes.javascript.sightings import ThreadReport, sightings_of
from ddms_server.runtimes.watch import Watch

# To find a collection, or to end sampling, V8 collects garbage: seconds, in the largest heaps.
TURN_TIMEOUT = 20.0
GRACE = 2.0  # seconds after the watch's own end, when the program undoes all by itself


async def watch_node(
    link: DevTools, probes: list[NodeProbe], watch: Watch, *, is_tracking: bool
) -> list[Sightings]:
    """Return what was seen of each holder. If this is cancelled, the program's timer tidies up."""
    threads = {thread.id: thread for thread in await link.threads()}
    watches = {
        number: _ThreadWatch(link, threads[number], [p for p in probes if p.thread == number])
        for number in {probe.thread for probe in probes} & threads.keys()
    }
    for each in watches.values():
        await each.begin(watch.seconds + GRACE, is_tracking=is_tracking)
    if any(each.has_begun for each in watches.values()):
        await watch.wait()
    seen = {number: iter(await each.end()) for number, each in watches.items()}
    gone = _unseen("its worker thread has ended")
    return [next(seen[probe.thread]) if probe.thread in seen else gone for probe in probes]


class _ThreadWatch:
    """The probes of one thread. If it fails, their sightings say why."""

    def __init__(self, link: DevTools, thread: NodeThread, probes: list[NodeProbe]) -> None:
        self.has_begun = False
        self._link, self._thread, self._probes = link, thread, probes
        self._name = f"ddms.watch.{secrets.token_hex(4)}"
        self._watch = f'process[Symbol.for("{self._name}")]'
        self._is_refused = False
        self._failure = "the program could not run the watcher"

    async def begin(self, seconds: float, *, is_tracking: bool) -> None:
        holders = [
            {
                "collection": None if each.noticeable else to_json(each.collection),
                "wants_samples": _wants_samples(each),
            }
            for each in self._probes
        ]
        plan = {
            "name": self._name,
            "seconds": seconds,
            "holders": holders,
            "is_tracking": is_tracking,
        }
        watcher = f'require("vm").runInNewContext({json.dumps(_source())}, {{}}, "ddms-watch")'
        begin = f"{watcher}.begin(process, require, {json.dumps(plan)})"
        self._is_refused = await self._result_of(begin, awaits=False) is False
        if not self._is_refused:
            self.has_begun = await self._result_of(f"{self._watch}.isSet") is True

    async def end(self) -> list[Sightings]:
        if self._is_refused:
            reason = "the program has async hooks, which watching would run"
            return [_unseen(reason)] * len(self._probes)
        end = f"{self._watch}.end()"
        # A thread that is busy undoes all when it next can, and need not be waited for again.
        given = await self._result_of(end if self.has_begun else f"void {end}")
        if isinstance(given, dict) and fits(ThreadReport, given):
            report = ThreadReport.from_json(given)
            if report.is_sound and len(report.holders) == len(self._probes):
                return [
                    sightings_of(probe, collections, report)
                    for probe, collections in zip(self._probes, report.holders, strict=True)
                ]
        return [_unseen(self._failure)] * len(self._probes)

    async def _result_of(self, expression: str, *, awaits: bool = True) -> object:
        try:
            return await self._link.evaluate(expression, self._thread, TURN_TIMEOUT, awaits=awaits)
        except TimedOut:
            self._failure = "its thread did not come to its event loop"
        except ThreadEnded:
            self._failure = "its worker thread has ended"
        return None


def _wants_samples(probe: NodeProbe) -> bool:
    """Return whether to sample allocations: for an array that no known line adds to."""
    is_array = probe.collection is not None and probe.collection.kind == "Array"
    return is_array and not any(line.kind == "adds" for line in probe.lines)


def _unseen(reason: str) -> Sightings:
    return Sightings([], 0, notes=[f"A holder could not be watched: {reason}."])


@cache
def _source() -> str:
    return (files("ddms_server") / "agent" / "node" / "watch.cjs").read_text("utf-8")
