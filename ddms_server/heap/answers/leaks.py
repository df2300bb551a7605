"""Objects whose life is over, and that are still strongly held."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ddms_server.heap.answers.findings.lines import LineFinder
from ddms_server.heap.answers.holdings import Holdings
from ddms_server.heap.holders.identities import identity_of, signature_of
from ddms_server.heap.holders.paths import links_to
from ddms_server.heap.index.routes import Tier
from ddms_server.heap.languages.registry import language_of
from ddms_server.heap.results import Held

MOST_WITH_LINES = 100  # each takes a search of the code, and nobody reads so many


def leaks(holdings: Holdings, finder: LineFinder) -> list[Held]:
    """Grouped by class and path. The program's come before the framework's, then the largest."""
    by_route: dict[tuple[int, str], list[int]] = {}
    for node, reason in _leaked(holdings).items():
        by_route.setdefault((holdings.routes.route_of(node), reason), []).append(node)
    groups: dict[str | None, Held] = {}
    members: dict[str | None, list[int]] = {}
    for (route, reason), nodes in by_route.items():
        leak = _described(holdings, nodes, reason)
        members.setdefault(leak.signature, []).extend(nodes)
        if (same := groups.setdefault(leak.signature, leak)) is not leak:
            same.instances += leak.instances
            same.retained_bytes += leak.retained_bytes
            same.native_bytes += leak.native_bytes
        elif len(groups) <= MOST_WITH_LINES:
            leak.lines = finder.lines(finder.lead_to(route))
    for signature, leak in groups.items():
        leak.holds = holdings.contents(np.array(members[signature]))
    least = language_of(holdings.objects.runtime).keepsake_bytes
    certain = [each for each in groups.values() if each.instances > 1 or _bytes_of(each) >= least]
    return sorted(certain, key=lambda each: (bool(each.known), -_bytes_of(each)))


def _bytes_of(leak: Held) -> int:
    return leak.retained_bytes + leak.native_bytes


def _leaked(holdings: Holdings) -> dict[int, str]:
    objects, routes = holdings.objects, holdings.routes

    def is_held(node: int) -> bool:
        return bool(
            routes.holders[node] >= 0 and routes.tiers[routes.route_of(node)] < Tier.PASSING
        )

    def held(found: Iterable[tuple[int, str]]) -> dict[int, str]:
        return {node: reason for node, reason in found if is_held(node)}

    language = language_of(objects.runtime)
    certain = held(language.finished(objects, is_held))
    inner = held(language.finished_parts(objects))
    return _outermost(holdings, inner, {*certain, *inner}) | certain


def _outermost(holdings: Holdings, found: dict[int, str], leaked: set[int]) -> dict[int, str]:
    """Those whose path leads through no other leak."""
    holders = holdings.routes.holders.data
    is_below = {holdings.graph.root: False} | dict.fromkeys(leaked, True)

    def is_below_leak(node: int) -> bool:
        passed = []
        while node not in is_below:
            passed.append(node)
            node = holders[node]
        is_below.update(dict.fromkeys(passed, is_below[node]))
        return is_below[node]

    return {node: reason for node, reason in found.items() if not is_below_leak(holders[node])}


def _described(holdings: Holdings, nodes: list[int], reason: str) -> Held:
    heap, native = holdings.retained_once(
        np.array(nodes), holdings.routes.routes_of(np.array(nodes))
    )
    node = nodes[(heap + native).argmax()]
    leak, links = holdings.of_one(node), [each for each, _ in links_to(holdings.owners.words, node)]
    language = language_of(holdings.objects.runtime)
    size = max(int(heap.sum()), language.pinned_bytes(holdings.objects, links))
    holder = holdings.owners.name(holdings.routes.route_of(node), from_root=True)
    return replace(
        leak,
        instances=len(nodes),
        retained_bytes=size,
        native_bytes=int(native.sum()),
        reason=reason,
        name=str(holder),
        holder=holder,
        identity=identity_of(holder),
        signature=signature_of(leak.class_, leak.short_steps),
        known=language.known_leak(holdings.objects, links),
    )
