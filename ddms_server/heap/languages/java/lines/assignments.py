"""Telling whether an assignment adds to a holder, as it does with an immutable collection."""

import re
from collections.abc import Iterator, Set

from ddms_server.heap.languages.java.lines import known_calls as known
from ddms_server.heap.languages.java.lines.code.program import (
    CONSTRUCTOR,
    INITIALIZER,
    Program,
    Site,
)
from ddms_server.heap.languages.java.lines.uses import Use
from protocol.java_code.flow import Step, Value

MOST_MAKERS = 12  # steps are followed back from what is stored, as along a chain of `append`s

_SETTER = re.compile(r"set[A-Z].*|.*_\$eq|access\$.*")


class Assignments:
    """Judges the steps that give a holder's variable a new value.

    `given_holder` are the steps that have the holder's old value among their inputs.
    """

    def __init__(self, program: Program, given_holder: Set[Site], *, is_chain: bool) -> None:
        self._program, self._given_holder, self._is_chain = program, given_holder, is_chain

    def uses(self, put: Site) -> Iterator[Use]:
        """Yield the use that an assignment makes of the holder; in a setter, one for each call."""
        stored = put.step.inputs[-1]
        is_parameter = len(stored) == 1 and min(stored) < 0
        is_in_setter = is_parameter and _SETTER.fullmatch(put.method.name)
        callers = self._program.callers(put.method) if is_in_setter else []
        calls = [each for each in callers if len(each.step.inputs) > ~min(stored)]
        if not calls:
            yield self._use(put, stored)
        for call in calls:
            yield self._use(call, call.step.inputs[~min(stored)])

    def _use(self, site: Site, stored: Value) -> Use:
        makers = self._program.flow(site.method).makers_of(stored)
        actions = {each.action for each in makers}
        if site.method.name in (CONSTRUCTOR, INITIALIZER) and not self._is_chain:
            return Use(site, "uses")
        if actions == {"null"} and len(stored) == 1:
            return Use(site, "uses" if site.method.name == CONSTRUCTOR else "removes")
        if self._is_chain:
            is_relinked = actions == {"get"} or site.method.name == CONSTRUCTOR
            return Use(site, "uses" if is_relinked else "adds", is_sure="new" in actions)
        for step in self._made_from_holder(site, makers):
            name = step.member.name
            if step.action == "text" or name in known.COPY_WITH_MORE or name == "append":
                return Use(site, "adds")
            if name in known.COPY_WITH_FEWER:
                return Use(site, "removes")
        return Use(site, "uses")

    def _made_from_holder(self, site: Site, makers: list[Step]) -> Iterator[Step]:
        """Yield the steps that take the holder as an input, among these and what they work on."""
        flow, found = self._program.flow(site.method), list(makers)
        for step in found:
            if Site(site.method, step) in self._given_holder:
                yield step
            if step.action == "call" and step.inputs and len(found) < MOST_MAKERS:
                found += flow.makers_of(step.inputs[0])
