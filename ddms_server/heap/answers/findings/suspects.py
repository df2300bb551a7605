"""The few variables that explain a heap."""

from collections import Counter

from ddms_server.heap.answers.findings.choosing import Share, shares
from ddms_server.heap.answers.findings.contents import FindingContents
from ddms_server.heap.answers.findings.naming import MOST, Naming
from ddms_server.heap.answers.findings.sharing import other_holders
from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.paths import path_to
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.results import Held

MOST_SUSPECTS = 5
SUSPECT_SHARE = 0.05
# What is the platform's alone must be this large to be listed beside what is not.
PLATFORM_SHARE, PLATFORM_BYTES = 0.1, 2 << 20
MOST_SIZED, SIZED_SHARE = 40, 0.005
SIZED_DOWN_TO = 16 << 10


def suspects(owners: Owners) -> list[Held]:
    """Largest first, by the bytes in the heap and outside it."""
    routes = owners.routes
    weights = routes.heap_bytes + routes.native_bytes
    found = shares(owners, weights, int(weights[0] * SUSPECT_SHARE))
    for share in found:
        _join_other_holders(owners, share, found, weights)
    found.sort(key=lambda share: -share.total(weights))
    telling = [share for share in found if _is_telling(owners, share, weights)]
    return [_described(owners, share, weights) for share in (telling or found)[:MOST_SUSPECTS]]


def holder_sizes(owners: Owners) -> tuple[dict[str, int], int]:
    """The bytes of small holders too, by name; and what any that is left out has at most."""
    weights = owners.routes.heap_bytes + owners.routes.native_bytes
    least = int(weights[0] * SIZED_SHARE)
    # A holder too small for a share counts with the one above it. So that this does not differ
    # between a small heap and a large one, the shares are made finer than those that are kept.
    finer = shares(owners, weights, min(least, SIZED_DOWN_TO))
    found, sizes = [share for share in finer if share.total(weights) >= least], Counter[str]()
    for share in found[:MOST_SIZED]:
        name = Naming(owners, FindingContents(owners, share, weights), weights).name()
        sizes[name] += share.total(weights)
    return dict(sizes), found[MOST_SIZED].total(weights) if len(found) > MOST_SIZED else least


def _join_other_holders(owners: Owners, share: Share, found: list[Share], weights: Array) -> None:
    """Another holder's share is taken out of `found`, unless it has objects of its own to show."""
    contents = FindingContents(owners, share, weights)
    least = (1 - MOST) * weights[contents.line[0]]
    line = [route for route in contents.line if weights[route] >= least]
    for owner, holder in other_holders(owners, line, Naming(owners, contents, weights).route):
        share.other_holders.append(holder.name)
        for other in found[found.index(share) + 1 :]:
            is_its_share = owner in other.owners and owners.holder(owner) == holder
            if is_its_share and not FindingContents(owners, other, weights).is_programs():
                share.join(other)
                found.remove(other)


def _is_telling(owners: Owners, share: Share, weights: Array) -> bool:
    if share.total(weights) >= max(PLATFORM_SHARE * weights[0], PLATFORM_BYTES):
        return True
    links = owners.links(FindingContents(owners, share, weights).main)
    origins = [link.holder.origin for link in links if link.holder and link.holder.is_variable]
    origins += [owners.words.origin(link.node) for link in links[1:][-1:]]
    return any(origin > Origin.PLATFORM for origin in origins)


def _described(owners: Owners, share: Share, weights: Array) -> Held:
    objects, routes, contents = (
        owners.objects,
        owners.routes,
        FindingContents(owners, share, weights),
    )
    naming = Naming(owners, contents, weights)
    node, how = int(routes.largest[naming.route]), naming.how()
    variables = [owners.holder(route).name for route in share.owners] + share.other_holders
    names = [naming.name(), *list(dict.fromkeys(variables))[1:]]
    if len(names) > 1:
        how = "; ".join(filter(None, (how, "each holds the same objects")))
    return Held(
        id=hex(objects.id_of(node)),
        class_=objects.label(node),
        retained_bytes=share.total(routes.heap_bytes),
        instances=int(routes.counts[naming.route] - routes.repeats[naming.route]),
        native_bytes=share.total(routes.native_bytes),
        path=path_to(owners.words, node),
        holds=contents.rows(),
        name=" and ".join(names),
        how=how,
        summary=contents.summary(),
        samples=contents.samples(),
        short_path=naming.short_path(),
        allocated_at=contents.allocated_at(),
    )
