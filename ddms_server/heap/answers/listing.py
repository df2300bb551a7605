"""The objects of some classes, largest first."""

from ddms_server.heap.answers import lookup
from ddms_server.heap.answers.items import item
from ddms_server.heap.answers.paging import page_end
from ddms_server.heap.arrays import largest_first
from ddms_server.heap.objects.interface import Objects
from ddms_server.heap.results import Item, Page


def listing(
    objects: Objects, pattern: str, *, subclasses: bool, skip: int, top: int | None
) -> Page[Item]:
    kinds = lookup.kinds_meant(objects, pattern, subclasses=subclasses)
    nodes = objects.graph.nodes_of(kinds) if kinds else objects.renamed_instances(pattern.strip())
    if not kinds and not len(nodes):
        raise lookup.no_class(objects, pattern)
    order = largest_first(objects.index.tree.retained_of(nodes), page_end(len(nodes), skip, top))
    found = [item(objects, node) for node in nodes[order[skip:]].tolist()]
    notes = [] if len(nodes) else lookup.why_none(objects, kinds, pattern)
    if objects.caveat and any(each.length is not None for each in found):
        notes.append(objects.caveat)
    return Page(found, len(nodes), notes)
