"""What Java's and Python's words have in common."""

from collections.abc import Iterable
from functools import cached_property

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.root_names import CLASS, THREAD
from ddms_server.heap.holders.thread_names import term_for_threads
from ddms_server.heap.holders.words import Holder, Link, Words
from ddms_server.heap.objects.hprof.objects import HprofObjects
from ddms_server.heap.objects.interface import Ref
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.holder_names import Term
from ddms_server.model.thread_census import ThreadCensus

NEARLY_ALL = 0.75  # of what several threads hold; the one that has so much is named alone
_OF_NO_RECORD = "unknown"  # the kind of root of an object that nothing in the dump refers to
_MISSING_PART = "the dump's missing part"


class HprofWords(Words):
    objects: HprofObjects

    def root_link(self, node: int, kind_of_root: str) -> Link:
        if kind_of_root == CLASS:
            return Link(node, CLASS, holder=Holder(self.noun(node), self.origin(node), "scope"))
        if kind_of_root == _OF_NO_RECORD and self.objects.is_partial:
            return self._orphan_link(node)
        if kind_of_root != THREAD:
            return self.other_root_link(node, kind_of_root)
        if self.has_nearly_all(node):
            return self._threads_link(node, named=[node])
        alike = self.routes.members(self.routes.route_of(node))
        return self._threads_link(node, named=alike.tolist())

    def lone_thread_link(self, node: int) -> Link | None:
        holders, root = self.routes.holders.data, self.objects.graph.root
        while holders[node] != root:
            node = holders[node]
        is_thread = self.routes.name_of_reference_to(node) == THREAD
        return self._threads_link(node, named=[node]) if is_thread else None

    def census(self, route: int) -> ThreadCensus | None:
        if self.routes.name_of_reference_to(int(self.routes.largest[route])) != THREAD:
            return None
        if route not in self._censuses:
            self._censuses[route] = self.count_threads(self.routes.members(route))
        return self._censuses[route]

    def count_threads(self, nodes: Array) -> ThreadCensus:
        """Return how many these threads are; and their pools, in a language that knows them."""
        return ThreadCensus(len(nodes))

    def has_nearly_all(self, node: int) -> bool:
        """Return whether nearly all the bytes of the node's route are held through it."""
        routes, route = self.routes, self.routes.route_of(node)
        total = routes.heap_bytes[route] + routes.native_bytes[route]
        is_largest = routes.largest[route] == node
        return bool(is_largest and routes.largest_bytes[route] >= NEARLY_ALL * total)

    def out_of_memory_words(self, named: list[int]) -> str | None:
        """Return which thread threw the error that caused the dump, beside the `named` ones."""
        if (thrower := self._thrower) is None:
            return None
        who = "this thread" if named == [thrower] else self.threads([thrower])
        return f"{who} threw the OutOfMemoryError"

    def threads(self, nodes: Iterable[int]) -> Term:
        """Return one name for these thread objects."""
        if self.objects.is_redacted:
            return term_for_threads([self._spared_names.get(node, "<redacted>") for node in nodes])
        return term_for_threads([self.objects.thread_name(Ref(node)) or "" for node in nodes])

    def is_scope(self, node: int) -> bool:
        return self.objects.is_class(node)

    def origin(self, node: int) -> Origin:
        objects = self.objects
        kind = objects.class_at(node) if objects.is_class(node) else objects.graph.kinds[node]
        return objects.origin_of(int(kind))

    def _orphan_link(self, node: int) -> Link:
        """Return the link to an object whose holder, if it had one, was cut off the dump."""
        holder = Holder(
            Term(_MISSING_PART, "foreign root", of=self.noun(node)), Origin.PLATFORM, "root"
        )
        return holder.link(node, f"held by {_MISSING_PART}", written=Term(_MISSING_PART))

    def _threads_link(self, node: int, *, named: list[int]) -> Link:
        census = self.census(self.routes.route_of(node)) if len(named) > 1 else None
        pool = Term(census.pool_class) if census and census.pool_class else None
        holder = Holder(self.threads(named), Origin.LIBRARY, "thread", part_of=pool)
        hows = [str(census or ""), self.out_of_memory_words(named)]
        return holder.link(node, THREAD, how="; ".join(filter(None, hows)) or None)

    @cached_property
    def _censuses(self) -> dict[int, ThreadCensus]:
        return {}

    @cached_property
    def _thrower(self) -> int | None:
        """Return the node of the thread that ran out of memory, if one did."""
        return next((t.node for t in self.objects.threads() if t.threw_out_of_memory), None)

    @cached_property
    def _spared_names(self) -> dict[int, str]:
        """Return the names of threads that redaction has kept, by node."""
        stacks, names = self.objects.stacks, self.objects.mark.thread_names
        threads = zip(stacks.thread_nodes.tolist(), stacks.serials.tolist(), strict=True)
        return {node: names[serial] for node, serial in threads if serial in names}
