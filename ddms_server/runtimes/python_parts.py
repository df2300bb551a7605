"""What the Python agent's figures add to a survey of its program's memory."""

import trio

from ddms_server.link.connection import Connection
from ddms_server.local.accounting.glibc import MallocUse
from ddms_server.local.accounting.survey import Survey
from ddms_server.model.errors import TimedOut
from ddms_server.model.memory_account import HEAP, MALLOC
from ddms_server.runtimes.runtime import ANSWER_TIMEOUT
from protocol import chunks

ARENA = 1 << 20  # CPython's, at its largest


async def refine(survey: Survey, agent: Connection) -> None:
    """Move CPython's arenas into the survey's `heap`, and record the unused bytes.

    Raises a `DdmsError` if the agent does not answer.
    """
    if figures := await _ask(agent, with_malloc=survey.malloc is None):
        _apply(figures, survey)
    else:
        refine_by_guess(survey)


def refine_by_guess(survey: Survey) -> None:
    """Count all of `other` as `heap` once malloc's share is known, since nearly all is arenas."""
    survey.settle_malloc()
    if survey.malloc:
        survey.claim(HEAP, survey.total_bytes)


async def survey_from_inside(agent: Connection) -> Survey | None:
    """Return the parts that the agent alone can tell apart. Raises a `DdmsError`."""
    figures = await _ask(agent, with_malloc=True)
    if not figures or figures.process_bytes < 0:
        return None
    survey = Survey.of_total(figures.process_bytes)
    survey.claim(MALLOC, figures.malloc_arenas)
    _apply(figures, survey)
    return survey


async def _ask(agent: Connection, *, with_malloc: bool) -> chunks.Allocators | None:
    with trio.move_on_after(ANSWER_TIMEOUT):
        reply = await agent.ask(chunks.AllocatorsRequest(int(with_malloc)))
        return reply.chunk if isinstance(reply.chunk, chunks.Allocators) else None
    raise TimedOut(f"no answer to {chunks.AllocatorsRequest.tag} within {ANSWER_TIMEOUT:g} s")


def _apply(figures: chunks.Allocators, survey: Survey) -> None:
    if figures.malloc_in_use >= 0:
        survey.malloc = MallocUse(in_arenas=figures.malloc_in_use, mapped=figures.malloc_mapped)
    if figures.arenas < 0:  # as under tracemalloc, or in a free-threaded build
        refine_by_guess(survey)
        return
    # The newest arena's empty pools may never have been touched, so they get only what is left.
    maybe_untouched = min(figures.empty_pools, ARENA)
    survey.claim(HEAP, figures.arenas - maybe_untouched)
    survey.settle_malloc()
    survey.claim(HEAP, maybe_untouched)
    survey.note_in_use(HEAP, figures.blocks_in_use)
