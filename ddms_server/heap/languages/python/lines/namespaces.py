"""What names and attributes stood for when the dump was taken."""

from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.languages.python import origins
from ddms_server.heap.languages.python.lines.code_objects import CodeObjects
from ddms_server.heap.languages.python.lines.outline import Scope
from ddms_server.heap.languages.python.objects import (
    CALLS,
    ITEMS,
    LONGEST_PATH,
    MODULE_SUFFIX,
    PythonObjects,
)
from ddms_server.heap.objects.interface import Ref, Value
from ddms_server.heap.objects.origins import Origin

MOST_VARIABLES = 5000  # of one dict are read; a larger one is data
MOST_WRAPPERS = 4  # round one function; it also ends a cycle
MOST_ALIASES = 8  # names of one object; one with more is a constant, such as None

# The fields by which a descriptor or a decorator's result leads to the function that it runs.
_WRAPPED = ("__func__", "fget", "func", "__wrapped__")


class Definition(NamedTuple):
    """Where a function begins; or for a running call, where it is now."""

    file: str
    line: int
    name: str
    is_call: bool = False

    @property
    def origin(self) -> Origin:
        return origins.of_python_file(self.file)


class Namespaces:
    """Looks up globals, attributes and definitions among the dump's objects."""

    def __init__(self, objects: PythonObjects, codes: CodeObjects) -> None:
        self.objects, self._codes = objects, codes
        self._globals: dict[str, dict[str, Ref]] = {}
        self._dicts: dict[int, dict[str, Ref]] = {}

    def global_in(self, file: str, name: str) -> Ref | None:
        if file not in self._globals:
            function = self._codes.function_in(file)
            table = self.objects.field(function, "__globals__")
            if function is None and file == self.main_file:
                table = self.objects.static(f"__main__{MODULE_SUFFIX}", "__dict__")
            self._globals[file] = self.variables(table)
        return self._globals[file].get(name)

    @cached_property
    def main_file(self) -> str:
        return self.text(self.objects.static(f"__main__{MODULE_SUFFIX}", "__file__"))

    def module(self, name: str) -> Ref | None:
        kinds = self.objects.classes.named(name + MODULE_SUFFIX)
        return self.objects.class_object(kinds[-1]) if kinds else None

    def class_of(self, scope: Scope) -> Ref | None:
        """Return the class that a `class` statement has made."""
        file, objects = scope.source.file, self.objects
        module = self.text(self.global_in(file, "__name__"))
        if kinds := objects.classes.named(f"{module}.{scope.qualified_name}"):
            return objects.class_object(kinds[-1])
        found = self.global_in(file, scope.qualified_name)  # its `__module__` may have been set
        return found if found is not None and objects.is_class(found) else None

    def attribute(self, node: int, name: str) -> Ref | None:
        """Return an attribute of an object, or else of its class or a base of that."""
        objects = self.objects
        own = objects.field(Ref(node), name)
        if type(own) is Ref:
            return own
        if name in (in_dict := self.variables(objects.field(Ref(node), "__dict__"))):
            return in_dict[name]
        inherited = (objects.static_of(kind, name) for kind in self.lineage(node))
        return next((each for each in inherited if type(each) is Ref), None)

    def lineage(self, node: int) -> list[int]:
        """Return the kinds in the `__mro__` of a class, or of an object's class."""
        objects = self.objects
        is_class = objects.is_class(node)
        return objects.bases(objects.class_at(node) if is_class else int(objects.graph.kinds[node]))

    def has_metaclass(self, node: int, metaclass: int) -> bool:
        """Return whether a node is a class that was made by this metaclass, or by an heir of it."""
        objects, wanted = self.objects, self.objects.class_at(metaclass)
        items = objects.static_of(objects.class_at(node), ITEMS) if objects.is_class(node) else None
        held = objects.graph.successors(items).tolist() if type(items) is Ref else []
        is_metaclass = "builtins.type" in objects.base_names(wanted)
        return is_metaclass and any(wanted in self.lineage(n) for n in held if objects.is_class(n))

    def some_instance(self, class_node: int) -> Ref | None:
        """Return any object of just this class."""
        found = self._instances.get(self.objects.class_at(class_node))
        return None if found is None else Ref(found)

    def variables(self, table: Value) -> dict[str, Ref]:
        """Return the entries of a dict, by the text of their keys."""
        if type(table) is not Ref:
            return {}
        if table not in self._dicts:
            contents = self.objects.contents(table)
            entries = islice(contents.entries(0), MOST_VARIABLES) if contents else ()
            pairs = [(k, v) for k, v in entries if type(k) is Ref and type(v) is Ref]
            names = self.objects.whole_texts(np.array([key for key, _ in pairs], np.int64))
            self._dicts[table] = {
                name: value for name, (_, value) in zip(names, pairs, strict=True)
            }
        return self._dicts[table]

    def aliases(self, node: int) -> dict[str, list[str]]:
        """Return the names under which modules and classes have an object, each with its files."""
        namespaces, targets = self._statics
        found: dict[str, list[str]] = {}
        for holder in np.unique(namespaces[targets == node])[:MOST_ALIASES].tolist():
            for field in self.objects.fields(holder):
                if field.value == node and not self.definition(holder):  # which a frame has
                    found.setdefault(field.name, []).append(self.home_of(holder))
        return found

    def is_module(self, node: int) -> bool:
        return self.objects.label(node).endswith(MODULE_SUFFIX)

    def has_loaded(self, file: str) -> bool:
        """Return whether the program has a function or a module from a file."""
        return self._codes.has_file(file) or file in self._module_files

    def do_others_have(self, name: str, *, unlike: int) -> bool:
        """Return whether an attribute's name is also used in a class unrelated to a node's."""
        family = set(self.lineage(unlike)[:-1])  # the last is `object`
        having = (node for node in self._instances.values() if self.objects.has_field(node, name))
        return any(family.isdisjoint(self.lineage(node)) for node in having)

    def definition(self, node: int) -> Definition | None:
        """Return where a function or the function of a call is; None for any other object."""
        objects = self.objects
        code = node if objects.is_class(node) else objects.code_of(node)
        frame = None if code is None else objects.stack_reader.frame(objects.id_of(code))
        if not (frame and frame.file and frame.line):
            return None
        is_call = objects.is_class(node) or objects.class_name(node) in CALLS
        return Definition(frame.file, frame.line, frame.function.rpartition(".")[2], is_call)

    def definitions_behind(self, node: int) -> list[Definition]:
        """Return the functions that run when an object is called, from the outermost wrapper."""
        objects, found = self.objects, []
        for _ in range(MOST_WRAPPERS):
            if objects.is_class(node):
                break
            if definition := self.definition(node):
                found.append(definition)
            inner = (objects.field(Ref(node), name) for name in _WRAPPED)
            if (wrapped := next((each for each in inner if type(each) is Ref), None)) is None:
                break
            node = wrapped
        return found

    def home_of(self, node: int) -> str:
        """Return the file of a module, or of a class or an object's class; "" if it has none."""
        return self.home_of_class(self.lineage(node)[0])

    def short_name(self, kind: int) -> str:
        """Return a class's name as its `class` statement has it."""
        return self.objects.classes.names[kind].rpartition(".")[2]

    def home_of_class(self, kind: int) -> str:
        module = self.objects.module_of(kind) + MODULE_SUFFIX
        return self.text(self.objects.static(module, "__file__"))

    @cached_property
    def _module_files(self) -> set[str]:
        modules = (name for name in self.objects.classes.names if name.endswith(MODULE_SUFFIX))
        return {self.text(self.objects.static(name, "__file__")) for name in modules}

    @cached_property
    def _instances(self) -> dict[int, int]:
        nodes = self.objects.index.routes.largest[1:]
        kinds, firsts = np.unique(self.objects.graph.kinds[nodes], return_index=True)
        return dict(zip(kinds.tolist(), nodes[firsts].tolist(), strict=True))

    @cached_property
    def _statics(self) -> tuple[Array, Array]:
        graph = self.objects.graph
        sources, edges = graph.edges_from(graph.nodes_of([tags.CLASS_KIND]))
        return sources, graph.targets[edges]

    def text(self, value: Value) -> str:
        """Return the text of a string, or the name of a thread or a logger; or else ""."""
        return (type(value) is Ref and self.objects.text(value, LONGEST_PATH)) or ""
