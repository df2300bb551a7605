"""Climbing from a line through the functions that call it, to the program's own call."""

from collections.abc import Iterator

from ddms_server.heap.languages.javascript.lines import habits, scopes, spots
from ddms_server.heap.languages.javascript.lines.mentions import Mentions
from ddms_server.heap.languages.javascript.lines.program import Program
from ddms_server.heap.languages.javascript.lines.spots import MEMBER, Site, Spot
from ddms_server.heap.languages.javascript.lines.syntax import FUNCTIONS
from ddms_server.heap.languages.javascript.lines.trails import names_of
from ddms_server.heap.objects.origins import Origin

MOST_CLIMBED = 40  # functions, in all; a library's inside is seldom more than five calls deep

# Times the weight of the line that is climbed from.
PROVEN = 0.9  # the call is of that very function, or of a method of an object on the way
NAMESAKE = 0.65  # it is of a method with the same name
INTO_PACKAGE = 0.4  # it is of anything that was imported from the line's package
OWN_CALLER = 0.5  # the line is in the program's own code, and so is the likelier one to change

# Methods that so many objects have that their name alone tells nothing.
_COMMON = habits.ADDING | habits.REMOVING | habits.GETTING
_COMMON |= {"on", "once", "emit", "then", "catch", "next", "has", "call", "apply", "toString"}


class Callers:
    """Finds the program's own calls that lead to a holder's sites.

    `home` has the scripts that the heap connects with the holder. `known_calls` are the names in
    the calls of methods of the objects on the way to its pile.
    """

    def __init__(
        self, program: Program, mentions: Mentions, *, home: list[int], known_calls: list[Spot]
    ) -> None:
        self._program, self._mentions = program, mentions
        self._home, self._known_calls = home, known_calls

    def of(self, site: Site) -> list[Site]:
        """Return the program's own calls that lead to a site, each with the calls in between."""
        is_own = self._program.is_own(site.spot)
        found, seen = list[Site](), set[Spot]()
        pending: list[tuple[Spot, tuple[Spot, ...], bool]] = [(site.spot, (), True)]
        for spot, between, is_sure in pending:
            function = self._named_function_of(spot)
            if not function or function in seen or len(seen) >= MOST_CLIMBED:
                continue
            seen.add(function)
            for word, is_proven in self._calls_of(function):
                if not self._program.is_own(word):
                    if self._program.how_often_run(word) != 0:
                        pending.append((word, (*between, word), is_sure and is_proven))
                    continue
                share = (PROVEN if is_proven else NAMESAKE) * (OWN_CALLER if is_own else 1)
                kind = site.kind if site.kind == "adds" and is_proven and is_sure else "uses"
                through = spots.function_name_at(spot) or word.text
                found.append(Site(word, kind, site.weight * share, through, (*between, word)))
        return found if found or is_own else self._calls_into_library(site)

    def _named_function_of(self, spot: Spot) -> Spot | None:
        """Return the innermost function round a spot that is not merely some call's argument."""
        return next((each for each in spot.around(FUNCTIONS) if not spots.call_with(each)), None)

    def _calls_of(self, function: Spot) -> Iterator[tuple[Spot, bool]]:
        """Yield the name in each call of a function, and whether it is surely that function's."""
        name = spots.name_of(function)
        for use in self._by_variables(function, name):
            if spots.call_of(use):
                yield spots.last_word(use) or use, True
        if not name or name.text == "exports":
            return
        yield from ((each, True) for each in self._known_calls if each.text == name.text)
        is_common = name.text in _COMMON or len(name.text) <= 2
        scripts = [function.script_id] if is_common else self._program.near([function.script_id])
        for word in self._program.words(name.text, scripts):
            member = word.whole_of("property", MEMBER)
            if member and spots.call_of(member):
                is_of_this = member.text_of("object") == "this"
                is_beside = is_of_this and word.script_id == function.script_id
                if is_beside or not is_common:
                    yield word, is_beside

    def _by_variables(self, function: Spot, name: Spot | None) -> Iterator[Spot]:
        """Yield the mentions of the variables that have a function, in any script."""
        if name and name.type in ("identifier", "type_identifier"):
            yield from scopes.references_to(name)
        closure = self._program.closure_of(function)
        for each in names_of(self._program.objects, closure) if closure is not None else ():
            if each.kind != "property":
                yield from (mention.spot for mention in self._mentions.of(each))

    def _calls_into_library(self, site: Site) -> list[Site]:
        """Return the program's calls into a site's package, or into one that may be using that."""
        packages = map(self._program.package_of, [site.spot.script_id, *self._home])
        for package in filter(None, dict.fromkeys(packages)):
            if calls := list(self._calls_into(package, weight=site.weight * INTO_PACKAGE)):
                return calls
        return []

    def _calls_into(self, package: str, *, weight: float) -> Iterator[Site]:
        """Yield the program's calls of whatever it has imported from a package."""
        program = self._program
        own = [each for each in program.near([]) if program.origin_of(each) == Origin.OWN]
        for word in program.words(package, own):
            for variable in _variables_given(word):
                for use in scopes.references_to(variable):
                    callee = use.whole_of("object", MEMBER) or use
                    if spots.call_of(callee):
                        called = spots.last_word(callee) or use
                        yield Site(called, "uses", weight, through=package)


def _variables_given(package: Spot) -> Iterator[Spot]:
    """Yield the variables that are declared by the `import` or `require` with a package's name."""
    statement = next(package.around(frozenset({"import_statement", "variable_declarator"})), None)
    if package.type != "string_fragment" or not statement:
        return
    pending = statement.children[:1]
    for each in pending:
        if each.type in ("identifier", "shorthand_property_identifier_pattern"):
            yield each
        pending += each.children[-1:] if each.type == "import_specifier" else each.children
