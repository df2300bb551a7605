"""The `--html` report without the heap's texts and values, so that it can be passed on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ddms_server.cli import asking, html_report
from ddms_server.cli.asking import Asker
from ddms_server.cli.discretion import discreet_analysis, discreet_diff
from ddms_server.cli.sources import Source
from ddms_server.heap.exports.redacted_copies import redacted_copy
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.results import Analysis, Diff
from ddms_server.model.errors import DdmsError
from ddms_server.model.questions import Answer, Question

WITHHELD = "names that were made from data are stand-ins; --with-values gives the heap's texts"


def write(
    path: Path,
    analysis: dict[str, Any],
    asker: Asker,
    source: Source,
    growth: dict[str, Any] | None = None,
) -> None:
    """Write what `html_report.write` does, with the names and objects of a redacted copy."""
    if analysis["is_profile"] or (analysis["redacted"] and not growth):
        html_report.write(path, analysis, asker, source, growth)
        return
    with _redacted(asker, source) as copy:
        asker = replace(asker, metadata=None, which=1)

        def ask_copy(question: Question[Any]) -> Answer:
            return asker.ask(question, copy)

        shown = discreet_analysis(ask_copy, Analysis.from_json(analysis))
        shown = replace(shown, redacted=True, notes=[*shown.notes, WITHHELD])
        if growth:
            raw = Diff.from_json(growth)
            most = max(len(raw.holders), len(raw.levelled_off))
            growth = discreet_diff(ask_copy, raw, top=most).to_json()
        html_report.write(path, shown.to_json(), asker, copy, growth)


@contextmanager
def _redacted(asker: Asker, source: Source) -> Iterator[Source]:
    """Give the source with a redacted copy as its file. The copy goes after the block."""
    file = source.local_file(asker.where, asker.held)
    with ExitStack() as held:
        with asking.working() as show:
            show("redacting")
            dump = IndexedDump(file, asker.mapping, asker.metadata, asker.which)
            try:
                copy = held.enter_context(redacted_copy(dump, asker.metadata, asker.which))
            except DdmsError as error:
                raise DdmsError(
                    f"--html needs a redacted copy of the dump: {error}. "
                    "--with-values needs none, but then the page has the heap's texts"
                ) from None
        yield replace(source, file=copy)
