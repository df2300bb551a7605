"""The words of Java and Android."""

import re
from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.hprof_words import HprofWords
from ddms_server.heap.holders.root_names import FINALIZER_QUEUE, LOCAL, LOCAL_IN, THREAD_LOCAL
from ddms_server.heap.holders.words import ANY_ENTRY, MAP_KEY, Holder, Link
from ddms_server.heap.languages.java import (
    clojure,
    netty,
    origins,
    references,
    thread_pools,
    variables,
)
from ddms_server.heap.languages.java.class_names import simple_member, simple_name, without_address
from ddms_server.heap.languages.java.made_classes import SIDE_TABLE
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.interface import Ref, StackFrame
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.holder_names import SourcePlace, Term
from ddms_server.model.thread_census import ThreadCensus

_MADE_BY_COMPILER = re.compile(r"(this|arg|f)\$\d|\$outer$")
_OF_THE_VM = re.compile(r"<\w+>")
_INDEXED = ("java.util.ArrayList", "java.util.Vector", "java.util.concurrent.CopyOnWriteArrayList")
# Each is in one linked list with all its like, whoever owns them.
_CLEANERS = (
    "jdk.internal.ref.PhantomCleanable",
    "jdk.internal.ref.Cleaner",
    "sun.misc.Cleaner",
)


class JavaWords(HprofWords):
    objects: JavaObjects

    def other_root_link(self, node: int, kind_of_root: str) -> Link:
        if kind_of_root.startswith(THREAD_LOCAL):
            return self._thread_local(node, kind_of_root)
        if kind_of_root.startswith(LOCAL):
            return self._local(node, kind_of_root)
        if kind_of_root == clojure.VAR:
            name = clojure.name_of_var(self.objects, Ref(node)) or kind_of_root
            return Holder(Term(name), clojure.origin_of_var(name)).link(node, f"var {name}")
        if kind_of_root == FINALIZER_QUEUE:
            queue = Holder(Term(FINALIZER_QUEUE, "runtime"), Origin.OWN, "root")
            return queue.link(node, kind_of_root, how="waiting to be finalized")
        return super().other_root_link(node, kind_of_root)

    def link(self, member: int, last_part: int, node: int) -> Link:
        named = self.routes.name_of_reference_to(node)
        if named == SIDE_TABLE:
            return Link(node, named)
        if named in netty.POOLS:
            pool = Term(f"the {netty.POOLS[named]}", "callbacks", of=self.noun(member))
            return Holder(pool, Origin.LIBRARY).link(node, named)
        if named:
            return self._local(node, named)
        if last_part != member or self.is_collection(member):
            return self._entry(member, last_part, node)
        return self._field(member, node)

    def count_threads(self, nodes: Array) -> ThreadCensus:
        return thread_pools.census(self.objects, nodes)

    def threads_with(self, route: int) -> Array:
        via = self.routes.name_of_reference_to(int(self.routes.largest[route])) or ""
        if not via.startswith(THREAD_LOCAL):
            return super().threads_with(route)
        return self._threads_that_have(self.routes.members(route))

    def noun(self, node: int) -> Term:
        name = self._class_name(node)
        if self.objects.is_class(node):
            return Term(simple_name(name), "class")
        return Term(clojure.name_of_function(self.objects, name) or simple_name(name))

    def package(self, node: int) -> str:
        return without_address(self._class_name(node)).rpartition(".")[0]

    def is_collection(self, node: int) -> bool:
        objects, kind = self.objects, int(self.objects.graph.kinds[node])
        return objects.is_object_array(node) or objects.is_of_collection_class(kind)

    def is_block(self, node: int) -> bool:
        return netty.is_inside_pool(self.objects.class_name(node))

    def is_cleaner(self, node: int) -> bool:
        return any(self.objects.is_instance(Ref(node), name) for name in _CLEANERS)

    def origin_of_frame(self, frame: StackFrame) -> Origin:
        return origins.of_java_class(frame.function)

    def program(self) -> set[str]:
        names = filter(None, self.objects.classes.names)
        return {without_address(n) for n in names if origins.of_java_class(n) == Origin.OWN}

    def _class_name(self, node: int) -> str:
        """Return the name of an instance's class, or of the one that a class object stands for."""
        objects = self.objects
        return (objects.text(node, 0) or "") if objects.is_class(node) else objects.class_name(node)

    def _field(self, member: int, node: int) -> Link:
        objects = self.objects
        field = objects.edge_name(member, node)
        noun, is_static = self.noun(member), objects.is_class(member)
        if _OF_THE_VM.fullmatch(field):
            return Link(node, field, None if is_static else noun)
        class_name = self._class_name(member)
        if variables.is_box(class_name, field):
            return Link(node, field, suffix="")
        if netty.leads_into_pool(class_name, field):
            return Link(node, field, noun)
        holder = Holder(variables.variable(objects, class_name, field), self.origin(member))
        if is_static:
            is_plain = holder.term.kind == "name"
            written = Term(holder.term.name, "static") if is_plain else None
            return holder.link(node, field, written=written)
        if _MADE_BY_COMPILER.match(field):
            return Link(node, field, holder.term)
        if field == "referent" and objects.is_instance(Ref(member), "java.lang.ref.Reference"):
            return Link(node, field, noun, how="held softly")
        return Link(
            node, field, holder.term, holder, suffix=f".{variables.field_as_written(field)}"
        )

    def _entry(self, collection: int, last_part: int, node: int) -> Link:
        objects, part, noun = self.objects, Ref(last_part), self.noun(collection)
        key = objects.field(part, "key")
        if type(key) is Ref and key == node:
            return Link(node, MAP_KEY, noun)
        if known := self.bracketed(key) or self.entry(collection, node):
            return self.entry_link(collection, node, known, otherwise=ANY_ENTRY)
        is_list = any(objects.is_instance(Ref(collection), name) for name in _INDEXED)
        if last_part == collection or is_list:
            return Link(node, objects.edge_name(last_part, node), noun)
        return Link(node, ANY_ENTRY, noun)

    def _local(self, node: int, via: str) -> Link:
        if not via.startswith(LOCAL_IN):
            return Holder(Term(LOCAL, "nameless"), Origin.LIBRARY, "local").link(node, via)
        method = via.removeprefix(LOCAL_IN)
        function = clojure.name_of_function(self.objects, method.rpartition(".")[0])
        term = Term("", "nameless local", SourcePlace(function or simple_member(method)))
        return Holder(term, origins.of_java_class(method), "local").link(node, via)

    def _thread_local(self, node: int, via: str) -> Link:
        field = via.removeprefix(THREAD_LOCAL)
        route = self.routes.route_of(node)
        values = np.array([node]) if self.has_nearly_all(node) else self.routes.members(route)
        threads = self._threads_that_have(values)
        count = f"{len(threads):,} " if len(threads) > 1 else ""
        how = f"a ThreadLocal in {count}{self.threads(threads.tolist())}"
        if threw := self.out_of_memory_words(threads.tolist()):
            how = f"{how}; {threw}"
        if field.startswith("("):
            holder = Holder(Term(via, "nameless"), Origin.LIBRARY)
            return holder.link(node, via, written=Term(via), how=how)
        full_name = field.removeprefix("static ")
        name = simple_member(full_name)
        written = Term(name, "name" if field == full_name else "static")
        holder = Holder(Term(name), origins.of_java_class(full_name))
        return holder.link(node, THREAD_LOCAL + full_name, written=written, how=how)

    def _threads_that_have(self, values: Array) -> Array:
        threads, their_values = self._thread_locals
        return np.unique(threads[np.isin(their_values, values)])

    @cached_property
    def _thread_locals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the thread of each ThreadLocal's value, and that value, as two columns."""
        pairs = [(thread, value) for thread, _, value in references.thread_locals(self.objects)]
        threads, values = np.array(pairs, np.int64).reshape(-1, 2).T
        return threads, values
