"""Finding what the user has named: an object, a static, or the objects of some classes."""

import re

import numpy as np

from ddms_server.heap.arrays import Array, largest_first
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.index.routes import ROOT_ROUTE
from ddms_server.heap.objects.interface import Objects, Ref
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.results import Page
from ddms_server.model.class_names import classes_meant, near_names
from ddms_server.model.errors import NotFound

MOST_ROUTES = 3000  # of the heaviest are searched for a variable, since naming one reads the dump

# `@` is as in DevTools, and a bare number as in SQL.
_ID = re.compile(r"0[xX][0-9a-fA-F]{1,16}|@?[0-9]{1,20}")
_STATIC = re.compile(r"(?P<owner>.+)\.(?P<name>[^.]+)")


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text.strip()))


def parse_id(text: str) -> int:
    """For a text that `is_id`."""
    return int(text.strip().lstrip("@"), 16 if "x" in text.lower() else 10)


def objects_meant(objects: Objects, what: str | int) -> list[Ref]:
    """By an id; or by the name of a class, a module or a function, perhaps with a static's.

    There is at least one. Of several, as from several loaders, the largest comes first.
    """
    if isinstance(what, str):
        if not is_id(what):
            return _named(objects, what.strip())
        what = parse_id(what)
    if not 0 <= what < 2**64 or (node := objects.node_of(int(what))) is None:
        raise NotFound(f"no object {what:#x} (@{what}) in this dump; `ddms objects` lists them")
    return [node]


def held_by_variable(owners: Owners, name: str) -> Ref | None:
    """Return the object in a variable, named as findings name it; None if there is no such.

    The program's own variable comes before a library's, and then the one that holds the most.
    """
    routes, of_library = owners.routes, None
    for route in largest_first(routes.heap_bytes + routes.native_bytes, MOST_ROUTES).tolist():
        holder = owners.link(route).holder if route != ROOT_ROUTE else None
        if not holder or not holder.is_variable or name != holder.term.name:
            continue
        if holder.origin == Origin.OWN:
            return Ref(routes.largest[route])
        if of_library is None:
            of_library = Ref(routes.largest[route])
    return of_library


def kinds_meant(objects: Objects, pattern: str, *, subclasses: bool = False) -> list[int]:
    names = objects.graph.kind_names
    meant = set(classes_meant(pattern.strip(), names))
    kinds = [kind for kind, name in enumerate(names) if name in meant]
    return objects.with_subclasses(kinds, pattern.strip()) if subclasses else kinds


def class_names(objects: Objects, pattern: str, *, subclasses: bool) -> Page[str]:
    """Return the classes that the dump knows by a name, with a note if they have no objects."""
    kinds = kinds_meant(objects, pattern, subclasses=subclasses)
    names = {objects.graph.kind_names[kind] for kind in kinds if not objects.is_stub(kind)}
    names.update(objects.classes_without_kind(pattern.strip()))
    is_unused = names and not len(objects.graph.nodes_of(kinds))
    return Page(sorted(names), len(names), why_none(objects, kinds, pattern) if is_unused else ())


def objects_or_namesakes(objects: Objects, name: str) -> Array:
    """The objects of a class; or else the class object, functions or static of that name."""
    nodes = objects.graph.nodes_of(kinds_meant(objects, name))
    if len(nodes) or len(nodes := objects.renamed_instances(name)):
        return nodes
    if len(nodes := objects.named(name)):
        return nodes
    if held := _held_by_static(objects, name):
        return np.array(held)
    raise no_class(objects, name)


def why_none(objects: Objects, kinds: list[int], name: str) -> list[str]:
    """A note for classes that have no objects of their own."""
    if count := len(objects.graph.nodes_of(objects.with_subclasses(kinds, name))):
        return [
            f"Subclasses of {name} have {count:,}; see `ddms objects DUMP {name} --subclasses`."
        ]
    caveat = objects.ancestry_caveat
    return [caveat] if caveat and any(map(objects.may_have_unseen_heirs, kinds)) else []


def no_class(objects: Objects, name: str) -> NotFound:
    near = near_names(name, objects.graph.kind_names) or "; `ddms histogram` lists the classes"
    return NotFound(f"no objects of a class {name}{near}")


def _named(objects: Objects, name: str) -> list[Ref]:
    found = [Ref(node) for node in objects.named(name)] or _held_by_static(objects, name)
    if not found:
        near = near_names(name, objects.graph.kind_names)
        raise NotFound(f"{name!r} is no id such as 0x7f3a or @4211, and no class or static{near}")
    return sorted(found, key=lambda node: -objects.index.tree.retained_of(node))


def _held_by_static(objects: Objects, name: str) -> list[Ref]:
    """Return the objects in the static `Owner.name`; none if the dump has no such owner.

    Raises `NotFound` if the owner lacks that static, or it holds no object that the dump has.
    """
    if not (static := _STATIC.fullmatch(name)):
        return []
    owner, wanted = static["owner"], static["name"]
    fields = [field for node in objects.named(owner) for field in objects.fields(node)]
    meant = [field for field in fields if field.name == wanted]
    found = list(dict.fromkeys(field.value for field in meant if type(field.value) is Ref))
    if found or not fields:
        return found
    if any(field.is_missing for field in meant):
        raise NotFound(f"{name} holds an object that is missing from the dump")
    if meant:
        raise NotFound(f"{name} holds no object; `ddms show DUMP {owner}` has its value")
    near = near_names(wanted, [field.name for field in fields])
    others = f"; `ddms objects DUMP {owner}` lists its objects, which have fields"
    raise NotFound(f"{owner} itself has no field {wanted}{near or others}")
