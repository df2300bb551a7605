"""The lines of a finding: those that its language reads in the code, and those that allocated."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

from ddms_server.heap.answers.findings.choosing import Share
from ddms_server.heap.answers.findings.naming import Naming
from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.leads import CodeReader, Lead
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.shown_lines import MOST_LINES
from ddms_server.heap.languages.registry import language_of
from ddms_server.model.lines import Line, Place
from ddms_server.model.mechanism import Mechanism
from ddms_server.model.probes import Probe

MOST_TRACED = 48  # allocation stacks are enough to show the commonest


class LineFinder:
    """Finds the lines of one dump's findings. No code is read until a finding needs it."""

    def __init__(self, owners: Owners, files: CodeFiles) -> None:
        self._owners, self._files = owners, files

    def lead(
        self,
        naming: Naming,
        share: Share,
        *,
        mechanism: Mechanism | None,
        new_members: Array | None = None,
    ) -> Lead:
        """Return the routes that lead to a share, for its language to follow into the code."""
        lineage, contents = self._owners.routes.lineage, naming.contents
        side_ends = [line[-1] for line in contents.side_lines()] + share.owners[1:]
        return Lead(
            owners=self._owners,
            way=lineage(contents.line[-1]),
            owner=share.owners[0],
            named=naming.route,
            main=contents.main,
            side_ways=list(map(lineage, side_ends)),
            new_members=new_members,
            mechanism=mechanism,
        )

    def lead_to(self, route: int) -> Lead:
        """Return the lead to one route, whose objects are known to have leaked."""
        owner, way = self._owners.owner(route), self._owners.routes.lineage(route)
        return Lead(owners=self._owners, way=way, owner=owner, named=owner, main=route)

    def lines(self, lead: Lead) -> list[Line]:
        """Return a finding's lines, most telling first. Those of a redacted dump have no text."""
        in_code = self._reader.lines(lead)[:MOST_LINES] if self._reader else []
        if self._owners.objects.is_redacted:
            in_code = [replace(line, text=None) for line in in_code]
        if not (allocating := self._allocating_line(lead)):
            return in_code
        adding = [line for line in in_code if line.kind == "adds"]
        others = [line for line in in_code if line.kind != "adds"]
        return [*adding, allocating, *others]

    def probe_of(self, lead: Lead, lines: list[Line]) -> Probe | None:
        return self._reader.probe_of(lead, lines) if self._reader else None

    @cached_property
    def _reader(self) -> CodeReader | None:
        open_reader = language_of(self._owners.objects.runtime).code_reader
        return open_reader(self._owners, self._files) if open_reader else None

    def _allocating_line(self, lead: Lead) -> Line | None:
        """Return where most of the main members were made, or else most of what they hold."""
        words, routes = self._owners.words, self._owners.routes
        if not words.objects.is_traced:
            return None
        owned = lead.way_from_owner
        main_at = owned.index(lead.main)
        for route in owned[main_at:] + owned[:main_at][::-1]:
            stacks = map(words.objects.allocation_stack, routes.sample_of(route, MOST_TRACED))
            frames = [max(stack, key=words.origin_of_frame) for stack in stacks if stack]
            places = Counter((each.file, each.line, each.column, each.function) for each in frames)
            if len(frames) * 2 < min(routes.counts[route], MOST_TRACED):
                continue
            [((file, line, column, function), count)] = places.most_common(1)
            if file and line:
                place = Place(file, line, function, column=column)
                return place.as_line("allocates", evidence="sampled", count=count)
        return None
