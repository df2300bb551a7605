"""The leaks that a user knows of, and that are not to fail a gate."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from ddms_server.cli.gates.baseline import Baseline, read_baseline
from ddms_server.model.errors import InvalidRequest

if TYPE_CHECKING:
    from ddms_server.heap.results import Diff, Held, HolderGrowth
    from ddms_server.model.holder_names import HolderName

_KEYS_GO_HERE = "\0"
_ANY_KEYS = r"(\.[\w$#]+|\[[^\]]*\])*"
_ANY_CO_HOLDERS = "( and .+)?"


class AcceptedLeaks:
    """A pattern is a leak's signature, class or holder, or a step of its path. `*` is any text."""

    def __init__(self, patterns: Iterable[str], baseline_file: str | None) -> None:
        baseline = read_baseline(Path(baseline_file)) if baseline_file else Baseline([], [])
        given = (each.strip() for each in (*patterns, *baseline.patterns))
        self._patterns = [_as_glob(each) for each in given if each]
        self._holders = baseline.holders

    def __call__(self, leak: Held) -> bool:
        names = [leak.signature or "", leak.class_, leak.class_.rpartition(".")[2]]
        names += [leak.name, leak.short_path, *(leak.holder.parts() if leak.holder else [])]
        names += [step.name if step.kind == "static" else str(step) for step in leak.short_steps]
        return self._matches(names)

    def as_holder(self, finding: Held) -> bool:
        """Return whether a large holder, which is no certain leak, is accepted."""
        if finding.name in self._holders or finding.identity in self._holders or self(finding):
            return True
        forms = _forms_of(finding.holder) if finding.holder else []
        return any(re.fullmatch(form, name) for form in forms for name in self._holders)

    def set_aside_in(self, diff: Diff) -> Diff:
        """Return a comparison with its accepted growth set aside, and the verdict on the rest."""
        from ddms_server.heap.answers.verdict import verdict_of

        holders = list(filter(self._accepts_growth, diff.holders))
        parts = [each for each in diff.outside_heap if self.accepts_part(each.name)]
        rest = replace(
            diff,
            holders=[each for each in diff.holders if each not in holders],
            outside_heap=[each for each in diff.outside_heap if each not in parts],
            accepted=holders,
            accepted_outside_heap=parts,
        )
        rest.verdict, rest.verdict_text = verdict_of(rest)
        return rest

    def accepts_part(self, name: str) -> bool:
        """Return whether growth is accepted in a part of the process, such as `malloc`."""
        return self._accepts([name])

    def _accepts_growth(self, growth: HolderGrowth) -> bool:
        if self._accepts([growth.identity or "", growth.name]):
            return True
        parts = growth.holder.parts() if growth.holder else []
        return self._matches([growth.short_path, *parts])

    def _accepts(self, names: list[str]) -> bool:
        """Return whether a pattern matches one of the names, or the baseline lists one."""
        return self._matches(names) or any(name in self._holders for name in names)

    def _matches(self, names: list[str]) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._patterns for name in names)


def _forms_of(holder: HolderName) -> list[str]:
    """Return expressions for its name in a baseline that has no identities, as 0.1.0 wrote them."""
    any_entry = replace(holder, keys=[_KEYS_GO_HERE], co_holders=[])
    forms = (re.escape(str(form)) for form in any_entry.shorter_forms())
    return [form.replace(_KEYS_GO_HERE, _ANY_KEYS) + _ANY_CO_HOLDERS for form in forms]


def _as_glob(pattern: str) -> str:
    if "*" in pattern and not any(map(str.isalnum, pattern)):
        raise InvalidRequest(
            f"the pattern {pattern!r} would accept every leak; name a signature, a class or a "
            "holder, or give today's `ddms analyze --json` as --baseline"
        )
    return re.sub(r"[\[?]", r"[\g<0>]", pattern)  # which are part of names
