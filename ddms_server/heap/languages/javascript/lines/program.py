"""The scripts of a program, searched and parsed only as far as its holders need."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from ddms_server.heap.languages.javascript import origins
from ddms_server.heap.languages.javascript.lines.script_text import ScriptText
from ddms_server.heap.languages.javascript.lines.spots import Spot
from ddms_server.heap.languages.javascript.lines.syntax import FUNCTIONS, Syntax, mentions_of
from ddms_server.heap.languages.javascript.source_maps.objects import MappedObjects
from ddms_server.heap.objects.origins import Origin

# These bound the work for all of a dump's holders to under a second, whatever the program's size.
MOST_PARSED = 1_200_000  # characters
MOST_SEARCHED = 300  # scripts for one name, of the program's own and again of its libraries'
MOST_WORDS = 200  # mentions of one name in one tree
LONGEST_WHOLE = 400_000  # characters; of a longer script, such as a bundle, parts are parsed
WIDE_PART = 60_000  # characters to each side of a function that the heap has led to
NARROW_PART = 3_000  # and of a mere mention
MOST_PARTS = 16  # for one name in one script

_FUNCTION_HEAD = re.compile(r"(async )?function[ *]*[\w$]*\s*$")
_HEAD_REACH = 80  # characters, which few names exceed


class Program:
    """A snapshot's scripts, and the syntax trees that have been made of them so far."""

    def __init__(self, objects: MappedObjects) -> None:
        self.objects, self._sources, self._names = objects, objects.sources, objects.scripts.names
        self._trees: dict[int, list[Syntax]] = {}
        self._closures: dict[int, dict[int, int]] = {}
        self._parsed = 0

    def name_of(self, script_id: int) -> str:
        return self._names.get(script_id, "")

    def origin_of(self, script_id: int) -> Origin:
        return origins.of_script(self.name_of(script_id))

    def is_own(self, spot: Spot) -> bool:
        """Return whether a spot is in the program's own code. A bundle has libraries' too."""
        if self.origin_of(spot.script_id) != Origin.OWN:
            return False
        mapped = self.objects.maps.of(spot.script_id)
        position = mapped.position_of(spot.start) if mapped else None
        return not position or position.original.origin == Origin.OWN

    def package_of(self, script_id: int) -> str:
        return origins.package_of_script(self.name_of(script_id))

    def script_named(self, name: str) -> int | None:
        return self._latest_scripts.get(name)

    def place_of(self, node: int) -> tuple[int, int] | None:
        """Return the script and the offset of a function, a suspended call or an object's class."""
        location = self.objects.scripts.location_of(node)
        if not location or not (script := self._sources.text_of(location.script_id)):
            return None
        offset = script.offset_of(location.line, location.column)
        return None if offset is None else (location.script_id, offset)

    def spot_of(self, node: int) -> Spot | None:
        """Return the syntax of a function or a class; the script's, for its top-level code."""
        if not (place := self.place_of(node)):
            return None
        script_id, offset = place
        if not (syntax := self._tree_at(script_id, offset, reach=WIDE_PART)):
            return None
        return Spot(script_id, syntax, syntax.function_at(offset) or syntax.root)

    def near(self, script_ids: Iterable[int]) -> list[int]:
        """Return the scripts to search: these, the rest of their packages, and the program's."""
        given = [each for each in script_ids if self.origin_of(each) != Origin.PLATFORM]
        folders = set(self.name_of(given[0]).split("/") if given else ())

        def distance(name: str) -> tuple[int, int, str]:
            return -len(folders.intersection(name.split("/"))), name.count("/"), name

        packages = set(map(self.package_of, given)) - {""}
        of_libraries = [name for each in packages for name in self._packages.get(each, [])]
        groups = (of_libraries, self._packages.get("", []))
        nearest = [name for each in groups for name in sorted(each, key=distance)[:MOST_SEARCHED]]
        names = set(map(self.name_of, given))
        others = [self._latest_scripts[name] for name in nearest if name not in names]
        return list(dict.fromkeys([*given, *others]))

    def words(self, word: str, script_ids: Iterable[int]) -> Iterator[Spot]:
        """Yield the names and the strings' contents in these scripts that are spelt like a word."""
        for script_id in script_ids:
            for tree in self.trees_with(word, script_id):
                yield from map(tree.at, islice(tree.syntax.words(word), MOST_WORDS))

    def trees_with(self, word: str, script_id: int) -> list[Spot]:
        """Return the roots of a script's trees that have a word, having parsed what is needed."""
        script = self._sources.mentions(script_id, word) and self._sources.text_of(script_id)
        if not script:
            return []
        offsets = (each.start() for each in mentions_of(word).finditer(script.text))
        found = (self._tree_at(script_id, each, NARROW_PART) for each in offsets)
        trees = [*islice(found, 1 if len(script.text) <= LONGEST_WHOLE else MOST_PARTS)]
        trees += self._trees.get(script_id, []) if trees else []
        return [Spot(script_id, each, each.root) for each in dict.fromkeys(trees) if each]

    def closure_of(self, function: Spot) -> int | None:
        """Return an object in the heap that is this function, if one is alive."""
        closures = self._closures_by_offset(function.script_id)
        starts = (each.start for each in (function.part("parameters"), function) if each)
        return next((closures[start] for start in starts if start in closures), None)

    def how_often_run(self, spot: Spot) -> int | None:
        """Return 0 if the function round a spot has not run lately, 2 if it has often, else 1.

        V8 compiles a function at its first call, and gives it a feedback vector after a few more.
        The answer is None if no object of the function is alive.
        """
        for depth, function in enumerate(spot.around(FUNCTIONS)):
            if (closure := self.closure_of(function)) is not None:
                if self._has_part(closure, "shared", "system / UncompiledData"):
                    return 0
                if self._has_part(closure, "feedback_cell", "system / FeedbackVector"):
                    return 2
                return None if depth else 1
        return None

    def _has_part(self, closure: int, field: str, prefix: str) -> bool:
        nodes = self.objects.nodes
        whole = nodes.inner(closure, field)
        parts = nodes.edges(whole).targets.tolist() if whole else []
        return any(nodes.name(each).startswith(prefix) for each in parts)

    @cached_property
    def _latest_scripts(self) -> dict[str, int]:
        """The id of each script by its name. A file that was loaded many times has many."""
        return {name: script_id for script_id, name in sorted(self._names.items())}

    @cached_property
    def _packages(self) -> dict[str, list[str]]:
        """The names of each package's scripts. The program's own are under the empty name."""
        packages, seen = dict[str, list[str]](), set[str]()
        for name in self._latest_scripts:
            file = name.partition("?")[0]
            if file not in seen and origins.of_script(name) != Origin.PLATFORM:
                seen.add(file)
                packages.setdefault(origins.package_of_script(name), []).append(name)
        return packages

    def _closures_by_offset(self, script_id: int) -> dict[int, int]:
        if script_id not in self._closures:
            script, rows = self._sources.text_of(script_id), self._sources.functions_in(script_id)
            _, firsts = np.unique(rows[:, 2] << 32 | rows[:, 3], return_index=True)
            self._closures[script_id] = {
                offset: node
                for node, _, line, column in rows[firsts].tolist()
                if script and (offset := script.offset_of(line, column)) is not None
            }
        return self._closures[script_id]

    def _tree_at(self, script_id: int, offset: int, reach: int) -> Syntax | None:
        """Return a tree that has an offset, unless too much has been parsed already."""
        script, trees = self._sources.text_of(script_id), self._trees.setdefault(script_id, [])
        if script is None:
            return None
        length, margin = len(script.text), reach // 4
        for tree in trees:
            if tree.start <= max(offset - margin, 0) and min(offset + margin, length) <= tree.end:
                return tree
        start, end = 0, length
        if length > LONGEST_WHOLE:
            start = self._start_of_part(script_id, script, offset - reach, reach=reach)
            end = min(offset + reach, length)
        if self._parsed + end - start > MOST_PARSED:
            return None
        self._parsed += end - start
        trees.append(Syntax(script, start, end))
        return trees[-1]

    def _start_of_part(self, script_id: int, script: ScriptText, latest: int, *, reach: int) -> int:
        """Return a place to begin parsing that is unlikely to be in a string or a comment.

        That is the beginning of a function that V8 knows, or else of a line, or of any function.
        """
        earliest, text = latest - reach, script.text
        if earliest <= 0:
            return 0
        known = [each for each in self._closures_by_offset(script_id) if earliest < each <= latest]
        for offset in reversed(known):
            if head := _FUNCTION_HEAD.search(text, max(offset - _HEAD_REACH, 0), offset):
                return head.start()
        starts = (text.rfind(mark, earliest, latest) for mark in ("\n", "function"))
        return next((each for each in starts if each >= 0), max(known, default=latest))
