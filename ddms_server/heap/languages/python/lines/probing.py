"""Describing a holder to the agent, which watches the lengths of its containers."""

from ddms_server.heap.holders.leads import Lead
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.index.routes import ROOT_ROUTE
from ddms_server.model.lines import Line
from ddms_server.model.probes import PythonProbe

MOST_CONTAINERS = 16  # each is measured before every line that the program runs
MOST_SAMPLED = 64  # of the objects that pile up, to find their containers by
LONGEST_WAY = 200  # objects; a linked list is not followed to its end


def probe_of(lead: Lead, lines: list[Line]) -> PythonProbe | None:
    """Return the probe for a holder, or None if it has neither containers nor lines."""
    owners = lead.owners
    found = [each for way in (lead.way, *lead.side_ways) for each in _containers(lead, way)]
    containers = list(dict.fromkeys(found))[:MOST_CONTAINERS]
    way = {node for each in containers for node in _holders_of(owners, each)}
    # The agent may only be able to count a line's runs, and not every call gets to an inner line.
    functions = {line.function for line in lines}
    direct = [line for line in lines if line.through not in functions]
    changing = [line for line in direct if line.kind in ("adds", "removes")]
    if not containers and not changing:
        return None
    return PythonProbe(
        lines=changing,
        container_ids=list(map(owners.objects.id_of, containers)),
        way_ids=sorted(map(owners.objects.id_of, way)),
    )


def _containers(lead: Lead, way: list[int]) -> list[int]:
    """Return the containers of the way's first route that has gained members."""
    owners, routes, new_members = lead.owners, lead.owners.routes, lead.new_members
    piles = (r for r in way if new_members is not None and new_members[r] and routes.counts[r] > 1)
    pile = next(piles, None)
    if pile is None:  # it may gain the same object again and again, or bytes
        return [int(routes.largest[lead.named])] if way is lead.way else []
    found = (_container_of(owners, each) for each in routes.sample_of(pile, MOST_SAMPLED))
    return [each for each in found if each is not None]


def _container_of(owners: Owners, member: int) -> int | None:
    """Return the longest collection on a member's path, up to the route above its own."""
    routes, objects = owners.routes, owners.objects
    above = int(routes.parents[routes.route_of(member)])
    lengths = {}
    for node in _holders_of(owners, member):
        if objects.class_name(node) in objects.part_titles:
            continue  # only a dump has the items of a defaultdict, say, apart from their owner
        lengths[node] = objects.entry_count(node) or 0
        if routes.of_node[node] == above:
            break
    longest = max(reversed(lengths), key=lengths.__getitem__, default=None)
    return longest if above != ROOT_ROUTE and longest is not None and lengths[longest] else None


def _holders_of(owners: Owners, node: int) -> list[int]:
    """Return the objects on a node's path, from the nearest up to a root."""
    holders, root = owners.routes.holders, owners.objects.graph.root
    found: list[int] = []
    while 0 <= (node := int(holders[node])) != root and len(found) < LONGEST_WAY:
        found.append(node)
    return found
