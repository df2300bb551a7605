"""Watching the holders of a confirmed leak, to see which lines add to them."""

from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from ddms_server.cli.asking import Asker
from ddms_server.cli.leak_check.answer import CheckAnswer
from ddms_server.cli.leak_check.check import Check
from ddms_server.model.errors import DdmsError
from ddms_server.model.probes import Probe
from ddms_server.model.questions import LinesQuestion
from ddms_server.model.sightings import Sightings, merged_lines
from ddms_server.model.values import Dump

if TYPE_CHECKING:
    from ddms_server.heap.results import HolderGrowth

MOST_WATCHED = 3  # holders; the others are most often the same leak, seen from elsewhere

_UNWATCHED = "The lines were read in the code, and not seen to run"


def with_watched_lines(answer: CheckAnswer, check: Check, asker: Asker) -> CheckAnswer:
    """Return the answer, with the lines that were seen to run. A failure only adds a note."""
    diff = answer.diff
    watched = [each for each in diff.holders if each.probe][:MOST_WATCHED]
    seen: list[Sightings] = []
    notes: list[str] = []
    if watched and diff.verdict == "growing" and answer.finding.is_final:
        try:
            raw = _watch(answer, check, [each.probe for each in watched if each.probe])
            seen = _as_shown(raw, asker, answer.finding.dumps[-1])
            if not any(each.lines or each.notes for each in seen):
                notes.append(f"{_UNWATCHED}: the watch could not tell which line adds.")
        except KeyboardInterrupt:
            notes.append(f"{_UNWATCHED}: the check was interrupted.")
        except DdmsError as error:
            notes.append(f"{_UNWATCHED}: {str(error).rstrip('.')}.")
        except Exception as error:  # a fault of ours must not cost the verdict
            notes.append(f"{_UNWATCHED}: internal error: {error!r}.")
    sightings = {id(holder): each for holder, each in zip(watched, seen, strict=False)}
    holders = [_with_sightings(each, sightings.get(id(each))) for each in diff.holders]
    notes += [note for each in seen for note in each.notes]
    all_notes = list(dict.fromkeys(diff.notes + notes))
    accepted = [_with_sightings(each, None) for each in diff.accepted]
    return replace(answer, diff=replace(diff, holders=holders, accepted=accepted, notes=all_notes))


def _watch(answer: CheckAnswer, check: Check, probes: list[Probe]) -> list[Sightings]:
    [subject] = [each for each, found in check.findings.items() if found is answer.finding]
    return check.watch(subject, probes)


def _as_shown(raw: list[Sightings], asker: Asker, last: Dump) -> list[Sightings]:
    if not any(each.lines for each in raw):
        return raw
    with ExitStack() as held:
        asker = replace(asker, held=held)
        answer = asker.ask(LinesQuestion(raw), asker.find(last.id))
    return [Sightings.from_json(each) for each in answer.value]


def _with_sightings(holder: "HolderGrowth", seen: Sightings | None) -> "HolderGrowth":
    lines = merged_lines(holder.lines, seen) if seen else holder.lines
    return replace(holder, lines=lines, probe=None)
