"""The objects of a JavaScript program."""

import re
from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.v8.edges import ELEMENT, HIDDEN, INTERNAL, PROPERTY
from ddms_server.heap.index.index import Index
from ddms_server.heap.languages.javascript import collections
from ddms_server.heap.languages.javascript.class_names import declared_classes
from ddms_server.heap.languages.javascript.exports import Export, exports_by_cell
from ddms_server.heap.languages.javascript.scripts import Scripts
from ddms_server.heap.objects.interface import Contents, Ref, StackFrame
from ddms_server.heap.objects.snapshot.nodes import is_plain_object
from ddms_server.heap.objects.snapshot.objects import SnapshotObjects

STRING_TYPES = ("string", "concatenated string")
CONSTANTS, ODDBALL = ("true", "false", "null", "undefined"), "system / Oddball"
WHOLE_TEXT, STRING_HEADER = 1024, 16  # V8 writes no more of a string
REACTION, REGISTERS = "system / PromiseReaction", "parameters_and_registers"
CONSOLE = "DevTools console"  # the inspector keeps the arguments of the last thousand messages
GLOBAL_OBJECT = re.compile(r"(global|Window)\b")

_NAMED_BY_DATA = (*STRING_TYPES, "regexp")


class JavaScriptObjects(SnapshotObjects):
    string_classes = ("(string)", "(concatenated string)")
    value_classes = ("number", "boolean", "system / Oddball")
    caveat = (
        "A heap snapshot leaves out small integers, so lengths may be too low, "
        "and it has no values of other numbers."
    )

    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self.scripts = Scripts(self.nodes)

    def place_of(self, node: int) -> StackFrame | None:
        """Return where a function, a suspended call or an object's constructor is."""
        return self.scripts.place_of(node)

    def own_name(self, node: int) -> str:
        """Return the name of a function, or else of the node's class."""
        is_function = self.nodes.type_name(node) == "closure"
        return self.nodes.name(node) if is_function else self.class_name(node)

    def class_in_source(self, node: int) -> str:
        is_function = self.nodes.type_name(node) == "closure"
        return self.class_name(node) if is_function else self.own_name(node)

    def declaration(self, context: int, variable: str) -> StackFrame | None:
        """Return a variable's original name, as `function`, and its place, if a map tells them."""
        return None

    def declaration_of_export(self, code: int, name: str) -> StackFrame | None:
        """Return the same of what the module with this code exports under a name."""
        return None

    def text(self, node: int, most: int, depth: int = 0) -> str | None:
        nodes = self.nodes
        kind, name = nodes.type_name(node), nodes.name(node)
        if self.is_redacted and kind in _NAMED_BY_DATA:
            return None
        if kind in STRING_TYPES:
            return self._string(node, most)
        if kind == "closure":
            return self.own_name(node)
        if kind == "regexp" or (kind == "hidden" and name in CONSTANTS):
            return name
        told = None
        if name == ODDBALL:  # its first slot has its spelling
            edges = nodes.edges(node)
            told = next(map(Ref, edges.targets[edges.types == HIDDEN]), None)
        elif kind in ("number", "symbol"):
            told = nodes.inner(node, "value" if kind == "number" else "name")
        elif kind == "object" and "Error" in nodes.constructors(node):
            told = nodes.property(node, "message")
        return self.text(told, most, depth + 1) if told and not depth else None

    def contents(self, node: int) -> Contents | None:
        return collections.contents(self.nodes, node)

    def entry_count(self, node: int) -> int | None:
        """Return a collection's length, a promise's reactions, or a plain object's properties."""
        class_name = self.class_name(node)
        if GLOBAL_OBJECT.match(class_name) or is_plain_object(class_name):
            return int(np.isin(self.nodes.edges(node).types, (PROPERTY, ELEMENT)).sum())
        if class_name != "Promise":
            return super().entry_count(node)
        count, reaction = 0, self.nodes.inner(node, "reactions_or_result") or -1
        while reaction in self._next_reactions and count < len(self._next_reactions):
            count, reaction = count + 1, self._next_reactions[reaction]
        return count

    @cached_property
    def exports(self) -> dict[int, Export]:
        """Return the variables that ES modules export, by their cells."""
        return exports_by_cell(self.nodes)

    def reactions(self) -> Array:
        """Return all the nodes that stand for a `then` or an `await` of a pending promise."""
        return self.nodes.with_name(self.nodes.of_type("hidden", "native"), REACTION)

    @cached_property
    def _next_reactions(self) -> dict[int, int]:
        """Return for each reaction the next one of its promise, or -1."""
        reactions = self.reactions()
        sources, edges = self.graph.edges_from(reactions)
        targets = self.graph.targets[edges]
        is_link = np.isin(targets, reactions)
        links = zip(sources[is_link].tolist(), targets[is_link].tolist(), strict=True)
        return dict.fromkeys(reactions.tolist(), -1) | dict(links)

    def roots(self) -> tuple[Array, list[str]]:
        """Return the roots. V8 lists what the console has logged among its global handles."""
        roots, kinds = super().roots()
        for at in np.flatnonzero(np.isin(roots, self._logged)).tolist():
            kinds[at] = CONSOLE if kinds[at] == "Global handles" else kinds[at]
        return roots, kinds

    @cached_property
    def _logged(self) -> list[int]:
        nodes, found = self.nodes, list[int]()
        for group in nodes.with_name(nodes.of_type("synthetic"), "(Global handles)").tolist():
            types, names, targets = nodes.edges(group)
            named = zip(names[types == INTERNAL].tolist(), targets[types == INTERNAL], strict=True)
            found += [target for name, target in named if nodes.string(name).endswith(CONSOLE)]
        return found

    def named(self, name: str) -> Array:
        nodes, wanted = self.nodes.of_type("closure"), name.removeprefix("Function ")
        names = self.tables.names[nodes]
        meant = [each for each in np.unique(names).tolist() if self.nodes.string(each) == wanted]
        return nodes[np.isin(names, meant)]

    def classes_without_kind(self, pattern: str) -> list[str]:
        return declared_classes(self.nodes, pattern)

    def with_subclasses(self, kinds: list[int], name: str) -> list[int]:
        """Return the kinds and their heirs, by the prototypes of two objects of each class."""
        meant = {name, *(self.graph.kind_names[kind] for kind in kinds)}
        objects = self.nodes.of_type("object")
        their_kinds = self.graph.kinds[objects]
        _, firsts = np.unique(their_kinds, return_index=True)
        _, lasts = np.unique(their_kinds[::-1], return_index=True)
        samples = [*objects[firsts].tolist(), *objects[::-1][lasts].tolist()]
        heirs = (n for n in samples if not meant.isdisjoint(self.nodes.constructors(n)))
        return sorted({*kinds, *(self._kinds[node] for node in heirs)})

    def _string(self, node: int, most: int) -> str | None:
        """Return a string's text, or None if a part of it is missing, as that of a slice is."""
        nodes, pending, text, steps = self.nodes, [node], "", 0
        while pending and len(text) < most:
            part, steps = pending.pop(), steps + 1
            if nodes.type_name(part) not in STRING_TYPES or steps > self.graph.root + most:
                return None
            if nodes.type_name(part) == "concatenated string":
                pending += filter(None, (nodes.inner(part, half) for half in ("second", "first")))
            else:
                written = nodes.name(part)
                text += written
                is_long = self.tables.own_sizes[part] > WHOLE_TEXT + STRING_HEADER
                if is_long and len(written) == WHOLE_TEXT:
                    return text + "\N{HORIZONTAL ELLIPSIS}"
        return text
