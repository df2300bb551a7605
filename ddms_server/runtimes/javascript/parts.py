"""What a Node's own figures add to a survey of its memory."""

from contextlib import suppress
from typing import NamedTuple

from ddms_server.link.devtools import MAIN_THREAD, DevTools, NodeThread, ThreadEnded
from ddms_server.local.accounting.survey import Survey
from ddms_server.model.errors import RuntimeFailed, TimedOut
from ddms_server.model.memory_account import DIRECT, HEAP, MALLOC, OTHER
from ddms_server.runtimes.javascript import expressions
from ddms_server.runtimes.javascript.heaps import Heaps, size_from

WORKER_TIMEOUT = 2.0  # after which it is taken to be blocked, as in a sample


class _ThreadUse(NamedTuple):
    heap_resident: int
    heap_used: int
    buffers: int


class NodeParts:
    """Measures the heaps and buffers of all of a Node's threads, for a survey of its memory.

    A worker that is blocked in a call counts as it was last seen.
    """

    def __init__(self, link: DevTools, heaps: Heaps) -> None:
        self._link = link
        self._heaps = heaps
        self._last_seen: dict[NodeThread, _ThreadUse] = {}

    async def refine(self, survey: Survey) -> None:
        """Move V8's heaps into the survey's `heap`, and buffers into `direct`.

        Raises a `DdmsError` if Node gives no figures.
        """
        uses = await self._measure()
        survey.claim(HEAP, sum(use.heap_resident for use in uses))
        survey.note_in_use(HEAP, sum(use.heap_used for use in uses))
        untouched = survey.settle_malloc()
        # Buffers come from malloc. Without its figures, the large ones are still among `other`.
        buffers = sum(use.buffers for use in uses) - untouched
        if not survey.malloc:
            buffers -= survey.claim(DIRECT, buffers, source=OTHER)
        survey.claim(DIRECT, buffers, source=MALLOC)

    async def survey_from_inside(self) -> Survey | None:
        """Return the parts that Node alone can tell apart. Raises a `DdmsError`."""
        if (total := size_from(await self._link.evaluate(expressions.PROCESS_BYTES))) is None:
            return None
        await self.refine(survey := Survey.of_total(total))
        return survey

    async def _measure(self) -> list[_ThreadUse]:
        seen = {MAIN_THREAD: _use_in(await self._link.evaluate(expressions.PARTS))}
        for worker in (await self._link.threads())[1:]:
            if worker in self._last_seen:
                seen[worker] = self._last_seen[worker]
            if worker not in self._heaps.blocked:
                with suppress(ThreadEnded, TimedOut):
                    given = await self._link.evaluate(expressions.PARTS, worker, WORKER_TIMEOUT)
                    seen[worker] = _use_in(given)
        self._last_seen = seen
        return list(seen.values())


def _use_in(given: object) -> _ThreadUse:
    match given:
        case [resident, used, buffers]:
            return _ThreadUse(*(size_from(each) or 0 for each in (resident, used, buffers)))
    raise RuntimeFailed("Node gave no figures for its heap's spaces")
