"""What `--html` writes. By default it has no texts or values, so that it can be passed on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ddms_server.api.pages import LIST_LENGTH, report_page
from ddms_server.cli import asking
from ddms_server.cli.asking import Asker
from ddms_server.cli.discretion import discreet_analysis, discreet_diff
from ddms_server.cli.sources import Source
from ddms_server.files.writing import whole_file
from ddms_server.heap.exports.redacted_copies import redacted_copy
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.results import Analysis, Diff
from ddms_server.model import questions
from ddms_server.model.advice import as_typed
from ddms_server.model.errors import DdmsError
from ddms_server.model.text import cut_to

MOST_LEAKS, SHOWN_BIGGEST = 100, 5
LONGEST_TEXT = 1000
WITHHELD = "names that were made from data are stand-ins; --with-values gives the heap's texts"


def write(
    path: Path,
    analysis: dict[str, Any],
    asker: Asker,
    source: Source,
    *,
    with_values: bool,
    growth: dict[str, Any] | None = None,
) -> None:
    """Write the report of a dump. Unless `with_values`, its names are a redacted copy's."""
    has_no_values = analysis["is_profile"] or (analysis["redacted"] and not growth)
    with ExitStack() as held:
        if not (with_values or has_no_values):
            source = held.enter_context(_redacted(asker, source))
            asker = replace(asker, metadata=None, which=1)
            analysis, growth = _as_in_copy(analysis, growth, asker, source)
        page = _page(analysis, growth, asker, source)
    with whole_file(path) as file:
        file.write(page.encode())


def _as_in_copy(
    analysis: dict[str, Any], growth: dict[str, Any] | None, asker: Asker, copy: Source
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Return the analysis and the growth, with the names and objects of the redacted copy."""

    def ask_copy(question: questions.Question[Any]) -> questions.Answer:
        return asker.ask(question, copy)

    shown = discreet_analysis(ask_copy, Analysis.from_json(analysis))
    shown = replace(shown, redacted=True, notes=[*shown.notes, WITHHELD])
    if growth:
        raw = Diff.from_json(growth)
        most = max(len(raw.holders), len(raw.levelled_off))
        growth = discreet_diff(ask_copy, raw, top=most).to_json()
    return shown.to_json(), growth


def _page(
    analysis: dict[str, Any], growth: dict[str, Any] | None, asker: Asker, source: Source
) -> str:
    """Return the page, with the object of each finding and of each holder that grew.

    It names the dump, but not the folder that it lies in.
    """
    findings = [*analysis["suspects"], *analysis["leaks"][:MOST_LEAKS]]
    findings += growth["holders"] if growth else []
    findings += analysis["biggest"][:SHOWN_BIGGEST]
    ids = [] if analysis["is_profile"] else [each["id"] for each in findings]
    objects = {
        object_id: asker.ask(questions.ShowQuestion(object_id, top=LIST_LENGTH), source).value
        for object_id in dict.fromkeys(ids)
    }
    for shown in objects.values():
        shown["text"] = cut_to(LONGEST_TEXT, shown["text"])
    command = as_typed(["ddms", "ui", Path(source.name).name])
    return report_page(source.title, command, analysis, objects, growth)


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
