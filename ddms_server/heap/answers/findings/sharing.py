"""Finding the other variables that hold a share's objects. All of them must let go."""

from collections import Counter
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from ddms_server.heap.answers.findings.keys import MOST
from ddms_server.heap.answers.findings.naming import Naming
from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.words import Holder
from ddms_server.heap.index.routes import Tier
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.holder_names import HolderName, Term

SAMPLE = 16  # objects vote; looking up each one's referrers reads the dump
MOST_REFERRERS = 8  # of one object; what has more is known to all, and held by none of them
MOST_FOUND = 2  # more would make the name too long to read


class OtherHolder(NamedTuple):
    """A variable and its owner. `field` is a foreign one that has the objects on its behalf."""

    owner: int
    holder: Holder
    field: Term | None


def other_holders(owners: Owners, naming: Naming, weights: Array) -> list[OtherHolder]:
    """Return the other variables that hold most of a named share's objects.

    Another name for an object above the named one does not count: it lets go with the first.
    """
    owner = naming.contents.line[0]
    if owners.holder(owner).kind == "scope":
        return []
    least = (1 - MOST) * weights[owner]
    line = [route for route in naming.contents.line if weights[route] >= least]
    # Variables of one name in several files count as one, since a reader cannot tell them apart.
    named = {str(link.holder.term) for link in owners.links(line[-1]) if link.holder}
    top = naming.route if naming.route in line else owner
    for route in line[line.index(top) :]:
        if (own := owners.link(route).holder) and own.kind == "root":
            continue  # to let go of it would free nothing
        found = dict[str, OtherHolder]()
        for other in _holders_beside(owners, route, top):
            if other.field or other.owner != owner:
                found.setdefault(str(other.field or other.holder.term), other)
        if news := [other for words, other in found.items() if words not in named]:
            return news[:MOST_FOUND]
    return []


def with_others(name: HolderName, owner: int, others: list[OtherHolder]) -> HolderName:
    """Return the name with the other holders: the owner's own fields, and the other variables."""
    inside = {each.name for each in (*name.inside, *name.beside)}
    fields = [each.field for each in others if each.field and each.owner == owner]
    beside = [*name.beside, *(field for field in fields if field.name not in inside)]
    variables = [_term(each) for each in others if each.owner != owner]
    by_words = {str(each): each for each in (*name.co_holders, *variables)}
    by_words.pop(str(replace(name.variable, package=None)), None)
    return replace(name, beside=beside if name.inside else [], co_holders=[*by_words.values()])


def _term(other: OtherHolder) -> Term:
    if not other.field:
        return other.holder.term
    return Term(other.field.name, "enclosed", of=other.holder.term)


def _holders_beside(owners: Owners, route: int, top: int) -> list[OtherHolder]:
    """Return the variables that hold most of the route's members by a way that avoids `top`."""
    routes = owners.routes
    has_many = owners.has_many(route)
    sample = routes.sample_of(route, SAMPLE) if has_many else [int(routes.largest[route])]
    votes = Counter[OtherHolder]()
    for node in sample:
        sources = owners.objects.index.referrers.of(node)[:MOST_REFERRERS].tolist()
        outside = [each for each in sources if _is_another_way(owners, each, node, top=top)]
        if len(sample) == 1 and not owners.words.is_collection(node):
            # Libraries merely know it, as a session knows its engine.
            outside = [each for each in outside if _is_own_variable(owners, each, node)]
        holders = {_holder_through(owners, source, node, top=top) for source in outside}
        votes.update(sorted(holders, key=str))
    common = (other for other, count in votes.most_common() if 2 * count >= len(sample))
    return [other for other in common if _is_telling(other, of_many=len(sample) > 1)]


def _is_another_way(owners: Owners, source: int, node: int, *, top: int) -> bool:
    """Return whether the source would keep the node for good, if `top` let go."""
    routes = owners.routes
    if source == routes.holders[node] or routes.holders[source] < 0:
        return False
    if owners.words.is_cleaner(source):
        return False
    route = routes.route_of(source)
    if routes.tiers[route] >= Tier.SOFT or top in routes.lineage(route):
        return False
    # What the plan leads to from another object, as from a weak key, lives only as long as that.
    is_led_to = routes.holders[node] != owners.objects.graph.root
    return not (is_led_to and routes.name_of_reference_to(node))


def _holder_through(owners: Owners, source: int, node: int, *, top: int) -> OtherHolder:
    """Return who would be named if the node's path led through the source.

    A field of the platform's is named only if it is in the same object as the field of `top`.
    """
    parents = owners.routes.parents
    owner, holder = owners.owner_through(source, node)
    lineage = owners.routes.lineage(owners.routes.route_of(source))
    below = lineage[lineage.index(owner) + 1 :] if owner in lineage else []
    fields = []
    for route in takewhile(lambda route: not owners.has_many(int(parents[route])), below):
        variable, is_beside_top = owners.variable(route), parents[route] == parents[top]
        if variable and (variable.origin == Origin.LIBRARY or is_beside_top):
            fields.append(variable.term)
    return OtherHolder(owner, holder, fields[-1] if fields else None)


def _is_telling(other: OtherHolder, *, of_many: bool) -> bool:
    """Return whether to name it. One object is often known to a library, or to a method, too."""
    holder = other.holder
    if not of_many:
        return holder.kind == "variable" and holder.origin == Origin.OWN and not other.field
    if holder.kind == "local":
        return holder.origin == Origin.OWN
    return holder.kind == "variable" and holder.origin >= Origin.LIBRARY


def _is_own_variable(owners: Owners, source: int, node: int) -> bool:
    holder = owners.routes.of_node[source] >= 0 and owners.words.link(source, source, node).holder
    return bool(holder and holder.origin == Origin.OWN)
