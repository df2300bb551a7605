"""Classes made or loaded at run time. They are no roots, but belong to what keeps them."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.planner import Planner
from ddms_server.heap.index.graph import nodes_with_ids
from ddms_server.heap.index.routes import Tier, field_hash
from ddms_server.heap.languages.java.class_names import is_generated
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.languages.java.references import targets_of

SIDE_TABLE = "<kept for it in a weak map>"  # the step from a class or a loader to such a value

# By class of a weak key: its field that has the map's entry. Any other key is the entry itself.
_ENTRY_FIELDS = {
    "org.codehaus.groovy.util.ReferenceType$WeakRef": "handler",
    "org.codehaus.groovy.util.ReferenceType$SoftRef": "handler",
    "com.sun.beans.util.Cache$Kind$Weak": "owner",
    "com.sun.beans.util.Cache$Kind$Soft": "owner",
}
_VALUE_FIELDS = ("value", "valueReference")  # of an entry; the second is Guava's
# The platform makes one for each method that is often called by reflection, as part of warming up.
_REFLECTION_LOADERS = (
    "sun.reflect.DelegatingClassLoader",
    "jdk.internal.reflect.DelegatingClassLoader",
    "sun.reflect.misc.MethodUtil",
)


def made_at_run_time(objects: JavaObjects, lasting_loaders: list[int]) -> Array:
    """Return a mask of the classes that were generated, or whose loader can be unloaded."""
    loaders = objects.tables.loaders
    has_generated_name = np.array(list(map(is_generated, objects.classes.names)), bool)
    return np.asarray((loaders >= 0) & (has_generated_name | ~np.isin(loaders, lasting_loaders)))


def made_by_program(objects: JavaObjects, is_made: Array) -> Array:
    """Return the kinds that were made at run time, but for arrays and those of reflection."""
    kinds = np.flatnonzero(is_made)
    of_reflection = [kind for name in _REFLECTION_LOADERS for kind in objects.classes.named(name)]
    kinds = kinds[~np.isin(objects.graph.kinds[objects.tables.loaders[kinds]], of_reflection)]
    return np.asarray(kinds[~objects.classes.is_array[kinds]])


def charge_side_tables(planner: Planner, objects: JavaObjects, keys: Array) -> None:
    """Charge each value that a weak map keeps under one of these classes or loaders to that key.

    The map's own reference is followed late, so the map is blamed only if a value holds its key.
    """
    graph = objects.graph
    is_meant = np.isin(graph.loose_targets, keys)
    entries, owners = graph.loose_sources[is_meant], graph.loose_targets[is_meant]
    for name, field in _ENTRY_FIELDS.items():
        rows = np.isin(graph.kinds[entries], objects.classes.named(name))
        entries[rows] = targets_of(objects, entries[rows], name, field)
    entries, owners = entries[entries >= 0], owners[entries >= 0]
    entries, firsts = np.unique(entries, return_index=True)

    sources, edges = graph.edges_from(entries)
    is_value = np.isin(graph.field_hashes[edges], list(map(field_hash, _VALUE_FIELDS)))
    sources, edges = sources[is_value], edges[is_value]
    their_owners = owners[firsts][entries.searchsorted(sources)]
    planner.postpone((sources, edges), Tier.OTHER_ROOT)
    planner.add(their_owners, graph.targets[edges], Tier.STATIC, planner.label(SIDE_TABLE))


def classes_and_loaders(objects: JavaObjects, kinds: Array, lasting_loaders: list[int]) -> Array:
    """Return the class objects of these kinds, and those of their loaders that may go."""
    classes = nodes_with_ids(objects.graph.ids, objects.tables.class_ids[kinds])
    loaders = np.setdiff1d(objects.tables.loaders[kinds], lasting_loaders)
    return np.concatenate([classes[classes >= 0], loaders])
