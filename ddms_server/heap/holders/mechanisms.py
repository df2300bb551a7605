"""What a language's table of mechanisms is made of, and what its proofs may read.

A finding's *line* is the routes from a root to where most of its bytes lie. A rule names the class
that must be at one `Stop` of the line. Its proof then reads a few objects there.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Generic, TypeVar

from ddms_server.heap.index.routes import Tier
from ddms_server.heap.objects.interface import Objects, Ref, Value
from ddms_server.model.mechanism import Mechanism

ItsObjects = TypeVar("ItsObjects", bound=Objects)

MANY = 20  # a healthy program seldom has so many hooks, or callbacks on one object
SAMPLE = 48  # objects are read for a proof: enough to find `MANY` that differ
MOST = 0.75  # of a sample must bear a sentence out, since a few are always in passing
FURTHEST_KEY = 64  # references from a value to its key; the search ends there, to stay quick


@dataclass
class Stop:
    """One route on the way from a root to a finding's bytes, as a rule's proof sees it.

    `node` is the member through which the way goes on to the next stop, `below`. `piles_up` says
    that the route has many members, and in a `diff`, more than it had.
    """

    objects: Objects
    route: int
    node: Ref
    piles_up: bool
    below: "Stop | None"

    @cached_property
    def sample(self) -> list[Ref]:
        """Return an even sample of the route's members. This takes a pass over all nodes."""
        return list(map(Ref, self.objects.index.routes.sample_of(self.route, SAMPLE)))

    def through(self, *fields: str) -> "Stop | None":
        """Return the stop that the line reaches by these fields; None if it goes another way."""
        stop = self
        for field in fields:
            if not stop.below or stop.below.field != field:
                return None
            stop = stop.below
        return stop

    @cached_property
    def field(self) -> str:
        """Return the name of the reference by which the stop above holds this one."""
        routes = self.objects.index.routes
        member, first_part = holding_member(self.objects, int(routes.largest[self.route]))
        return self.objects.edge_name(member, first_part)

    def onwards(self) -> Iterator["Stop"]:
        """Yield this stop, and those below it."""
        stop: Stop | None = self
        while stop:
            yield stop
            stop = stop.below

    def is_pile_of(self, test: Callable[[Ref], bool]) -> bool:
        """Return whether the members pile up, and most of them pass the test."""
        return self.piles_up and are_most(map(test, self.sample))


@dataclass(frozen=True)
class Rule(Generic[ItsObjects]):
    """How to recognise a mechanism: the classes to look `at`, and the `proof` to run on them.

    A `*` in the name of a class stands for any text.
    """

    at: Sequence[str]
    proof: Callable[[ItsObjects, Stop], bool]
    mechanism: Mechanism


@dataclass(frozen=True)
class MechanismTable(Generic[ItsObjects]):
    """A language's rules. `classes_of` gives the names of a node's class and of its bases."""

    classes_of: Callable[[ItsObjects, Ref], Sequence[str]]
    rules: Sequence[Rule[ItsObjects]]


def holding_member(objects: Objects, node: int) -> tuple[int, int]:
    """Return the nearest holder of a node that is a route's member or the root, and its next step.

    Insides, such as a map's table, are skipped on the way up. The next step is the topmost of
    those, or the node itself if there are none.
    """
    routes, root = objects.index.routes, objects.graph.root
    holders, of_node = routes.holders.data, routes.of_node.data  # quicker, along a list's links
    holder = holders[node]
    while holder != root and of_node[holder] < 0:
        holder, node = holders[holder], holder
    return holder, node


def are_most(outcomes: Iterable[bool]) -> bool:
    """Return whether there are any outcomes, and most of them are true."""
    listed = list(outcomes)
    return bool(listed) and sum(listed) >= MOST * len(listed)


def first_entries(objects: Objects, collection: Value) -> list[tuple[Ref | None, Ref]]:
    """Return the first keys and values of a collection, where the value is an object."""
    contents = objects.contents(collection) if type(collection) is Ref else None
    entries = islice(contents.entries(0), SAMPLE) if contents else ()
    return [
        (key if type(key) is Ref else None, value) for key, value in entries if type(value) is Ref
    ]


def is_crowded(stop: Stop | None) -> bool:
    """Return whether the stop is a collection with many entries, and the next stop piles up."""
    if not stop or not stop.below or not stop.below.piles_up:
        return False
    return len(first_entries(stop.objects, stop.node)) >= MANY


def is_long_chain(first: Value, next_of: Callable[[Ref], Value]) -> bool:
    """Return whether a linked list has many links."""
    link = first
    for _ in range(MANY):
        if type(link) is not Ref:
            return False
        link = next_of(link)
    return True


def holds_strongly(objects: Objects, *, value: Value, key: Value) -> bool:
    """Return whether the path that keeps a key alive leads through the value, by strong links."""
    routes = objects.index.routes
    if type(key) is not Ref or type(value) is not Ref or routes.holders[key] < 0:
        return False
    if routes.tiers[routes.route_of(key)] >= Tier.SOFT:
        return False
    node = int(key)
    for _ in range(FURTHEST_KEY):
        if node in (value, objects.graph.root):
            break
        node = int(routes.holders[node])
    return node == value


def have_made_up_names(objects: Objects, names: Iterable[Value]) -> bool:
    """Return whether most of the texts have a digit, as one does that is made from an id."""
    texts = (objects.text(name, 200) if type(name) is Ref else None for name in names)
    return are_most(any(map(str.isdigit, text or "")) for text in texts)
