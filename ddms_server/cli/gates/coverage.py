"""Which dumps a gate must judge, when it is given `latest` or a name.

Other commands take the newest dump that can be read. For a gate that might be yesterday's, or only
that of a launcher. So it takes the newest in any state, with all others that the same `ddms run`
left, and each that cannot be read is a gap in what it sees.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any, NamedTuple

from ddms_server.cli import sources
from ddms_server.cli.asking import Asker
from ddms_server.cli.gates.outcomes import Outcome, conclude, could_not_tell
from ddms_server.cli.options import Where
from ddms_server.cli.render import output
from ddms_server.cli.sources import Source
from ddms_server.files import discovery
from ddms_server.model.filters import LATEST, DumpFilter
from ddms_server.model.run_labels import (
    COMMAND_LABEL,
    COUNT_LABEL,
    RUN_LABEL,
    command_label,
    unchecked_beside,
)
from ddms_server.model.values import Dump

RECENT = 200  # dumps of a name, among which its last run is looked for

Lister = Callable[[DumpFilter, int | None], list[Dump]]
"""Gives the newest so many dumps that match, oldest first."""


class Coverage(NamedTuple):
    """The `dumps` can be read, and the last is the one to show. `gaps` say what may be unseen.

    It has neither unless `name`, which was given as DUMP, is one that the store has.
    """

    name: str
    dumps: list[Dump]
    gaps: list[str]

    def doubts(self) -> list[Outcome]:
        return list(map(could_not_tell, self.gaps))

    def doubts_on(self, budget: int | None) -> list[Outcome]:
        """Return "could not tell" if a child left no dump, and was last seen over the budget."""
        of_run = [dump for dump in self.dumps if _stands_for_run(self.name, dump)]
        size, child = max(map(unchecked_beside, of_run), default=(0, ""))
        if budget is None or size <= budget:
            return []
        return [
            could_not_tell(
                f"{child} was stopped or killed with no dump while it had {output.size(size)}, "
                f"more than the budget of {output.size(budget)}. Have it exit by itself, "
                "or give one dump's id to judge only that"
            )
        ]

    def open_all(self, asker: Asker) -> list[Source]:
        """Return the dumps to judge. If all are missing, end the command as unable to tell."""
        if self.gaps and not self.dumps:
            conclude(self.doubts())
        for dump in self.dumps:
            sources.announce(dump)
        return [asker.find(dump.id) for dump in self.dumps] or [asker.find(self.name)]

    def open_one(self, asker: Asker) -> Source:
        """Return the dump to show where nothing is checked, and say what that leaves out."""
        for gap in self.gaps:
            output.say(f"ddms: note that {gap}")
        if not self.dumps:
            return asker.find(self.name)
        *others, shown = self.dumps
        sources.announce(shown)
        if others:
            output.say(f"ddms: note that {self.name} also stands for {named(others)}")
        return asker.find(shown.id)


def coverage_of(where: Where, name: str) -> Coverage:
    """Return the stored dumps that DUMP stands for."""
    if not sources.may_stand_for_newest(name):
        return Coverage(name, [], [])
    with _listing(where) as (listed, archive_status):
        dumps = newest_dumps(listed, name)
        gaps = [_why_unread(dump) for dump in dumps if not dump.can_be_read]
        gaps += lost_from_runs(listed, dumps)
        if dumps and (gap := _gap_since(dumps[0], archive_status())):
            gaps.append(
                f"the archive may have a newer dump of {name}: {gap}. "
                f"To judge this one, give its id, {dumps[-1].id}"
            )
    readable = [dump for dump in dumps if dump.can_be_read]
    return Coverage(name, sorted(readable, key=lambda dump: dump.process == name), gaps)


def newest_dumps(listed: Lister, name: str) -> list[Dump]:
    """Return what was last left under each name that this one matches, oldest first."""
    found: dict[str, Dump] = {}
    for each_name, history in _histories(listed, name).items():
        found |= {dump.id: dump for dump in _last_left(listed, each_name, history)}
    return sorted(found.values(), key=lambda dump: dump.sequence)


def lost_from_runs(listed: Lister, dumps: list[Dump]) -> list[str]:
    """Return a gap for each of their runs that had more dumps than are listed now."""
    gaps = []
    for run_id in _runs_of(dumps):
        left = _left_by(listed, run_id)
        counts = [dump.labels.get(COUNT_LABEL, "") for dump in left]
        expected = max((int(count) for count in counts if count.isdecimal()), default=0)
        if len(left) < expected:
            gaps.append(
                f"the run that left {named(left[-1:])} should have {expected} dumps, and has "
                f"{len(left)}; the rest were deleted or never arrived. "
                "Run it again, or give one dump's id"
            )
    return gaps


def _histories(listed: Lister, name: str) -> dict[str, list[Dump]]:
    """Return the dumps of each run or process that the name matches, oldest first."""
    if name == LATEST:
        return {name: listed(DumpFilter(), RECENT)}
    if any(sign in name for sign in "*?["):
        return _by_matching_name(listed(DumpFilter(), None), name)
    of_process = listed(DumpFilter(process=name), RECENT)
    of_command = listed(DumpFilter(labels={COMMAND_LABEL: command_label(name)}), RECENT)
    return {name: sorted([*of_process, *of_command], key=lambda dump: dump.sequence)}


def _by_matching_name(dumps: list[Dump], pattern: str) -> dict[str, list[Dump]]:
    """Group dumps by the name of their run if that matches, or else by that of their process."""
    groups = defaultdict(list)
    for dump in dumps:
        for name in (dump.labels.get(COMMAND_LABEL), dump.process):
            if name and (name == pattern or fnmatchcase(name, pattern)):
                groups[name].append(dump)
                break
    return groups


def _last_left(listed: Lister, name: str, history: list[Dump]) -> list[Dump]:
    """Return the newest dump of a name; or if a run left that, the dumps of its last runs.

    Runs may overlap, so the one that began to dump last counts beside the one that dumped last.
    """
    if not history or RUN_LABEL not in history[-1].labels:
        return history[-1:]
    last_runs = {_runs_of(history)[-1], history[-1].labels[RUN_LABEL]}
    left = [dump for run_id in last_runs for dump in _left_by(listed, run_id)]
    return [dump for dump in left if _stands_for_run(name, dump) or _is_named(dump, name)]


def _runs_of(dumps: list[Dump]) -> list[str]:
    """Return the ids of the runs that left them, in the order of their first dumps."""
    return list(dict.fromkeys(dump.labels[RUN_LABEL] for dump in dumps if RUN_LABEL in dump.labels))


def _left_by(listed: Lister, run_id: str) -> list[Dump]:
    return listed(DumpFilter(labels={RUN_LABEL: run_id}), None)


def _stands_for_run(name: str, dump: Dump) -> bool:
    return name == LATEST or dump.labels.get(COMMAND_LABEL) == command_label(name)


def _is_named(dump: Dump, name: str) -> bool:
    """Return whether it is of that process, or of a worker such as `web.js-2` or `app:worker`."""
    patterns = name, f"{name}:*", f"{name}-[0-9]*"
    return any(DumpFilter(process=pattern).admits(dump) for pattern in patterns)


def _gap_since(dump: Dump, archive: dict[str, Any]) -> str | None:
    """Return why the archive may have dumps that are unseen, unless all of those are older."""
    until = archive.get("gap_until")
    return None if until and until < f"{dump.time:%Y%m%dT%H%M%SZ}" else archive.get("gap")


def named(dumps: list[Dump]) -> str:
    """Return the dumps' ids and processes, for a message."""
    return ", ".join(f"dump {dump.id} of {dump.process}" for dump in dumps)


def _why_unread(dump: Dump) -> str:
    about = named([dump])
    if dump.state == "receiving":
        return f"{about} is still arriving; try again when it has ended"
    return f"{about} has no file: {dump.why_no_file}. To judge only another dump, give its id"


@contextmanager
def _listing(where: Where) -> Iterator[tuple[Lister, Callable[[], dict[str, Any]]]]:
    """Yield two functions: one lists the stored dumps, and one returns their archive's status."""
    if where.archive or where.running_daemon():
        with where.any_daemon() as client:
            yield (
                lambda wanted, limit: client.dumps(**vars(wanted), limit=limit),
                lambda: client.status().archive or {},
            )
    elif (folder := discovery.data_folder(where.data_dir)).exists():
        from ddms_server.store.store import Store

        logging.basicConfig(format="ddms: %(message)s", level=logging.WARNING)
        with closing(Store(folder)) as store:
            yield (
                lambda wanted, limit: list(islice(store.newest_first(wanted), limit))[::-1],
                dict,
            )
    else:
        yield (lambda wanted, limit: []), dict
