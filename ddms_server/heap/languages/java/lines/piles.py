"""What piles up in a holder, and how well a step of the code fits that."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.languages.java import origins
from ddms_server.heap.languages.java.class_names import without_address
from ddms_server.heap.languages.java.lines.code.program import (
    CONSTRUCTOR,
    INITIALIZER,
    Program,
    Site,
)
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.origins import Origin
from protocol.java_code.classes import Method, class_in, types_in
from protocol.java_code.flow import Flow, Step, Value, parameter_types

DEEPEST = 4  # references below a collection: an entry may wrap a task, which wraps a lambda
MOST_ROUTES = 24  # at each depth
LEAST_SHARE = 0.05  # of the pile; what is rarer came from another line
MOST_INGREDIENTS = 40  # steps are followed back from a call
SHORTEST_TEXT = 3  # characters of a literal, if finding it in a key is to mean anything
LONGEST_TEXT = 300

# What each sign adds to a step's weight. A class that only the program has says the most.
SAME_CLASS, SAME_TEXT, RELATED_CLASS, IN_LOOP = 3.0, 2.0, 1.0, 0.3
OTHER_CLASS, ONLY_CONSTANTS, RUNS_ONCE, ALWAYS_CLOSED = -3.0, -2.0, -4.5, -2.0
FURTHER_SIGNS = 0.1  # of their weights, which is only enough to settle a tie

_SAY_NOTHING = ("java.lang.Object", "java.lang.String")
_CLOSING = ("close", "closeFinally")  # the latter is in Kotlin's `use`
_PLACEHOLDERS = re.compile(r"[\1\2]|%[\d.]*\w|\{\d*\}")


@dataclass
class Pile:
    """The objects that pile up in a holder, as clues to the line that adds them.

    `signs` has the names of classes and running methods, with what each adds to a weight. `classes`
    are those of the objects, the outermost first, and `texts` are some of their strings.
    """

    signs: dict[str, float] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)

    def add_sign(self, name: str, weight: float) -> None:
        if name not in _SAY_NOTHING:
            self.signs[name] = max(weight, self.signs.get(name, 0))


def pile_of(owners: Owners, program: Program, tops: list[int], amounts: Array) -> Pile:
    """Return the pile in these routes and below them. `amounts` counts each route's objects."""
    objects, routes, pile = owners.objects, owners.routes, Pile()
    assert isinstance(objects, JavaObjects)
    most = max([1, *amounts[tops].tolist()])
    layer = np.array(tops, np.int64)
    for _ in range(DEEPEST):
        layer = layer[amounts[layer] >= LEAST_SHARE * most]
        layer = layer[np.argsort(-amounts[layer], kind="stable")][:MOST_ROUTES]
        for route in layer.tolist():
            share = min(1.0, amounts[route] / most)
            _add(pile, objects, program, int(routes.largest[route]), strength=(1 + share) / 2)
        layer = np.flatnonzero(np.isin(routes.parents, layer))
    return pile


def _add(pile: Pile, objects: JavaObjects, program: Program, node: int, *, strength: float) -> None:
    name = objects.class_name(node)
    pile.classes.append(name)
    pile.texts += filter(None, [objects.text(node, LONGEST_TEXT)])
    is_telling = origins.of_java_class(name) != Origin.PLATFORM and not name.endswith("[]")
    pile.add_sign(without_address(name), strength * (SAME_CLASS if is_telling else RELATED_CLASS))
    for above in filter(program.class_path.class_file, program.ancestors(name)[1:]):
        pile.add_sign(above, strength * RELATED_CLASS)
    for thread in np.flatnonzero(objects.stacks.thread_nodes == node).tolist():
        for frame in objects.stack_reader.stack(thread):
            if origins.of_java_class(frame.function) != Origin.PLATFORM:
                pile.add_sign(frame.function, SAME_CLASS)
                pile.add_sign(frame.function.rpartition(".")[0], RELATED_CLASS)


def likeness(program: Program, site: Site, pile: Pile) -> float:
    """Return how much of what a step passes on is found in the pile; 0 if nothing is."""
    flow = program.flow(site.method)
    sources = _ingredients(flow, site.step)
    names = {name for source in sources for name in _names_of(site, flow, source)}
    *further, best = sorted([0, *(pile.signs.get(name, 0) for name in names)])
    steps = flow.makers_of(frozenset(sources))
    literals = (step.member.name for step in steps if step.action == "text")
    parts = [part for each in literals for part in _PLACEHOLDERS.split(each)]
    telling = [part for part in parts if len(part) >= SHORTEST_TEXT]
    has_text = any(part in text for part in telling for text in pile.texts)
    return best + FURTHER_SIGNS * sum(further) + SAME_TEXT * has_text


def weight_of(program: Program, site: Site, pile: Pile) -> float:
    """Return the evidence that a step has made the pile. It is negative if it speaks against."""
    flow = program.flow(site.method)
    weight = max(likeness(program, site, pile), _likeness_of_result(site, flow, pile))
    arguments = site.step.arguments
    if not weight and arguments and _is_made_as_another(flow, arguments[-1], pile):
        weight += OTHER_CLASS
    if arguments and all(_is_constant(flow, each) for each in arguments):
        weight += ONLY_CONSTANTS
    if _is_always_closed(flow, site.step):
        weight += ALWAYS_CLOSED
    if flow.is_in_loop(site.step):
        weight += IN_LOOP
    elif site.method.name in (INITIALIZER, "main") and site.step.action != "lambda":
        weight += RUNS_ONCE
    return weight


def _likeness_of_result(site: Site, flow: Flow, pile: Pile) -> float:
    """Return how strongly a call's result suggests that it fills the holder; 0 if not at all.

    It does if it is of the class that piles up, since a registry keeps what it makes.
    """
    returned = site.step.action == "call" and class_of(site.method, flow, site.step.offset)
    others = (name for name in pile.classes if origins.of_java_class(name) != Origin.PLATFORM)
    outermost = next(others, None)
    return pile.signs.get(outermost, 0) if outermost and returned == outermost else 0


def _ingredients(flow: Flow, step: Step) -> list[int]:
    """Return where a step's arguments come from, and what those are made of, nearest first."""
    found = [source for value in step.arguments or step.inputs for source in sorted(value)]
    for source in found:
        if source < 0 or len(found) > MOST_INGREDIENTS:
            continue
        parts = {each for value in _parts_of(flow, flow.steps[source]) for each in value}
        found += sorted(parts.difference(found))
    return found


def _parts_of(flow: Flow, maker: Step) -> list[Value]:
    """Return what an object is made from: a call's inputs, or what a new one is filled with."""
    if maker.action not in ("new", "array"):
        return [] if maker.action == "get" else list(maker.inputs)
    users = (user for user, position in flow.users_of(maker.offset) if position == 0)
    filling = (each for each in users if each.action == "store" or each.member.name == CONSTRUCTOR)
    return [value for step in filling for value in step.arguments]


def _names_of(site: Site, flow: Flow, source: int) -> Iterator[str]:
    """Yield what is known of an object: its class, and for a lambda the method that it runs."""
    if source >= 0 and (maker := flow.steps[source]).action == "lambda":
        yield f"{site.class_name}$$Lambda"
        yield f"{maker.member.owner}.{maker.member.name}"
    elif name := class_of(site.method, flow, source):
        yield name


def class_of(method: Method, flow: Flow, source: int) -> str | None:
    """Return the class that an object in a method is made as, or declared to have."""
    if source < 0:
        return class_in(parameter_types(method)[~source])
    maker = flow.steps[source]
    if maker.action == "new":
        return maker.member.owner
    return class_in(types_in(maker.member.type)[1] if maker.action == "call" else maker.member.type)


def _is_made_as_another(flow: Flow, value: Value, pile: Pile) -> bool:
    makers = flow.makers_of(value)
    is_new = len(makers) == len(value) > 0 and all(each.action == "new" for each in makers)
    return is_new and all(each.member.owner not in pile.classes for each in makers)


def _is_always_closed(flow: Flow, step: Step) -> bool:
    """Return whether a step's result is closed in a `finally`, which compilers write out twice."""
    users = flow.users_of(step.offset)
    return sum(user.member.name in _CLOSING for user, _ in users) > 1


def _is_constant(flow: Flow, value: Value) -> bool:
    makers = flow.makers_of(value)
    are_literals = all(each.action in ("text", "constant") and not each.inputs for each in makers)
    return len(makers) == len(value) > 0 and are_literals
