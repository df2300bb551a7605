"""The path from a root to an object, without the insides of collections."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from ddms_server.heap.holders.places import NO_PLACES, Places
from ddms_server.heap.holders.root_names import LOCAL
from ddms_server.heap.holders.words import Link, Words
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.results import Step
from ddms_server.model.holder_names import Term

FOLD_FROM = 4  # members of one route in a path; fewer are as quickly read one by one
MOST_WRITTEN = 6  # steps of a short path, which should fit on a line
_GAP, _BLANK = Term("..."), Term("")


def link_to(words: Words, node: int) -> Link:
    """Return the last link of the path to a node that has been reached."""
    routes, root = words.routes, words.objects.graph.root
    holders, of_node = routes.holders.data, routes.of_node.data
    member = last_part = holders[node]
    if member == root:
        return words.root_link(node, routes.name_of_reference_to(node) or "unknown")
    while of_node[member] < 0:
        member = holders[member]
    return words.link(member, last_part, node)


def links_to(words: Words, node: int) -> list[tuple[Link, int]]:
    """Return a path's links, each with a count. Above 1, it is the last of that many repeats."""
    routes, root = words.routes, words.objects.graph.root
    holders, upwards = routes.holders.data, [node]
    while (holder := holders[upwards[-1]]) != root:
        upwards.append(holder)
    nodes = np.array(upwards)[::-1]
    is_kept = routes.of_node[nodes] >= 0
    is_kept[-1] = True  # it may be a part
    nodes = nodes[is_kept]
    their_routes, found, at = routes.of_node[nodes], [], 0
    while at < len(nodes):
        found.append((link_to(words, int(nodes[at])), 1))
        repeats = np.flatnonzero(their_routes[at:] == their_routes[at])
        if len(repeats) >= FOLD_FROM:
            at += repeats[-1]
            found.append((link_to(words, int(nodes[at])), len(repeats) - 1))
        at += 1
    return found


def path_to(words: Words, node: int, places: Places = NO_PLACES) -> list[Step]:
    """Return the steps from a root to a node that has been reached."""
    objects = words.objects
    return [
        Step(
            via=link.in_source or link.via,
            class_=objects.label(link.node),
            id=hex(objects.id_of(link.node)),
            count=count,
            is_field=depth > 0 and not link.via.startswith(("[", LOCAL)),
            place=places.of_code(link.node),
            title=objects.title_for(objects.label(link.node)),
        )
        for depth, (link, count) in enumerate(links_to(words, node))
    ]


def short_steps(words: Words, links: Sequence[Link]) -> list[Term]:
    """Return a path in short. A long one keeps its start, its end, and the program's variables."""
    links = [link for link in links[:-1] if link.written not in (None, _BLANK)] + [links[-1]]
    own = [at for at, link in enumerate(links) if _is_own(link)]
    by_worth = [*own[:1], *own[::-1], 0, *range(len(links) - 1, 0, -1)]
    kept = list(dict.fromkeys(by_worth))[:MOST_WRITTEN]
    steps = [link.written if at in kept else _GAP for at, link in enumerate(links)]
    unrepeated = [step for step, _ in groupby(steps) if step and step != _BLANK]
    return [*unrepeated, words.noun(links[-1].node)]


def _is_own(link: Link) -> bool:
    return link.holder is not None and link.holder.origin == Origin.OWN
