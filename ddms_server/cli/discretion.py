"""Answers that have no texts or values from the heap, and still have their verdict and lines.

A redacted copy of a dump cannot reveal its data, so every name comes from one. But a copy can
prove no source, and has lost the numbers that a verdict goes by. So sizes, verdicts and the places
of lines come from the dump itself. Both give an object the same id.
"""

import re
from dataclasses import replace
from itertools import chain

from ddms_server.cli.discreet_lines import discreet_lines, words_of
from ddms_server.cli.mcp.analysers import Analysers
from ddms_server.heap.results import Analysis, Diff, DumpedRuntime, Held, Histogram, HolderGrowth
from ddms_server.model.errors import NotFound
from ddms_server.model.questions import AnalyzeQuestion, HistogramQuestion, WhyQuestion

UNNAMED = "A holder"

_JOINING_WORDS = {"in", "of"}  # as in "Cart.items in Shop.CARTS"
_QUOTED_BYTES = re.compile(r"""\bb(['"]).*\1""")


def discreet_error(message: str) -> str:
    """Return an error's message without the bytes that it quotes from a file or a peer."""
    return _QUOTED_BYTES.sub("other bytes", message)


async def discreet_analysis(analysers: Analysers, dump: str, raw: Analysis) -> Analysis:
    """Return the analysis of the dump's redacted copy, with the lines of the `raw` one."""
    answer = await analysers.ask(AnalyzeQuestion(), dump, redact=True)
    analysis = Analysis.from_json(answer.value)
    for finding in analysis.leaks + analysis.suspects:
        lines = _counterpart(finding, raw.leaks + raw.suspects).lines
        finding.lines = discreet_lines(lines, raw.runtime)
    analysis.notes, analysis.redacted = raw.notes, raw.redacted
    return analysis


async def discreet_diff(analysers: Analysers, last: str | None, raw: Diff, *, top: int) -> Diff:
    """Return the comparison, with its `top` holders named as in a redacted copy of its last dump.

    Without that dump, no holder is named.
    """
    if raw.is_profile:  # which holds only the names of code
        return raw

    async def renamed(holders: list[HolderGrowth]) -> list[HolderGrowth]:
        named = []
        for rank, holder in enumerate(holders):
            redacted = await _why(analysers, last, holder.id) if rank < top else None
            named.append(_named_as(holder, redacted, raw.runtimes[-1]))
        return named

    kept_classes = await _class_names(analysers, last)
    return replace(
        raw,
        holders=await renamed(raw.holders),
        levelled_off=await renamed(raw.levelled_off),
        accepted=await renamed(raw.accepted),
        classes=[row for row in raw.classes if row.name in kept_classes],
    )


def discreet_name(name: str, redacted: Held) -> str:
    """Return a holder's name if the redacted copy has each of its words, or else the copy's name.

    A comparison names the very field that grew, where the copy may name only the path's start.
    """
    known = _JOINING_WORDS | words_of(f"{redacted.name} {redacted.short_path}")
    for step in redacted.path:
        file = step.place.file if step.place else ""  # which names the library
        known |= words_of(f"{step.via} {step.class_} {file}")
    quotes_a_key = '"' in name or "[" in name
    return name if words_of(name) <= known and not quotes_a_key else redacted.name


def _counterpart(finding: Held, raw: list[Held]) -> Held:
    """Return the raw finding for the same memory, or else this one.

    Without a key to tell entries apart, a finding may begin further up the same path.
    """
    same = (each for each in raw if each.id == finding.id)
    below = (each for each in raw if finding.id in (step.id for step in each.path))
    return next(chain(same, below), finding)


async def _why(analysers: Analysers, dump: str | None, object_id: str) -> Held | None:
    if not dump:
        return None
    try:
        answer = await analysers.ask(WhyQuestion(object_id), dump, redact=True)
    except NotFound:  # a holder that has ended is in the earlier dumps alone
        return None
    return Held.from_json(answer.value[0]) if answer.value else None


async def _class_names(analysers: Analysers, dump: str | None) -> set[str]:
    if not dump:
        return set()
    answer = await analysers.ask(HistogramQuestion(), dump, redact=True)
    return {row.name for row in Histogram.from_json(answer.value).classes}


def _named_as(raw: HolderGrowth, redacted: Held | None, runtime: DumpedRuntime) -> HolderGrowth:
    """Return a holder that is built anew, so that a field which is added later cannot leak."""
    return HolderGrowth(
        name=discreet_name(raw.name, redacted) if redacted else UNNAMED,
        id=raw.id,
        path=redacted.path if redacted else [],
        short_path=redacted.short_path if redacted else "",
        bytes_delta=raw.bytes_delta,
        entries_delta=raw.entries_delta,
        retained_bytes=raw.retained_bytes,
        bytes=raw.bytes,
        used_bytes=raw.used_bytes,
        course=raw.course,
        mechanism=raw.mechanism,
        new_threads=raw.new_threads and replace(raw.new_threads, pool_class=None),
        bound=raw.bound,
        is_soft=raw.is_soft,
        lines=discreet_lines(raw.lines, runtime),
    )
