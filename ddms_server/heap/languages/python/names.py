"""The words of Python."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.hprof_words import HprofWords
from ddms_server.heap.holders.root_names import COROUTINE, EVENT_LOOP
from ddms_server.heap.holders.words import ANY_ENTRY, Holder, Link, file_name, place_of
from ddms_server.heap.languages.python import origins, threads
from ddms_server.heap.languages.python.held_by_c import registry_of
from ddms_server.heap.languages.python.objects import (
    FRAME_PREFIX,
    ITEMS,
    LONGEST_PATH,
    MODULE_SUFFIX,
    PythonObjects,
)
from ddms_server.heap.languages.python.weak_containers import OF_GARBAGE, WEAK_ENTRY
from ddms_server.heap.objects.interface import Ref, StackFrame
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.holder_names import Term
from ddms_server.model.thread_census import ThreadCensus

_ANONYMOUS = ("types.SimpleNamespace", "argparse.Namespace")
_METHOD_DECORATORS = ("builtins.property", "builtins.classmethod", "builtins.staticmethod")
_THREAD_LOCAL = "_thread._local"
_CONTEXT_VARIABLES = ("_contextvars.ContextVar", "builtins.ContextVar")  # as 3.8 has it
_CONTEXT_TABLE = "builtins.hamt_bitmap_node"


class PythonWords(HprofWords):
    objects: PythonObjects

    def other_root_link(self, node: int, kind_of_root: str) -> Link:
        if kind_of_root == COROUTINE:
            return Link(node, COROUTINE, holder=Holder(self.noun(node), Origin.OWN, "scope"))
        if kind_of_root == EVENT_LOOP:
            loop = Holder(Term(EVENT_LOOP, "runtime"), Origin.LIBRARY, "root")
            return Link(node, EVENT_LOOP, holder=loop)
        alike = int(self.routes.counts[self.routes.route_of(node)])
        if registry := registry_of(self.objects, node, alike):
            return Holder(Term(registry, "runtime"), Origin.LIBRARY, "root").link(node, registry)
        held = Term("C code", "foreign root", of=self._noun_with_contents(node))
        holder = Holder(held, Origin.PLATFORM, "root")
        return holder.link(node, "held by C code", written=Term("C code"))

    def link(self, member: int, last_part: int, node: int) -> Link:
        objects = self.objects
        if late := self.routes.name_of_reference_to(node):
            if late in (WEAK_ENTRY, OF_GARBAGE):
                return Link(node, late, Term(late))
            return Link(node, "frame")  # of a thread
        if name := objects.locals_of(member).get(node):
            return self._variable(member, name, node)
        if found := self._in_context(member, node):
            return found
        if objects.class_name(last_part) == "builtins.cell":
            return self._captured(member, last_part, node)
        if last_part != member or objects.is_object_array(member):
            return self._entry(member, last_part, node)
        field = objects.edge_name(member, node)
        if field == "<class>":
            return Link(node, "__class__", self.noun(member))
        is_decorator = objects.class_name(member) in _METHOD_DECORATORS
        if is_decorator or field in ("__dict__", "__closure__", "__defaults__"):
            return Link(node, field, suffix="")
        if objects.is_class(member):
            return self._variable(member, field, node)
        noun, suffix = self.noun(member), f".{field}"
        if self.is_function(member):
            return Link(node, field, Term(field, "attribute", of=noun), suffix=suffix)
        term = Term(noun.name + suffix)
        if objects.class_name(member) in _ANONYMOUS:
            return Link(node, field, term, suffix=suffix, is_key=True)
        return Link(node, field, term, Holder(term, self.origin(member)), suffix=suffix)

    def threads(self, nodes: Iterable[int]) -> Term:
        """Return one name for the threads. That of several tells what they run."""
        listed = list(nodes)
        target = threads.common_target(self.objects, listed) if len(listed) > 1 else None
        return replace(super().threads(listed), of=self.noun(target) if target else None)

    def count_threads(self, nodes: Array) -> ThreadCensus:
        return threads.census_of(self.objects, nodes.tolist())

    def noun(self, node: int) -> Term:
        objects = self.objects
        if frame := self.place_of(node):
            what = "frame" if objects.is_class(node) else objects.class_name(node)
            return Term(what.removeprefix("builtins."), "code", place_of(frame))
        if not objects.is_class(node):
            return Term(self._type_name(int(objects.graph.kinds[node])))
        name = objects.label(node)
        if name.endswith(MODULE_SUFFIX):
            return Term(name.removesuffix(MODULE_SUFFIX), "module")
        return Term(self._type_name(objects.class_at(node)), "class")

    def origin(self, node: int) -> Origin:
        return (
            self.origin_of_frame(frame) if (frame := self.place_of(node)) else super().origin(node)
        )

    def origin_of_frame(self, frame: StackFrame) -> Origin:
        return origins.of_python_file(frame.file or "")

    def package(self, node: int) -> str:
        objects = self.objects
        if frame := self.place_of(node):
            return origins.package_of_file(frame.file or "")
        kind = objects.class_at(node) if objects.is_class(node) else objects.graph.kinds[node]
        return objects.classes.names[kind].removesuffix(MODULE_SUFFIX).partition(".")[0]

    def is_function(self, node: int) -> bool:
        return not self.is_scope(node) and self.place_of(node) is not None

    def program(self) -> set[str]:
        objects = self.objects
        modules = {
            name.removesuffix(MODULE_SUFFIX)
            for kind, name in enumerate(objects.classes.names)
            if name.endswith(MODULE_SUFFIX) and objects.origin_of(kind) == Origin.OWN
        }
        script = self._text(objects.static(f"__main__{MODULE_SUFFIX}", "__file__"))
        return (modules | {file_name(script)}) - {"__main__", ""}

    def _noun_with_contents(self, node: int) -> Term:
        """Return a root's noun. That of a list or a dict goes on to say what came last into it."""
        objects, noun = self.objects, self.noun(node)
        entries = objects.graph.successors(node)
        if not objects.is_object_array(node) or not len(entries):
            return noun
        return Term(noun.name, "callbacks", of=self.noun(int(entries[-1])))

    def _variable(self, namespace: int, field: str, node: int) -> Link:
        if field == ITEMS:
            return Link(node, field)
        if frame := self.place_of(namespace):
            term = Term(field, "local", place_of(frame))
            return Holder(term, self.origin(namespace), "local").link(node, field)
        term = Term(f"{self.noun(namespace).name}.{field}")
        return Holder(term, self.origin(namespace)).link(node, field)

    def _entry(self, collection: int, last_part: int, node: int) -> Link:
        objects = self.objects
        bases = objects.base_names(int(objects.graph.kinds[collection]))
        if _THREAD_LOCAL in bases:
            written = Term("threading.local")
            return Link(node, "<thread's own>", written, suffix="", is_per_thread=True)
        if "functools._lru_cache_wrapper" in bases:
            function = objects.field(Ref(collection), "__wrapped__")
            cached = self.noun(function) if type(function) is Ref else "a function"
            return Link(node, "<cache>", Term("lru_cache"), how=f"the cache of {cached}")
        if last_part != collection:
            via = ANY_ENTRY if self.is_collection(collection) else ITEMS
            return self.entry_link(collection, node, self.entry(collection, node), otherwise=via)
        via = objects.edge_name(collection, node)
        owner = self._member_above(collection)
        if owner and objects.field(owner, "__defaults__") == collection:
            return self._default(owner, collection, via, node)
        if not via.startswith(("['", '["')):
            return self.entry_link(collection, node, self.entry(collection, node), otherwise=via)
        name = via[2:-2]
        as_attribute = Link(node, name, Term(f".{name}"), suffix=f".{name}", is_key=True)
        if owner and _THREAD_LOCAL in objects.base_names(int(objects.graph.kinds[owner])):
            count = self.routes.counts[self.routes.route_of(node)]
            how = f"a threading.local in {count:,} thread{'s' * int(count > 1)}"
            return as_attribute._replace(how=how, is_per_thread=True)
        if owner and objects.field(owner, "__dict__") == collection:
            return as_attribute
        return self.entry_link(collection, node, via, otherwise=via)

    def _in_context(self, table: int, node: int) -> Link | None:
        """Return the link to a ContextVar's value, if it is one. Its key is listed after it."""
        objects = self.objects
        items = objects.class_name(table) == _CONTEXT_TABLE and objects.field(Ref(table), ITEMS)
        listed = objects.graph.successors(items).tolist() if type(items) is Ref else []
        for value, key in pairwise(listed):
            if value == node and objects.class_name(key) in _CONTEXT_VARIABLES:
                term = Term(self._text(objects.field(Ref(key), "name")) or "?", "context variable")
                return Holder(term, Origin.OWN, "root").link(node, f"<{term}>")
        return None

    def _member_above(self, node: int) -> Ref | None:
        holder = int(self.routes.holders[node])
        if holder != self.objects.graph.root and self.routes.of_node[holder] < 0:
            holder = int(self.routes.holders[holder])
        return None if holder == self.objects.graph.root else Ref(holder)

    def _captured(self, cells: int, cell: int, node: int) -> Link:
        objects, function = self.objects, self._member_above(cells)
        if not function or objects.field(function, "__closure__") != cells:
            return Link(node, "<cell>", self.noun(cells))
        name = _name_at(objects.edge_name(cells, cell), self._variables(function)[1])
        return self._enclosed(function, name, node, relation="captured by")

    def _default(self, function: Ref, defaults: int, index: str, node: int) -> Link:
        count = len(self.objects.graph.successors(defaults))
        name = _name_at(index, self._variables(function)[0][-count:])
        return self._enclosed(function, name, node, relation="a default argument of")

    def _enclosed(self, function: Ref, name: str, node: int, *, relation: str) -> Link:
        noun = self.noun(function)
        holder = Holder(Term(name, place=noun.place), self.origin(function))
        written = Term(name, "enclosed", of=noun)
        return holder.link(node, name, written=written, how=f"{relation} {noun}")

    def _variables(self, function: Ref) -> tuple[list[str], list[str]]:
        """Return the names of a function's arguments, and of what it has captured."""
        code, reader = self.objects.field(function, "__code__"), self.objects.stack_reader
        signature = reader.signature(self.objects.id_of(code)) if type(code) is Ref else None
        arguments, _, captured = (signature or "").partition(";")
        return arguments.split(), captured.split()

    def place_of(self, node: int) -> StackFrame | None:
        """Return where a function is, or a call that is running, suspended or over; else None."""
        objects = self.objects
        name, reader = objects.label(node), objects.stack_reader
        if name.startswith(FRAME_PREFIX) and (frame := reader.frame(objects.id_of(node))):
            return frame._replace(function=name.removeprefix(FRAME_PREFIX))
        if (code := objects.code_of(node)) is None:
            return None
        frame = reader.frame(objects.id_of(node)) or reader.frame(objects.id_of(code))
        if frame:
            return frame
        # An earlier agent wrote no places.
        function, file = (self._text(objects.field(code, f)) for f in ("co_name", "co_filename"))
        return StackFrame(function or "?", file, None, [])

    def _type_name(self, kind: int) -> str:
        name = self.objects.classes.names[kind]
        if title := self.objects.part_titles.get(name):
            return title
        name = name.removesuffix("[]")
        return name.removeprefix(self.objects.module_of(kind) + ".").rpartition("<locals>.")[2]

    def _text(self, value: object) -> str | None:
        return self.objects.text(value, LONGEST_PATH) if type(value) is Ref else None


def _name_at(index: str, names: list[str]) -> str:
    """Return the name at an index, which is given in brackets."""
    return {f"[{at}]": name for at, name in enumerate(names)}.get(index, f"variable {index}")
