"""The few variables that explain a heap."""

from dataclasses import replace

from ddms_server.heap.answers.findings.choosing import Share, shares
from ddms_server.heap.answers.findings.contents import FindingContents
from ddms_server.heap.answers.findings.lines import LineFinder
from ddms_server.heap.answers.findings.mechanism import mechanism_of
from ddms_server.heap.answers.findings.naming import Naming
from ddms_server.heap.answers.findings.own_bytes import bytes_without_bookkeeping
from ddms_server.heap.answers.findings.sharing import OtherHolder, other_holders, with_others
from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.paths import path_to
from ddms_server.heap.holders.words import file_name
from ddms_server.heap.index.routes import Tier
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.results import Held, HolderSize
from ddms_server.model.holder_names import SourcePlace, path_words
from ddms_server.model.lines import Line

MOST_SUSPECTS, SUSPECT_SHARE = 5, 0.05  # more, or smaller ones, would hide those that matter
# What is the platform's alone must be this large to be listed beside what is not.
PLATFORM_SHARE, PLATFORM_BYTES = 0.1, 2 << 20
MOST_SIZED, SIZED_SHARE = 40, 0.005  # a trend must see a holder while it is still small
SIZED_DOWN_TO = 16 << 10  # a quarter of the least gain that a trend tells of


def suspects(owners: Owners, finder: LineFinder) -> list[Held]:
    """Return the largest holders, by their bytes in the heap and outside it."""
    routes = owners.routes
    weights = routes.heap_bytes + routes.native_bytes
    data_bytes = weights[0] - routes.bytes_in(Tier.CODE)  # code may dwarf a small program's data
    found = shares(owners, weights, int(data_bytes * SUSPECT_SHARE))
    # Joining takes later shares out of the list, which this loop then does not reach.
    joined = [(share, _join_other_holders(owners, share, found, weights)) for share in found]
    joined.sort(key=lambda each: -each[0].total(weights))
    joined.sort(key=lambda each: routes.tiers[each[0].owners[0]] == Tier.CODE)  # which goes last
    telling = [each for each in joined if _is_telling(owners, each[0], weights)]
    listed = (telling or joined)[:MOST_SUSPECTS]
    return [_described(owners, share, others, weights, finder) for share, others in listed]


def holder_sizes(owners: Owners) -> tuple[list[HolderSize], int]:
    """Return the largest holders with their sizes, and a size that no unlisted holder exceeds."""
    weights = bytes_without_bookkeeping(owners)
    least = int(weights[0] * SIZED_SHARE)
    # A holder too small for a share counts with the one above it. So that this does not differ
    # between a small heap and a large one, the shares are made finer than those that are kept.
    finer = shares(owners, weights, min(least, SIZED_DOWN_TO))
    found, sizes = [share for share in finer if share.total(weights) >= least], []
    for share in found[:MOST_SIZED]:
        naming = Naming(owners, share, weights)
        sizes.append(HolderSize(naming.identity(), str(naming.name), share.total(weights)))
    return sizes, found[MOST_SIZED].total(weights) if len(found) > MOST_SIZED else least


def _join_other_holders(
    owners: Owners, share: Share, found: list[Share], weights: Array
) -> list[OtherHolder]:
    """Return the other variables that hold the share's objects, and join their shares to it.

    Those shares are taken out of `found`, unless they have objects of their own to show.
    """
    holders = other_holders(owners, Naming(owners, share, weights), weights)
    for owner, holder, _ in holders:
        for other in found[found.index(share) + 1 :]:
            is_its_share = owner in other.owners and owners.holder(owner) == holder
            if is_its_share and not FindingContents(owners, other, weights).is_programs():
                share.join(other)
                found.remove(other)
    return holders


def _is_telling(owners: Owners, share: Share, weights: Array) -> bool:
    """Return whether a share is large, or has anything in it that is not the platform's."""
    if share.total(weights) >= max(PLATFORM_SHARE * weights[0], PLATFORM_BYTES):
        return True
    links = owners.links(FindingContents(owners, share, weights).main)
    origins = [link.holder.origin for link in links if link.holder and link.holder.is_variable]
    origins += [owners.words.origin(link.node) for link in links[1:][-1:]]
    return any(origin > Origin.PLATFORM for origin in origins)


def _described(
    owners: Owners, share: Share, others: list[OtherHolder], weights: Array, finder: LineFinder
) -> Held:
    objects, routes, naming = owners.objects, owners.routes, Naming(owners, share, weights)
    node, how, steps = int(routes.largest[naming.route]), naming.how(), naming.short_steps()
    joined = [owners.holder(route).term for route in share.owners[1:]]
    holder = with_others(replace(naming.name, co_holders=joined), share.owners[0], others)
    contents = naming.contents
    if holder.co_holders or holder.beside != naming.name.beside:
        how = "; ".join(filter(None, (how, "each holds the same objects")))
    mechanism = mechanism_of(objects, share, weights)
    lines = finder.lines(finder.lead(naming, share, mechanism=mechanism))
    return Held(
        id=hex(objects.id_of(node)),
        class_=objects.label(node),
        retained_bytes=share.total(routes.heap_bytes),
        instances=int(routes.counts[naming.route] - routes.repeats[naming.route]),
        native_bytes=share.total(routes.native_bytes),
        path=path_to(owners.words, node),
        holds=contents.rows(),
        name=str(holder),
        holder=holder,
        identity=naming.identity(),
        how=how,
        summary=contents.summary(),
        samples=contents.samples(),
        short_path=path_words(steps),
        short_steps=steps,
        allocated_at=next((_in_short(each) for each in lines if each.kind == "allocates"), None),
        mechanism=mechanism,
        lines=lines,
    )


def _in_short(line: Line) -> str:
    return str(SourcePlace(line.function, file_name(line.file), line.line, column=line.column))
