"""All that is known of one object."""

import re
from dataclasses import replace
from itertools import count, islice

import numpy as np

from ddms_server.heap.answers import items, lookup
from ddms_server.heap.answers.holdings import Holdings
from ddms_server.heap.answers.paging import page_end
from ddms_server.heap.arrays import Array, largest_first, where
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.paths import links_to, path_to
from ddms_server.heap.holders.places import Places
from ddms_server.heap.holders.words import ANY_ENTRY, Words
from ddms_server.heap.objects.interface import Contents, Field, Objects
from ddms_server.heap.results import NamedItem, Pair, PlainField, Shown, Step

LONGEST_TEXT = 1 << 20
MOST_HELD_CLASSES = 5
MOST_NAMESAKES = 5
STAND_INS = (
    "Since the dump is redacted, one object may stand for all the small numbers, characters, "
    "booleans or enum constants of its class."
)
PARTIAL = (
    "The dump is partial. An object that it lacks is marked (missing). This one may have more "
    "entries and referrers in the missing part."
)
UNKNOWN_LENGTH = "Its length is unknown: its small integers cannot be told from unused room."
_SLOT = re.compile(r"\[\d+]")


def show(owners: Owners, places: Places, what: str | int, *, skip: int, top: int | None) -> Shown:
    objects = owners.objects
    node, *namesakes = lookup.objects_meant(objects, what)
    tree, holdings = objects.index.tree, Holdings(owners)
    place, own = int(tree.places[node]), items.item(objects, node, LONGEST_TEXT)

    def page(total: int) -> slice:
        return slice(skip, page_end(total, skip, top))

    fields, contents = objects.fields(node), objects.contents(node)
    if contents and contents.length is None:
        own = replace(own, length=sum(1 for _ in contents.entries(0)))
    entry_count = (contents.length or own.length or 0) if contents else 0
    referrers, strong_count = _referrers(objects, node)
    children = tree.children(place) if own.reachable else np.zeros(0, int)
    largest = children[largest_first(tree.retained[children], page(len(children)).stop)[skip:]]
    has_dominator = own.reachable and tree.parents[place]
    notes = [objects.caveat] if objects.caveat and (fields or contents) else []
    if contents and contents.may_hide_entries:
        notes.append(UNKNOWN_LENGTH)
    if objects.is_partial:
        notes.append(PARTIAL)
    if objects.is_redacted:
        notes.append(STAND_INS)
    if owners.words.is_function(node):  # whose noun says where it is defined
        notes.append(f"It is the {owners.words.noun(node)}.")
    if namesakes:
        others = ", ".join(hex(objects.id_of(other)) for other in namesakes[:MOST_NAMESAKES])
        notes.append(
            f"This is the largest of {len(namesakes) + 1:,} named {what}; then come {others}."
        )
    return Shown(
        **vars(own),
        skip=skip,
        fields=[_field(objects, node, field) for field in fields[page(len(fields))]],
        field_count=len(fields),
        entries=_entries(objects, contents, page(entry_count)) if contents else None,
        entry_count=entry_count,
        has_keys=bool(contents and contents.has_keys),
        referrers=[
            _referrer(owners.words, source, node, is_loose=number >= strong_count)
            for number, source in enumerate(referrers[page(len(referrers))].tolist(), skip)
        ],
        referrer_count=len(referrers),
        path=_path(owners.words, node, places) if owners.routes.holders[node] >= 0 else [],
        dominator=items.item(objects, tree.nodes[tree.parents[place]]) if has_dominator else None,
        dominates=[items.item(objects, each) for each in tree.nodes[largest].tolist()],
        dominated_count=len(children),
        holds=holdings.contents(np.array([node]), MOST_HELD_CLASSES),
        native_bytes=holdings.native_bytes(place) if own.reachable else 0,
        notes=notes,
        redacted=objects.is_redacted,
        place=places.of(node),
        class_place=places.of_instance(node),
        part_titles=objects.part_titles,
    )


def _field(objects: Objects, node: int, field: Field) -> PlainField | NamedItem:
    return items.field_item(objects, field._replace(name=objects.name_in_source(node, field.name)))


def _entries(objects: Objects, contents: Contents, page: slice) -> list[Pair]:
    entries = islice(contents.entries(page.start), max(page.stop - page.start, 0))
    indexes = count(page.start) if contents.indexes is None else contents.indexes[page].tolist()
    return [
        Pair(index, items.item_or_number(objects, key), items.item_or_number(objects, value))
        for index, (key, value) in zip(indexes, entries, strict=False)
    ]


def _path(words: Words, node: int, places: Places) -> list[Step]:
    """Return the path to the node, with the key of each map's value that is on it."""
    steps = path_to(words, node, places)
    for step, (link, _) in zip(steps, links_to(words, node), strict=True):
        referrer = int(words.routes.holders[link.node])
        step.via = _by_key(words, referrer, link.node, step.via)
    return steps


def _by_key(words: Words, referrer: int, node: int, name: str) -> str:
    """Return the node's key in a map, if the reference's `name` is only that of a slot."""
    is_slot = name == ANY_ENTRY or _SLOT.fullmatch(name)
    return (is_slot and words.key_in_map(referrer, node)) or name


def _referrers(objects: Objects, node: int) -> tuple[Array, int]:
    """The one on its path, the other strong ones, then the loose ones; and how many are strong."""
    graph, holder = objects.graph, objects.index.routes.holders[node]
    sources = objects.index.referrers.of(node)
    strong = sources[(np.diff(sources, prepend=-1) != 0) & (sources != holder)]
    if holder in sources:
        strong = np.concatenate([[holder], strong])
    loose = graph.loose_sources[where(graph.loose_targets, lambda target: target == node)]
    loose = np.unique(loose[~np.isin(loose, strong)]) if len(loose) else loose
    return np.concatenate([strong, loose]), len(strong)


def _referrer(words: Words, source: int, node: int, *, is_loose: bool) -> NamedItem:
    objects = words.objects
    weak = is_loose and objects.is_weak(source, node)
    name = objects.name_in_source(source, objects.edge_name(source, node))
    return items.named_item(objects, source, _by_key(words, source, node, name), weak=weak)
