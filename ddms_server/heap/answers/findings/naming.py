"""A share's name, how it is held, and its path in one line."""

from collections import Counter
from dataclasses import replace
from itertools import chain, pairwise

from ddms_server.heap.answers.findings.choosing import Share
from ddms_server.heap.answers.findings.contents import FindingContents
from ddms_server.heap.answers.findings.keys import is_one_object, largest_entry
from ddms_server.heap.answers.findings.piles import Piles
from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.identities import identity_of
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.paths import link_to, short_steps
from ddms_server.heap.holders.words import Link, is_lasting
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.holder_names import HolderName, Term

KEYS_SAMPLED = 16  # finding each one's key searches its map
QUOTED = ('["', "['")  # how a key that is text begins
MOST_BESIDE = 2  # more would make the name too long to read
LEAST_IN_FIELDS = 0.4  # of a share; with less, it is spread over the owner, which says it better


class Naming:
    """`route` is the one that the name begins with: the owner, or a field or an entry in it.

    If the `weights` are growth, `new_members` has how many members each route has gained.
    """

    def __init__(
        self, owners: Owners, share: Share, weights: Array, new_members: Array | None = None
    ) -> None:
        self.contents = FindingContents(owners, share, weights)
        self._owners, self._share, self._weights = owners, share, weights
        self._line, self._main = self.contents.line, self.contents.main
        self._holder = owners.holder(self._line[0])
        self._piles = Piles(owners, weights, new_members)
        self._fields, self._beside = self._telling_fields()
        self.route, self.name = self._route_and_name()
        self._own_links = self._link_of_lone_thread()
        for route, link in self._own_links.items():
            if link.holder and self.name.container == owners.holder(route).term:
                self.name = replace(self.name, container=link.holder.term)

    def identity(self) -> str:
        """Return the holder's identity. A linked list has the same whichever end holds more."""
        ends = map(self._owners.name, filter(self._owners.is_chain, self._share.owners))
        return min(map(identity_of, ends), default=identity_of(self.name))

    def how(self) -> str | None:
        """Return what there is to add to the name. It tells of no variable that the name lacks."""
        owners, hows = self._owners, []
        for depth, route in enumerate(owners.routes.lineage(self._line[-1])):
            link, is_named = self._link(route), route in (self._line[0], *self._fields)
            if link.how and (is_named or not depth or (route in self._line and not link.holder)):
                hows.append(link.how)
        if key := self._common_key():
            hows.append(f"each keeps it under {key}")
        if heaps := owners.words.heaps_of(owners.routes.sample_of(self._line[0], KEYS_SAMPLED)):
            hows.append(heaps)
        return "; ".join(dict.fromkeys(hows)) or None

    def short_steps(self) -> list[Term]:
        """Return the path to the main members; for functions, on to the variable that they keep."""
        owners, end = self._owners, self._main
        if owners.words.is_function(owners.link(end).node):
            below = self._line[self._line.index(end) + 1 :]
            end = next((route for route in below if owners.link(route).holder), self._line[-1])
        end = max(end, self.route, key=self._line.index)
        links = [self._with_key(route) for route in owners.routes.lineage(end)]
        return short_steps(owners.words, links)

    def _link(self, route: int) -> Link:
        return self._own_links.get(route) or self._owners.link(route)

    def _link_of_lone_thread(self) -> dict[int, Link]:
        """Return a link for the route of a pool's threads, if one of them has what is named."""
        owners, routes = self._owners, self._owners.routes
        top = routes.lineage(self.route)[0]
        if top == self.route or routes.counts[top] == 1 or owners.has_many(self.route):
            return {}
        link = owners.words.lone_thread_link(int(routes.largest[self.route]))
        return {top: link} if link else {}

    def _with_key(self, route: int) -> Link:
        """Return the route's link. If one entry has it all, a telling key follows its map."""
        link = self._link(route)
        key = link.suffix or ""
        is_telling = link.is_key and key.startswith(QUOTED) and is_lasting(key)
        if not is_telling or not link.written or link.written.name.endswith(key):
            return link
        if not is_one_object(self._owners, route, self._weights):
            return link
        return link._replace(written=Term(f"{link.written}{key}"))

    def _telling_fields(self) -> tuple[list[int], list[int]]:
        """Return the fields on the way to the main pile, and the fields of the other piles."""
        weights = self._weights
        fields = self._piles.fields(self._line)
        if fields and self._is_told_by_keys(fields[-1]):
            fields.pop()
        if not fields or self._holder.kind == "thread":
            return fields, []
        beside = list[int]()
        for line in self.contents.side_lines():
            apart = [route for route in self._piles.fields(line) if route not in self._line]
            if apart and fields[-1] not in line:
                beside.append(apart[0])
        beside = beside[:MOST_BESIDE]
        if weights[[fields[-1], *beside]].sum() >= LEAST_IN_FIELDS * weights[self._line[0]]:
            return fields, beside
        return [route for route in fields if self._origin(route) >= self._holder.origin], []

    def _is_told_by_keys(self, field: int) -> bool:
        """Return whether the owner's keys spell a field of the platform, as `bus._events.tick`."""
        if self._origin(field) != Origin.PLATFORM or not self._can_have_keys():
            return False
        return largest_entry(self._owners, self._line, self._weights).route >= field

    def _can_have_keys(self) -> bool:
        return self._holder.kind == "variable" or self._holder.term.kind == "local"

    def _route_and_name(self) -> tuple[int, HolderName]:
        """Return the route that is named, and the name."""
        fields = self._fields
        if fields and self._holder.kind == "thread":  # as a thread that is alone would have it
            route, *fields = fields
            threads = replace(self._holder.term, of=None)  # a local tells what they run
            name = HolderName(self._term(route), container=threads)
        else:
            route, name = self._keyed_owner()
        inside = [self._term(field) for field in reversed(fields)]
        beside = [term for term in map(self._term, self._beside) if term not in inside]
        if fields:
            route, inside[0] = self._keyed_field(fields[-1])
        name = self._with_own_noun(replace(name, inside=inside, beside=beside))
        return route, _with_each_package_once(name)

    def _keyed_owner(self) -> tuple[int, HolderName]:
        """Return the owner's name with the keys that lie above any field, and their route."""
        owners, line = self._owners, self._line
        way = line[: line.index(self._fields[0])] if self._fields else line
        route, keys = largest_entry(
            owners, way if self._can_have_keys() else line[:1], self._weights
        )
        name = owners.name(line[0])
        variable = self._with_package(name.variable, line[0])
        return route, replace(name, variable=variable, keys=keys, through=self._reached_through())

    def _keyed_field(self, field: int) -> tuple[int, Term]:
        """Return the field's term with the keys to its largest entry, and the route of that."""
        term = self._term(field)
        if term.kind != "name":
            return field, term
        way = self._line[self._line.index(field) :]
        route, keys = largest_entry(self._owners, way, self._weights)
        return route, replace(term, name=term.name + "".join(keys))

    def _reached_through(self) -> Term | None:
        """Return a variable above the owner that its name needs besides its container, if any.

        That is the field that has the helper in which it is, or else where a library's way begins.
        """
        owners, owner = self._owners, self._line[0]
        container, above = owners.name(owner).container, None
        if owners.is_in_helper(owner):
            upwards = map(owners.variable, owners.routes.lineage(owner)[-2::-1])
            above = next((each.term for each in upwards if each), None)
        elif not container and self._holder.origin == Origin.LIBRARY:
            # The platform's variables, such as `process`, lead to a library only by chance.
            first = next(filter(None, map(owners.variable, owners.routes.lineage(owner))), None)
            if first and first.origin == Origin.LIBRARY:
                above = owners.name(owner, from_root=True).container
        return None if above == container else above

    def _term(self, field: int) -> Term:
        holder = self._owners.link(field).holder
        assert holder
        return self._with_package(holder.term, field)

    def _with_package(self, variable: Term, route: int) -> Term:
        """Return the variable with its library's package, unless its name begins with that."""
        package = self._owners.package(route)
        is_news = package and not variable.name.startswith(f"{package}.")
        return replace(variable, package=package) if is_news else variable

    def _origin(self, route: int) -> Origin:
        holder = self._owners.link(route).holder
        return holder.origin if holder else Origin.PLATFORM

    def _with_own_noun(self, name: HolderName) -> HolderName:
        """Return the name. If no variable in it is the program's, it begins with what is."""
        origins = [self._holder.origin, *map(self._origin, self._fields)]
        if Origin.OWN in origins or self._holder.kind == "scope":
            return name
        if (node := self._telling_node()) is None:
            return name
        words = self._owners.words
        if _is_mentioned(noun := words.noun(node), name):
            return name
        if words.origin(node) == Origin.LIBRARY:
            noun = replace(noun, package=words.package(node) or None)
        return replace(name, inside=[noun, *name.inside])

    def _telling_node(self) -> int | None:
        """Return the program's first function on the line, or else a main member of its class.

        What the runtime itself holds, as it does timers, may be told by a library's function too.
        """
        words, main = self._owners.words, self._owners.link(self._main).node
        nodes = [self._owners.link(route).node for route in self._line]
        candidates = [*filter(words.is_function, nodes), main]
        own = (node for node in candidates if words.origin(node) == Origin.OWN)
        is_runtimes = self._holder.origin == Origin.PLATFORM or self._holder.term.kind == "runtime"
        functions = filter(words.is_function, nodes if is_runtimes else [])
        foreign = (node for node in functions if words.origin(node) == Origin.LIBRARY)
        return next(chain(own, foreign), None)

    def _common_key(self) -> str | None:
        """Return the key under which each of many maps has it, as sessions have an attribute."""
        owners = self._owners
        for above, route in pairwise(self.contents.line_to_main):
            link = owners.link(route)
            if link.is_key and owners.has_many(above) and not link.is_per_thread:
                sample = owners.routes.sample_of(route, KEYS_SAMPLED)
                keys = Counter(link_to(owners.words, node).suffix for node in sample)
                is_common = keys[link.suffix] > max(1, len(sample) / 4)
                if is_common and str(link.suffix).startswith(QUOTED):
                    return link.suffix
        return None


def _with_each_package_once(name: HolderName) -> HolderName:
    """Return the name, in which a package follows only the first of its fields."""
    told = set[str | None]()

    def once(term: Term) -> Term:
        is_told = term.package in told
        told.add(term.package)
        return replace(term, package=None) if is_told else term

    inside, beside = list(map(once, name.inside)), list(map(once, name.beside))
    return replace(name, inside=inside, beside=beside, variable=once(name.variable))


def _is_mentioned(noun: Term, name: HolderName) -> bool:
    """Return whether a name has the noun already, as `Cart.items` has `Cart`."""
    terms = [*name.inside, name.variable, *filter(None, [name.container])]
    terms += [term.of for term in terms if term.of]
    if noun.kind != "name":
        return noun in terms
    functions = [term.place.function for term in terms if term.place]
    return any(noun.name in text for text in [*(t.name for t in terms), *functions, *name.keys])
