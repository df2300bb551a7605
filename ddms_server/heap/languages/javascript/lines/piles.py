"""Finding sites from the objects that pile up: where they are made, and what they are given to."""

from collections.abc import Iterator
from functools import cached_property

from ddms_server.heap.languages.javascript.lines import habits, scopes, spots
from ddms_server.heap.languages.javascript.lines.flows import REMOVAL, is_for_another_event
from ddms_server.heap.languages.javascript.lines.habits import Habit
from ddms_server.heap.languages.javascript.lines.program import Program
from ddms_server.heap.languages.javascript.lines.spots import MEMBER, Site, Spot
from ddms_server.heap.languages.javascript.lines.syntax import CLASSES, FUNCTIONS
from ddms_server.heap.languages.javascript.lines.trails import Trail, is_in_chain

MOST_DEPTH = 8  # links from the head of a pile, in which its function is looked for
MOST_ALIASES = 2  # through which a function is followed to the call that takes it

# The weights of sites, beside 1 for a line that adds to the collection that grows.
REGISTERED = 1.3  # it gives the platform's holder the very function that piles up there
PASSED = 0.6  # it gives that function to some other call
ONLY_WAY = 0.7  # it fills a holder of which the platform has only one
LINKED = 0.7  # it makes the links of a list; a line that sets the head may only move along that
MADE = 0.35  # it makes the objects that pile up
ALIKE = 0.3  # it makes a call of the kind that fills the holder, perhaps another holder
MATCHING = 1.25  # times the weight of a line that adds, if it is beside the making of what piles up


class Pile:
    """The objects that pile up in a holder, as clues to the lines that add them."""

    def __init__(self, program: Program, trail: Trail, home: list[int]) -> None:
        self._program, self._trail, self._home = program, trail, home
        self._nodes = program.objects.nodes

    def sites(self) -> Iterator[Site]:
        if self._function and self._nodes.type_name(self._function[0]) == "closure":
            yield from self._sites_of_closure(self._function[1])
        elif self._function:
            yield from self._awaits_in(self._function[1])
        weight = LINKED if self._is_linked_list() else MADE
        yield from (Site(each, "allocates", weight) for each in self._constructions)
        if self._trail.habit == habits.MODULES:
            yield from self._evictions()

    def guesses(self) -> Iterator[Site]:
        """Yield the calls that fill or empty holders of this kind, which may be other holders."""
        if not (habit := self._trail.habit):
            return
        is_led = self._function is not None and habit.takes_callbacks
        is_narrow = is_led or habit == habits.MODULES
        scripts = self._home[:1] if is_narrow else self._program.near(self._home)
        combining = ("race", "any") if habit == habits.REACTIONS and not is_led else ()
        for name in (*combining, *habit.adds, *habit.removes):
            for word in self._program.words(name, scripts):
                call = spots.call_of(spots.expression_of(word))
                if call and not is_for_another_event(call, habit, self._trail.event):
                    yield from self._site_of_call(word, call, habit)

    def is_made_beside(self, spot: Spot) -> bool:
        """Return whether the function round a spot also makes the objects that pile up."""
        function = spots.function_of(spot)
        made = [*self._constructions, *(self._function[1:] if self._function else ())]
        return bool(function and any(function.covers(each.script_id, each.start) for each in made))

    @cached_property
    def _function(self) -> tuple[int, Spot] | None:
        """The first function or suspended call in the pile that has source, and that source."""
        objects = self._program.objects
        for node in self._trail.pile[:MOST_DEPTH]:
            for each in (node, *self._callbacks_of(node)):
                is_function = self._nodes.type_name(each) == "closure"
                is_function = is_function or self._nodes.inner(each, "function") is not None
                spot = self._program.spot_of(each) if is_function else None
                if spot and spot.type in FUNCTIONS and self._is_one_of_many(node):
                    return each, spot
            if objects.scripts.location_of(node) and self._program.place_of(node):
                break  # an object of the program's, whose functions are its own business
        return None

    def _is_linked_list(self) -> bool:
        pile, objects = self._trail.pile, self._program.objects
        return bool(pile) and not self._trail.habit and is_in_chain(objects, pile[0])

    def _is_one_of_many(self, node: int) -> bool:
        routes = self._program.objects.index.routes
        return bool(routes.counts[routes.route_of(node)] > 1)

    def _callbacks_of(self, node: int) -> list[int]:
        """Return the callbacks in a wrapper such as a timer. They may be too small for the way."""
        nodes = self._nodes
        found = [nodes.property(node, field) for field in habits.CALLBACK_FIELDS]
        context = nodes.inner(node, "context")
        found.append(context and nodes.inner(context, "extension"))  # the call that awaits
        return [each for each in found if each] if self._trail.habit else []

    @cached_property
    def _constructions(self) -> list[Spot]:
        """The names in the `new` expressions for the class of the pile's first objects."""
        first = self._trail.pile[:1]
        place = self._program.place_of(first[0]) if first else None
        if not place or self._nodes.type_name(first[0]) != "object":
            return []
        scripts = self._program.near([place[0], *self._home])
        words = self._program.words(self._nodes.name(first[0]), scripts)
        return [
            each
            for each in words
            if spots.expression_of(each).whole_of("constructor", "new_expression")
        ]

    def _sites_of_closure(self, function: Spot) -> Iterator[Site]:
        habit = self._trail.habit
        for call in self._calls_given(function, MOST_ALIASES):
            word = spots.last_word(spots.callee_of(call)) or call
            if habit and is_for_another_event(call, habit, self._trail.event):
                continue
            if habit and word.text in habit.adds:
                yield Site(word, "adds", REGISTERED, through=word.text)
            elif habit and word.text in habit.removes:
                yield Site(word, "removes", REMOVAL * MATCHING)
            else:
                yield Site(word, "uses", PASSED)
        if (
            not function.whole_of("value", "export_statement")
            and function.type != "method_definition"
        ):
            yield Site(function, "allocates", MADE)

    def _calls_given(self, value: Spot, aliases: int) -> Iterator[Spot]:
        """Yield the calls that are given a function: itself, bound, or under its name."""
        member = value.whole_of("object", MEMBER)
        if call := spots.call_with(value):
            if spots.last_name(spots.callee_of(call)) not in ("call", "apply", "bind"):
                yield call
            if spots.call_with(call):  # as in `on("data", debounce(f))`
                yield from self._calls_given(call, 0)
        elif member and spots.last_name(member) == "bind" and (bound := spots.call_of(member)):
            yield from self._calls_given(bound, aliases)
        elif (parent := value.parent) and parent.type in spots.WRAPPERS:
            yield from self._calls_given(parent, aliases)
        elif aliases and (name := spots.name_of(value)):
            for use in self._uses_of(name):
                yield from self._calls_given(use, aliases - 1)

    def _uses_of(self, name: Spot) -> list[Spot]:
        if name.type == "identifier":
            return scopes.references_to(name)
        within = next(name.around(CLASSES), None)
        words = name.syntax.words(name.text, within=within.node if within else None)
        members = (name.at(each).whole_of("property", MEMBER) for each in words)
        return [each for each in members if each and each.part("property") != name]

    def _awaits_in(self, function: Spot) -> Iterator[Site]:
        """Yield the places where a call may be suspended. A snapshot does not say at which."""
        keywords = function.syntax.words("await", within=function.node)
        awaits = [
            each for each in map(function.at, keywords) if spots.function_of(each) == function
        ]
        is_sure = len(awaits) == 1 and self._trail.habit == habits.REACTIONS
        for each in awaits:
            yield Site(each, "adds", REGISTERED, "await") if is_sure else Site(each, "uses", PASSED)

    def _evictions(self) -> Iterator[Site]:
        """Yield each `delete require.cache[...]`, after which a module is loaded once more."""
        for word in self._program.words("require.cache", self._program.near(self._home)):
            deletion = next(word.around(frozenset({"unary_expression"})), None)
            if deletion and deletion.text_of("operator") == "delete":
                yield Site(word, "uses", PASSED)

    def _site_of_call(self, word: Spot, call: Spot, habit: Habit) -> Iterator[Site]:
        first = spots.string_in(next(iter(spots.arguments_of(call)), None))
        is_named = habit.has_events and first is not None
        is_own = self._program.is_own(word)
        if word.text in habit.removes:
            if is_named or habit.is_single:
                yield Site(word, "removes" if habit.is_single else "uses", REMOVAL * ALIKE)
        elif spots.runs_once(call) or _loads_once(word.text, first):
            return
        elif habit.is_single or habit == habits.MODULES:
            yield Site(word, "adds", ONLY_WAY, through=word.text)
        elif is_named or word.text in habits.COMBINING:
            yield Site(word, "uses", PASSED)
        elif self._function is None or not habit.takes_callbacks:
            yield Site(word, "uses", ALIKE if is_own else ALIKE * ALIKE)


def _loads_once(function: str, module: str | None) -> bool:
    """Return whether a call names a module that stays cached. A required file may be evicted."""
    if module is None or function not in ("import", "require"):
        return False
    return function == "import" or not module.startswith((".", "/"))
