"""Which variable on a path is the one to blame.

Going down from the root, each variable takes the blame from the one before, unless the programmer
knows that one better, as they know their own better than a library's. The fields inside a
collection take it from no variable. That ends at the first route with many members, since what
piles up there is the doing of the variable above it.
The route that the variable leads to is the *owner* of all the routes that it is blamed for.
"""

from collections.abc import Set
from typing import NamedTuple

from ddms_server.heap.holders.collection_classes import is_collection_class, is_helper_class
from ddms_server.heap.holders.paths import link_to
from ddms_server.heap.holders.words import MAP_KEY, Holder, Link, Words, is_lasting
from ddms_server.heap.index.routes import ROOT_ROUTE
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.holder_names import HolderName, Term

MANY = 1.6  # times the bytes of a route's largest member; two that are about equal count as many
MANY_REPEATS = 8  # links make a chain; fewer may be wrappers round each other
REACH = 4  # variables of libraries, after which the program's is too far away to be blamed
PACKAGE_WORDS = 3  # tell a library, as `com.fasterxml.jackson` does; the rest is its own layout


class _Blame(NamedTuple):
    """The variable to blame so far. `passed` counts the variables since the owner's."""

    owner: int
    holder: Holder
    passed: int = 0
    is_final: bool = False


class Owners:
    """The routes in `piles` count as having many members, though one may hold most of the bytes."""

    def __init__(self, words: Words, piles: Set[int] = frozenset()) -> None:
        self._piles = piles
        self.words, self.objects, self.routes = words, words.objects, words.routes
        self._links: dict[int, Link] = {}
        self._blames = {ROOT_ROUTE: _Blame(ROOT_ROUTE, Holder(Term(""), Origin.PLATFORM, "scope"))}

    def link(self, route: int) -> Link:
        """Return the link that leads to the route's largest object."""
        if route not in self._links:
            self._links[route] = link_to(self.words, int(self.routes.largest[route]))
        return self._links[route]

    def links(self, route: int) -> list[Link]:
        return list(map(self.link, self.routes.lineage(route)))

    def spread(self, route: int) -> float:
        """Return how many members the route would have if all were as large as its largest."""
        routes = self.routes
        is_in_chain = any(map(self.is_chain, routes.lineage(route)))
        if is_in_chain or not routes.largest_bytes[route]:  # a chain's first holds all the others
            return float(routes.counts[route])
        return float(routes.heap_bytes[route] / routes.largest_bytes[route])

    def has_many(self, route: int) -> bool:
        return route != ROOT_ROUTE and (route in self._piles or self.spread(route) >= MANY)

    def is_chain(self, route: int) -> bool:
        """Return whether the route's members hold each other, as a linked list's do."""
        return bool(self.routes.repeats[route] >= MANY_REPEATS)

    def blamable(self, route: int) -> Holder | None:
        """Return what has the route's members, unless it is a passing key or in a collection."""
        link = self.link(route)
        holder, suffix = link.holder, link.suffix or ""
        if suffix.startswith("[") and not is_lasting(suffix):
            return None
        if not holder or holder.origin == Origin.OWN or (node := self._instance(route)) is None:
            return holder
        is_inside = is_collection_class(
            self.words.noun(node).name,
            package=self.words.package(node),
            is_platforms=holder.origin == Origin.PLATFORM,
        )
        return None if is_inside and holder.term.kind == "name" else holder

    def variable(self, route: int) -> Holder | None:
        """Return the variable that has the route's members, unless it is inside a collection."""
        holder = self.blamable(route)
        return holder if holder and holder.is_variable else None

    def is_in_helper(self, route: int) -> bool:
        """Return whether the route's field is of a class that serves many ends, as a queue does."""
        node = self._instance(route)
        return node is not None and is_helper_class(self.words.noun(node).name)

    def package(self, route: int) -> str:
        """Return the package that declares the route's variable, if that is a library's."""
        holder = self.link(route).holder
        if not holder or holder.origin != Origin.LIBRARY or not holder.is_variable:
            return ""
        upwards = (link.node for link in self.links(route)[-2::-1])
        words = self.words
        declaring = (n for n in upwards if words.is_scope(n) or not self._is_plain_collection(n))
        package = holder.package or next(map(words.package, declaring), "")
        return ".".join(package.split(".")[:PACKAGE_WORDS])

    def owner(self, route: int) -> int:
        return self._blame(route).owner

    def holder(self, route: int) -> Holder:
        return self._blame(route).holder

    def owner_through(self, referrer: int, node: int) -> tuple[int, Holder]:
        """Return the owner and variable to blame if the node's path led through the referrer."""
        blame = self._blame(self.routes.route_of(referrer))
        if not blame.is_final and self.routes.of_node[referrer] >= 0:
            blame = _after(blame, self.words.link(referrer, referrer, node), blame.owner)
        return blame.owner, blame.holder

    def name(self, route: int, *, from_root: bool = False) -> HolderName:
        """Return the variable to blame for the route, with a container if that says more.

        The container is the program's first variable on the path, or else a thread, or else the
        first variable. Unless the name is to be `from_root`, the last is left out if it is far
        away, if the owner's is the program's, or if it leads there by a map's key or a function.
        """
        owner, holder = self.owner(route), self.holder(route)
        links = self.links(owner)[:-1]
        above = [link.holder for link in links if link.holder]
        outer = [each for each in above if each.origin == Origin.OWN and each.kind != "scope"]
        outer += [each for each in above if each.kind == "thread"]
        variables = [each for each in above if each.is_variable]
        is_by_chance = any(
            each.via == MAP_KEY or self.words.is_function(each.node) for each in links
        )
        is_telling = len(variables) < REACH and holder.origin != Origin.OWN and not is_by_chance
        outer += variables if from_root or is_telling else []
        is_news = outer and not _is_told_by(holder.term, outer[0].term)
        return HolderName(holder.term, container=outer[0].term if is_news else holder.part_of)

    def nearest_variable(self, route: int) -> str:
        """Return in words the field that has the route's members, or their collection."""
        blame = self._blames[ROOT_ROUTE]
        for each in self.routes.lineage(route):
            blame = _after(blame, self.link(each), each)
        return str(blame.holder.term)

    def _instance(self, route: int) -> int | None:
        """Return the object above the route's; None for a root, a class, a module or a function."""
        if (above := int(self.routes.parents[route])) == ROOT_ROUTE:
            return None
        node = self.link(above).node
        return None if self.words.is_scope(node) or self.words.is_function(node) else node

    def _is_plain_collection(self, node: int) -> bool:
        return self.words.is_collection(node) and self.words.origin(node) == Origin.PLATFORM

    def _blame(self, route: int) -> _Blame:
        if route not in self._blames:
            blame = self._blame(int(self.routes.parents[route]))
            if not blame.is_final:
                if self.blamable(route) or not blame.holder.is_variable:
                    blame = _after(blame, self.link(route), route)
                blame = blame._replace(is_final=self.has_many(route))
            self._blames[route] = blame
        return self._blames[route]


def _is_told_by(variable: Term, container: Term) -> bool:
    """Return whether the variable's name begins with the container's, as `app.cache` does."""
    are_names = variable.kind == container.kind == "name"
    is_prefix = f"{variable.name}.".startswith(f"{container.name}.")
    return variable == container or (are_names and is_prefix)


def _after(blame: _Blame, link: Link, route: int) -> _Blame:
    """Return who is to blame once the path has taken one more link."""
    if not (holder := link.holder):
        return blame
    is_too_far = blame.passed >= REACH and holder.origin == Origin.LIBRARY
    if holder.origin >= blame.holder.origin or blame.holder.kind == "scope" or is_too_far:
        return _Blame(route, holder)
    return blame._replace(passed=blame.passed + 1)
