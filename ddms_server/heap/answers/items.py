"""One object or value, described in a line."""

import math

from ddms_server.heap.objects.interface import (
    Blanked,
    Field,
    Missing,
    Objects,
    Ref,
    Unrecorded,
    Value,
    spelt,
)
from ddms_server.heap.results import (
    BlankedField,
    Item,
    MissingField,
    NamedItem,
    PlainField,
    TextRole,
)
from ddms_server.model.text import cut_to

LONGEST_TEXT = 1000

_CLASS_OF_VALUES = {bool: "boolean", int: "number", float: "number", str: "char"}
_WHY_UNKNOWN = {Blanked: "(redacted)", Missing: "(missing)", Unrecorded: "(not recorded)"}


def item(objects: Objects, node: int, longest_text: int = LONGEST_TEXT) -> Item:
    tree = objects.index.tree
    place = int(tree.places[node])
    text = cut_to(longest_text, objects.text(node, longest_text + 1))
    label = objects.label(node)
    class_name = "Function" if label.startswith("Function ") else label
    title = objects.title_for(class_name)
    return Item(
        id=hex(objects.id_of(node)),
        class_=class_name,
        shallow_bytes=int(objects.graph.sizes[node]),
        retained_bytes=int(tree.retained[place]) if place > 0 else 0,
        text=text,
        length=_length_of(objects, node),
        reachable=place > 0,
        text_role=None if text is None else _role_of(text, title or class_name, objects),
        title=title,
    )


def _length_of(objects: Objects, node: int) -> int | None:
    """Return a collection's length; None for another object, or if the dump does not tell it."""
    contents = objects.contents(node)
    return contents.length if contents and not contents.may_hide_entries else None


def _role_of(text: str, class_name: str, objects: Objects) -> TextRole | None:
    """Return what an object's text is to it, or None if its class's name says as much."""
    if class_name in objects.string_classes:
        return "string"
    if class_name in objects.value_classes:
        return "value"
    # The name of a class object or of a module has its text already.
    is_in_the_name = text in class_name.split() or class_name.startswith(f"{text}.<")
    return None if is_in_the_name else "detail"


def named_item(objects: Objects, node: int, name: str | None, *, weak: bool = False) -> NamedItem:
    return NamedItem(**vars(item(objects, node)), name=name, weak=weak)


def item_or_number(objects: Objects, value: Value | Unrecorded) -> Item | None:
    """Return an item for an object, a number or a missing value, and None for null."""
    if isinstance(value, Unrecorded):
        return _no_object(_WHY_UNKNOWN[type(value)])
    if value is None:
        return None
    if type(value) is Ref:
        return item(objects, value)
    return _no_object(_CLASS_OF_VALUES[type(value)], text=spelt(value))


def _no_object(kind: str, text: str | None = None) -> Item:
    return Item(
        id=None,
        class_=kind,
        shallow_bytes=0,
        retained_bytes=0,
        text=text,
        length=None,
        reachable=True,
        text_role=None if text is None else "value",
    )


def field_item(objects: Objects, field: Field) -> PlainField | NamedItem:
    name, value, is_weak, is_blanked, is_missing = field
    if is_missing:
        return MissingField(name, None, missing=True)
    if is_blanked:
        return BlankedField(name, None, redacted=True)
    if type(value) is Ref:
        return named_item(objects, value, name, weak=is_weak)
    is_json = type(value) is not float or math.isfinite(value)
    return PlainField(name, value if is_json else spelt(value))
