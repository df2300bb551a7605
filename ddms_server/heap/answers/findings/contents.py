"""What lies in a share, by the program's own classes."""

from collections import Counter
from itertools import islice

import numpy as np

from ddms_server.heap.answers.findings.choosing import Share
from ddms_server.heap.arrays import Array, largest_first
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.index.routes import Tier
from ddms_server.heap.objects.interface import Ref, Unrecorded, Value
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.results import ClassRow, FunctionRow

# Lighter routes count with their parent, since looking at a route reads the dump.
SMALLEST_SHARE, MOST_ROUTES = 0.005, 2000
MAIN_SHARE = 0.15  # of the largest part; a smaller one would distract from it
MINOR = 0.03  # of the largest route; smaller ones do not add to the row of their class
MANY_MORE = 4  # times the members, for the entries to be named in place of their containers
MOST_ROWS, MOST_SAMPLES = 3, 3  # as many as fit on a line
MOST_SEARCHED = 12  # objects or fields are read for a sample; if those have no text, few do
NOTHING = ("None", "null", "undefined", "True", "False", "true", "false")


class FindingContents:
    """The objects of a share. `line` is the routes from its first owner down, by the heaviest.

    `main` is the one of them whose members are most of what it holds, and ends `line_to_main`.
    """

    def __init__(self, owners: Owners, share: Share, weights: Array) -> None:
        self._owners, self._words, self._routes = owners, owners.words, owners.routes
        self._weights, total = weights, share.total(weights)
        heavy = np.flatnonzero(weights >= max(total * SMALLEST_SHARE, 1))
        self._children: dict[int, list[int]] = {}
        for route in heavy[largest_first(weights[heavy], MOST_ROUTES)].tolist():
            if route and route not in share.others:
                self._children.setdefault(int(self._routes.parents[route]), []).append(route)
        self._least_on_line = MAIN_SHARE * weights[share.owners[0]]
        self.line = self._line_from(share.owners[0])
        self._bytes = Counter[int]()
        for owner in share.owners:
            self._attribute(owner, owner, share)
        self.main = max(self.line, key=self._bytes.__getitem__)
        self.line_to_main = self.line[: self.line.index(self.main) + 1]

    def side_lines(self) -> list[list[int]]:
        """Return the lines that leave the main one with a considerable part, heaviest first."""
        lines = [
            self.line[: depth + 1] + self._line_from(side)
            for depth, route in enumerate(self.line)
            for side in self._children.get(route, [])[1:]
            if self._weights[side] >= self._least_on_line
        ]
        return sorted(lines, key=lambda line: -self._weights[min({*line} - {*self.line})])

    def rows(self) -> list[ClassRow]:
        """Return the largest classes, each with the plain data and collections that it holds."""
        return [row for row, _ in self._rows()]

    def is_programs(self) -> bool:
        """Return whether the main members are many, and of the program's own class."""
        return self._is_own(self.main) and self._owners.has_many(self.main)

    def summary(self) -> str:
        """Return the contents in a line, such as `20,000 Order, in 40 ArrayList`."""
        held = [f"{row.instances:,} {noun}" for row, noun in self._rows()]
        if (container := self._container()) is None:
            return ", ".join(held)
        around = f"{self._routes.counts[container]:,} {self._words.noun(self._node(container))}"
        inside = [each for each in held if each != around]  # a large table has a row of its own
        return f"{', '.join(inside or held)}, in {around}"

    def samples(self) -> list[str]:
        """Return a few keys of the outermost collection; or else texts of what it holds."""
        objects, texts = self._words.objects, list[str | None]()
        for route in self.line_to_main:
            if route == self.main or self._has_many_entries(route):
                contents = objects.contents(self._node(route))
                entries = list(islice(contents.entries(0), MOST_SEARCHED)) if contents else []
                texts += [self._words.literal(key) for key, _ in entries]
                texts += [self._text_in(value) for _, value in entries if not any(texts)]
            if any(texts):
                break
        else:
            texts = [self._text_in(Ref(n)) for n in self._routes.members(self.main)[:MOST_SEARCHED]]
        telling = [text for text in dict.fromkeys(texts) if text and text not in NOTHING]
        return telling[:MOST_SAMPLES]

    def _line_from(self, route: int) -> list[int]:
        """Return the route and its heaviest descendants, as far as they are considerable."""
        line = [route]
        while below := self._children.get(line[-1]):
            if self._weights[below[0]] < self._least_on_line:
                break
            line.append(below[0])
        return line

    def _container(self) -> int | None:
        """Return the route of the nearest collections that have several main members each."""
        counts, above = self._routes.counts, self.line_to_main[:-1]
        fewer = (route for route in above[::-1] if 2 * counts[route] <= counts[self.main])
        return next((r for r in fewer if self._words.is_collection(self._node(r))), None)

    def _rows(self) -> list[tuple[ClassRow, str]]:
        words, rows = self._words, dict[str, tuple[ClassRow, str]]()
        largest, *others = self._bytes.most_common()
        considerable = [(route, size) for route, size in others if size > MINOR * largest[1]]
        for route, size in [largest, *considerable]:
            node = self._node(route)
            noun = str(words.noun(node))
            empty = (
                FunctionRow(noun, 0, 0, hex(words.objects.id_of(node)))
                if words.is_function(node)
                else ClassRow(words.objects.class_in_source(node), 0, 0)
            )
            row, _ = rows.setdefault(empty.name, (empty, noun))
            row.instances += int(self._routes.counts[route])
            row.shallow_bytes += size
        found = sorted(rows.values(), key=lambda each: -each[0].shallow_bytes)
        least = found[0][0].shallow_bytes * MAIN_SHARE
        return [each for each in found if each[0].shallow_bytes >= least][:MOST_ROWS] or found[:1]

    def _attribute(self, route: int, carrier: int, share: Share) -> None:
        """Give the route's own bytes to the `carrier` above it, or to itself if it says more."""
        if self._says_more(route, carrier):
            carrier = route
        children = self._children.get(route, [])
        others = [each for each in share.others if self._routes.parents[each] == route]
        self._bytes[carrier] += int(self._weights[route] - self._weights[children + others].sum())
        for child in children:
            self._attribute(child, carrier, share)

    def _says_more(self, route: int, carrier: int) -> bool:
        owners, counts = self._owners, self._routes.counts
        if self._is_own(route):
            return bool(counts[route] * MANY_MORE > counts[carrier] or not self._is_own(carrier))
        if self._routes.tiers[route] == Tier.SOFT != self._routes.tiers[carrier]:
            return True
        if not owners.has_many(carrier):
            return owners.has_many(route) or not self._is_own(carrier)
        return not self._is_own(carrier) and bool(counts[route] >= MANY_MORE * counts[carrier])

    def _is_own(self, route: int) -> bool:
        node = self._node(route)
        is_own = self._words.origin(node) == Origin.OWN
        is_one_scope = self._words.is_scope(node) and not self._owners.has_many(route)
        return is_own and not (is_one_scope or self._words.is_collection(node))

    def _has_many_entries(self, route: int) -> bool:
        return any(map(self._owners.has_many, self._children.get(route, [])))

    def _text_in(self, value: Value | Unrecorded) -> str | None:
        """Return a value's own text, or that of its first field that is a string."""
        words = self._words
        if type(value) is not Ref or words.is_function(value):
            return None
        if text := words.literal(value):
            return text
        fields = words.objects.fields(value)[:MOST_SEARCHED]
        nodes = (field.value for field in fields if type(field.value) is Ref)
        texts = (words.literal(node) for node in nodes if words.is_string(node))
        return next(filter(None, texts), None)

    def _node(self, route: int) -> int:
        return int(self._routes.largest[route])
