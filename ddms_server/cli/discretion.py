"""Answers that have no texts or values from the heap, and still have their verdict and lines.

A redacted copy of a dump cannot reveal its data, so every name comes from one. But a copy can
prove no source, and has lost the numbers that a verdict goes by. So sizes, verdicts and the places
of lines come from the dump itself. Both give an object the same id.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

from ddms_server.cli.discreet_lines import discreet_lines, words_of
from ddms_server.heap.results import Analysis, Diff, DumpedRuntime, Held, Histogram, HolderGrowth
from ddms_server.model.errors import NotFound
from ddms_server.model.questions import (
    AnalyzeQuestion,
    Answer,
    HistogramQuestion,
    Question,
    WhyQuestion,
)

AskCopy = Callable[[Question[Any]], Answer]  # answers about the dump's redacted copy

UNNAMED = "A holder"

_JOINING_WORDS = {"in", "of"}  # as in "Cart.items in Shop.CARTS"
_QUOTED_BYTES = re.compile(r"""\bb(['"]).*\1""")


def discreet_error(message: str) -> str:
    """Return an error's message without the bytes that it quotes from a file or a peer."""
    return _QUOTED_BYTES.sub("other bytes", message)


def discreet_analysis(ask_copy: AskCopy, raw: Analysis) -> Analysis:
    """Return the analysis of the dump's redacted copy, with the lines and mechanisms of `raw`."""
    answer = ask_copy(AnalyzeQuestion(tree=raw.tree is not None))
    analysis = Analysis.from_json(answer.value)
    for finding in analysis.leaks + analysis.suspects:
        counterpart = _counterpart(finding, raw.leaks + raw.suspects)
        finding.lines = discreet_lines(counterpart.lines, raw.runtime)
        finding.mechanism = counterpart.mechanism  # its words are fixed, but its proof reads texts
    return replace(
        analysis, notes=raw.notes, redacted=raw.redacted, dumps_in_file=raw.dumps_in_file
    )


def discreet_diff(ask_copy: AskCopy | None, raw: Diff, *, top: int) -> Diff:
    """Return the comparison, with its `top` holders named as in a redacted copy of its last dump.

    Without a way to ask that, no holder is named.
    """
    if raw.is_profile:  # which holds only the names of code
        return raw

    def renamed(holders: list[HolderGrowth]) -> list[HolderGrowth]:
        named = []
        for rank, holder in enumerate(holders):
            redacted = _why(ask_copy, holder.id) if ask_copy and rank < top else None
            named.append(_named_as(holder, redacted, raw.runtimes[-1]))
        return named

    kept_classes = _class_names(ask_copy) if ask_copy else set()
    return replace(
        raw,
        holders=renamed(raw.holders),
        levelled_off=renamed(raw.levelled_off),
        accepted=renamed(raw.accepted),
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


def _why(ask_copy: AskCopy, object_id: str) -> Held | None:
    try:
        answer = ask_copy(WhyQuestion(object_id))
    except NotFound:  # a holder that has ended is in the earlier dumps alone
        return None
    return Held.from_json(answer.value[0]) if answer.value else None


def _class_names(ask_copy: AskCopy) -> set[str]:
    answer = ask_copy(HistogramQuestion())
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
