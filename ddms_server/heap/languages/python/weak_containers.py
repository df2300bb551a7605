"""Containers that lose an entry when its object dies, and so grow only if something else leaks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.planner import Planner
from ddms_server.heap.index.routes import Tier
from ddms_server.heap.languages.python.objects import ITEMS, REFERENT, PythonObjects
from ddms_server.heap.objects.interface import Ref

# The step from an object to what a weak dict keeps for as long as that object lives.
WEAK_ENTRY = "<weak entry>"
OF_GARBAGE = "<weak entry of garbage>"

_WEAK_DICTS = ("weakref.WeakKeyDictionary", "weakref.WeakValueDictionary")
_WEAK_SETS = ("_weakrefset.WeakSet",)
_ABC_CACHES = ("_abc._abc_data",)
_REFERENCES = ("weakref.ReferenceType", "builtins.weakref")  # the second before Python 3.11


class _Entry(NamedTuple):
    """One entry of a weak dict: a `weak` reference, and the `strong` key or value beside it.

    The `table` keeps both while the `referent` lives. That is None once it is garbage.
    """

    table: int
    weak: int
    strong: int
    referent: Ref | None


def charge_to_referents(planner: Planner, objects: PythonObjects) -> None:
    """Charge the strong half of each weak dict's entry to the object that the weak half refers to.

    The dict is then to blame only for an entry that keeps its own referent alive.
    """
    entries = list(_entries(objects))
    if not entries:
        return
    graph = objects.graph
    # The reference to a weak value has the key too.
    keepers = np.unique([(each.table, each.weak) for each in entries])
    sources, edges = graph.edges_from(keepers)
    is_strong = np.isin(graph.targets[edges], [each.strong for each in entries])
    live = [each for each in entries if each.referent is not None]
    is_live = np.isin(graph.targets[edges], [each.strong for each in live])
    planner.postpone((sources[is_live], edges[is_live]), Tier.OTHER_ROOT)
    referents, strong_halves = [each.referent or 0 for each in live], [e.strong for e in live]
    planner.add(referents, strong_halves, Tier.STATIC, planner.label(WEAK_ENTRY))
    is_doomed = is_strong & ~is_live
    planner.postpone((sources[is_doomed], edges[is_doomed]), Tier.PASSING, OF_GARBAGE)


def followers(objects: PythonObjects) -> Array:
    """Return the nodes that grow only when something else does, and so never count as growth.

    They are weak containers' tables and references, and the entries of objects that are garbage.
    """
    graph = objects.graph

    def held_by(nodes: Array) -> Array:
        _, edges = graph.edges_from(nodes)
        return np.asarray(graph.targets[edges])

    of_classes = [_hidden_tables(objects), held_by(_fields(objects, _ABC_CACHES, ITEMS))]
    class_tables = np.concatenate(of_classes)
    class_entries = held_by(class_tables)
    callbacks = held_by(class_entries)  # each reference to a class has its own
    tables = _fields(objects, _WEAK_DICTS + _WEAK_SETS, "data")
    entries = held_by(tables)
    references = entries[np.isin(graph.kinds[entries], objects.kinds_under(_REFERENCES))]
    doomed = objects.index.routes.nodes_in(Tier.PASSING)
    found = [class_tables, class_entries, callbacks, tables, references, doomed]
    return np.unique(np.concatenate(found))


def _entries(objects: PythonObjects) -> Iterator[_Entry]:
    """Yield the entries of all weak dicts. An earlier agent wrote no referents, and gives none."""
    if objects.is_redacted:
        return
    for table in _fields(objects, _WEAK_DICTS, "data").tolist():
        contents = objects.contents(table)
        for key, value in contents.entries(0) if contents else ():
            if type(key) is not Ref or type(value) is not Ref:
                continue
            weak, strong = (key, value) if objects.has_field(key, REFERENT) else (value, key)
            if objects.has_field(weak, REFERENT):
                yield _Entry(table, weak, strong, objects.referent(weak))


def _fields(objects: PythonObjects, class_names: tuple[str, ...], field: str) -> Array:
    """Return what one field has in each object of these classes and their heirs."""
    owners = objects.graph.nodes_of(objects.kinds_under(class_names))
    values = (objects.field(Ref(owner), field) for owner in owners.tolist())
    return np.array([value for value in values if type(value) is Ref], np.int64)


def _hidden_tables(objects: PythonObjects) -> Array:
    """Return the tables of weak references that only C holds.

    In those each type lists its subclasses, by address. Python 3.8 also hides its caches of `abc`.
    """
    graph, (roots, _) = objects.graph, objects.roots()
    table_kinds = objects.classes.named("builtins.dict[]") + objects.classes.named("builtins.set[]")
    sources, edges = graph.edges_from(roots[np.isin(graph.kinds[roots], table_kinds)])
    kinds = graph.kinds[graph.targets[edges]]
    is_reference = np.isin(kinds, objects.kinds_under(_REFERENCES))
    is_other = ~is_reference & ~np.isin(kinds, objects.classes.named("builtins.int"))
    return np.setdiff1d(sources[is_reference], sources[is_other])
