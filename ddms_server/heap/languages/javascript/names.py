"""The words of JavaScript. They also serve for the other runtimes that write heap snapshots."""

import re
from collections.abc import Iterable
from dataclasses import replace

from ddms_server.heap.formats.v8.edges import CONTEXT, PROPERTY
from ddms_server.heap.formats.v8.ids import IDS_PER_THREAD
from ddms_server.heap.holders.root_names import GLOBAL, LOCAL, MODULE
from ddms_server.heap.holders.words import ANY_ENTRY, Holder, Link, Words, file_name, place_of
from ddms_server.heap.languages.javascript import origins
from ddms_server.heap.languages.javascript.exports import Export
from ddms_server.heap.languages.javascript.objects import (
    GLOBAL_OBJECT,
    REACTION,
    REGISTERS,
    JavaScriptObjects,
)
from ddms_server.heap.languages.javascript.scripts import CONTEXT_CELL, is_context
from ddms_server.heap.objects.interface import StackFrame
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.objects.snapshot.nodes import WEAK_MAP_VALUE, is_plain_object
from ddms_server.heap.objects.snapshot.objects import STACK_ROOTS
from ddms_server.model.holder_names import SourcePlace, Term

MOST_REFERRERS = 16
FEW = 16

_IDENTIFIER = re.compile(r"[^\W\d][\w$]*|[$#][\w$]*")
_WINDOW = re.compile(r"Window( \S+)? / ")  # and its origin
_CACHED_DOCUMENT = "<symbol Window#DocumentCachedAccessor>"
_BUILT_IN_GLOBALS = ("process", "console", "document", "window", "globalThis", "__proto__")
# Node's classes whose fields say less than that they are timers.
_TIMER_LISTS = ("TimersList", "ImmediateList")
_TIMERS = Holder(Term("pending timers", "runtime"), Origin.LIBRARY)
_LISTENERS_BY_EVENT, _LISTENER = "<symbol kEvents>", "Listener"  # of Node's EventTarget
# An AsyncLocalStorage's store is a property of each resource, or from Node 24 an entry of a frame.
_STORE_FIELD, _STORES, _STORAGE = (
    "<symbol kResourceStore>",
    "AsyncContextFrame",
    "AsyncLocalStorage",
)
_STORE = Holder(Term("AsyncLocalStorage.getStore()"), Origin.OWN)
# It stays as long as its key does, but the key's own variable has done nothing to keep it.
_WEAKLY_KEYED = Holder(Term("WeakMap value", "runtime"), Origin.LIBRARY)
# Chromium's classes that stand for a callback, each with the word for them in a path.
_CALLBACKS = {"EventListener": "listeners", "DOMTimer": "timers"}


class JavaScriptWords(Words):
    objects: JavaScriptObjects

    def root_link(self, node: int, kind_of_root: str) -> Link:
        if kind_of_root == MODULE:
            module = Term(_file_of(self._place_of_context(node)), "module")
            return Link(node, MODULE, holder=Holder(module, Origin.PLATFORM, "scope"))
        if kind_of_root in STACK_ROOTS and not self.objects.label(node).startswith("system /"):
            return Holder(Term(LOCAL, "nameless"), Origin.LIBRARY, "local").link(node, kind_of_root)
        if kind_of_root == GLOBAL:
            return Link(node, GLOBAL, holder=Holder(self.noun(node), Origin.PLATFORM, "scope"))
        return self.other_root_link(node, kind_of_root)

    def link(self, member: int, last_part: int, node: int) -> Link:
        objects, noun = self.objects, self.noun(member)
        field, edges = objects.edge_name(last_part, node), objects.nodes.edges(last_part)
        edge_types = edges.types[edges.targets == node]
        if CONTEXT in edge_types:
            return self._variable(member, field, node)
        if last_part != member and objects.nodes.name(last_part) == CONTEXT_CELL:
            return self._variable(member, objects.edge_name(member, last_part), node)
        if last_part != member and last_part in objects.exports:
            return self._export(objects.exports[last_part], node)
        if objects.nodes.type_name(node) == "native" and (found := self._callbacks(member, node)):
            return found
        is_in_frame = last_part != member and objects.class_name(member) == _STORES
        if field == _STORE_FIELD or (is_in_frame and objects.class_name(node) != _STORAGE):
            return _STORE.link(node, field)
        if last_part != member and objects.nodes.name(last_part) == REACTION:
            return self._reaction(member, last_part, node)
        if last_part != member and last_part == objects.nodes.inner(member, REGISTERS):
            return self._register(member, field, node)
        is_of_key = field == WEAK_MAP_VALUE and objects.class_name(member) != "WeakMap"
        if is_of_key and self._is_one_of_few(member):
            return _WEAKLY_KEYED.link(node, field, written=Term(field))
        if last_part == member and PROPERTY in edge_types:
            return self._property(member, field, node)
        if last_part != member and self.is_collection(member):
            return self.entry_link(member, node, self.entry(member, node), otherwise=ANY_ENTRY)
        return Link(node, field, None if is_context(objects.class_name(member)) else noun)

    def noun(self, node: int) -> Term:
        objects = self.objects
        if self.is_function(node) and (place := objects.place_of(node)):
            what = "function" if objects.nodes.type_name(node) == "closure" else "suspended"
            named = replace(place_of(place), function=place.function or "(anonymous)")
            return Term(what, "code", named)
        label = objects.label(node)
        if is_context(label):
            return Term("scope")
        if _WINDOW.match(label):
            return Term("window")
        if label == "global" or label.startswith("global / "):
            return Term("globalThis")
        return Term("string" if label.endswith("string)") else label)

    def origin(self, node: int) -> Origin:
        objects = self.objects
        if not len(objects.tables.locations):  # then a name is all that there is to go by
            is_named = objects.nodes.type_name(node) == "object" and not self.is_collection(node)
            return Origin.LIBRARY if is_named else Origin.PLATFORM
        place = objects.place_of(node)
        return self.origin_of_frame(place) if place else Origin.PLATFORM

    def origin_of_frame(self, frame: StackFrame) -> Origin:
        return origins.of_frame(frame)

    def package(self, node: int) -> str:
        if is_context(self.objects.class_name(node)):
            return _package_of(self._place_of_context(node))
        return _package_of(self.objects.place_of(node))

    def is_function(self, node: int) -> bool:
        nodes = self.objects.nodes
        return nodes.type_name(node) == "closure" or nodes.inner(node, "function") is not None

    def heaps_of(self, nodes: Iterable[int]) -> str | None:
        if self.objects.runtime != "v8":
            return None
        threads = {int(self.objects.graph.ids[node]) // IDS_PER_THREAD for node in nodes}
        if len(workers := threads - {0}) == 1:
            where = f"worker thread {min(workers)}"
        else:
            where = "several worker threads"
        return f"in {'the main thread and ' * (0 in threads)}{where}" if workers else None

    def program(self) -> set[str]:
        scripts = self.objects.scripts.names.values()
        own = (name for name in scripts if origins.of_script(name) == Origin.OWN)
        return {_file_of(StackFrame("", name, None, [])) for name in own}

    def _callbacks(self, target: int, node: int) -> Link | None:
        if not (via := _CALLBACKS.get(self.objects.class_name(node))):
            return None
        noun = self.noun(target)
        listeners = Holder(Term("", "listeners", of=noun), Origin.LIBRARY)
        holder = _TIMERS if via == "timers" else listeners
        return holder.link(node, via, written=Term(via, "callbacks", of=noun))

    def _reaction(self, promise: int, reaction: int, node: int) -> Link:
        """Return the link to what a `then` or an `await` has left on a pending promise."""
        waiting = self._waiting_function(reaction)
        term = Term("Promise reactions", "runtime")
        if waiting is not None:
            term = Term("", "reactions", of=self.noun(waiting))
        return Holder(term, Origin.PLATFORM).link(node, "<reaction>", written=self.noun(promise))

    def _waiting_function(self, reaction: int) -> int | None:
        """Return a reaction's handler, or the call that it would resume; None if V8 made it."""
        objects, nodes = self.objects, self.objects.nodes
        handlers = filter(self.is_function, objects.graph.successors(reaction).tolist())
        for handler in handlers:
            context = nodes.inner(handler, "context")
            call = nodes.inner(context, "extension") if context else None
            for each in filter(None, (handler, call)):
                if self.is_function(each) and objects.scripts.place_of(each):
                    return each
        return None

    def _register(self, call: int, field: str, node: int) -> Link:
        """Return the link to a suspended call's local. V8 has names only for captured ones."""
        place = self.noun(call).place
        if not place or is_context(self.objects.class_name(node)):
            return Link(node, field, self.noun(call))
        holder = Holder(Term("", "nameless local", place), min(self.origin(call), Origin.LIBRARY))
        return holder._replace(kind="local").link(node, field, written=self.noun(call))

    def _variable(self, context: int, field: str, node: int) -> Link:
        if field in ("this", "module", "require"):
            return Link(node, field, Term(field))
        place = self.objects.declaration(context, field) or self._place_of_context(context)
        if self.routes.name_of_reference_to(context) == MODULE:
            return _top_level_link(field, node, place)
        origin = self.origin_of_frame(place) if place else Origin.LIBRARY
        closure = int(self.routes.holders[context])
        is_told = origin == Origin.OWN and closure < self.objects.graph.root
        is_told = is_told and self.is_function(closure)
        how = f"captured by {self.noun(closure)}" if is_told else None
        name = _name_in_source(field, place)
        holder = Holder(Term(name), origin, package=_package_of(place))
        return holder.link(node, field, how=how)._replace(in_source=name)

    def _export(self, export: Export, node: int) -> Link:
        """Return the link to an exported variable. A module's place is that of its code."""
        fields = self.objects.graph.successors(export.module).tolist()
        code = next(filter(self.objects.scripts.location_of, fields), export.module)
        declared = self.objects.declaration_of_export(code, export.name)
        return _top_level_link(export.name, node, declared or self.objects.scripts.place_of(code))

    def _property(self, member: int, field: str, node: int) -> Link:
        objects = self.objects
        class_name, origin = objects.class_name(member), self.origin(member)
        field = "document" if field == _CACHED_DOCUMENT else field
        suffix = f".{field}" if _IDENTIFIER.fullmatch(field) else f'["{field}"]'
        suffix = field if field.startswith("[") else suffix
        if GLOBAL_OBJECT.match(class_name):
            name = ("window" if class_name.startswith("Window") else "globalThis") + suffix
            is_built_in = field in _BUILT_IN_GLOBALS or (
                self.is_function(node) and self.origin(node) == Origin.PLATFORM
            )
            origin = Origin.PLATFORM if is_built_in else Origin.OWN
            return Holder(Term(name), origin).link(node, field)
        if class_name in _TIMER_LISTS:
            return _TIMERS.link(node, field, written=Term("timers"))
        if field == _LISTENERS_BY_EVENT:
            # Node 20 makes an AbortSignal as an EventTarget, and then changes its prototype.
            target = Term(objects.nodes.constructors(member)[:2][-1])
            listeners = Term("", "listeners", of=target)
            written = Term("listeners", "callbacks", of=target)
            return Holder(listeners, Origin.PLATFORM).link(node, field, written=written)
        if class_name == _LISTENER and origin == Origin.PLATFORM:
            return Link(node, field)
        if class_name == "Module" and field == "exports":
            file = objects.nodes.property(member, "filename")
            script = StackFrame("", objects.nodes.name(file) if file else "", None, [])
            name = f"require('{_file_of(script)}')"
            return Holder(Term(name), self.origin_of_frame(script)).link(node, field)
        if is_plain_object(class_name) or self.is_collection(member):
            # Nothing else names the properties of an object that is in no variable.
            is_named = _IDENTIFIER.fullmatch(field) and self._is_in_array(member)
            own = Holder(Term(field), Origin.LIBRARY) if is_named else None
            return Link(node, field, Term(suffix), own, suffix=suffix, is_key=True)
        if field.startswith("<symbol") and origin == Origin.PLATFORM:
            return Link(node, field)
        term = Term(objects.own_name(member) + suffix)
        return Link(node, field, term, Holder(term, origin), suffix=suffix)

    def _is_in_array(self, node: int) -> bool:
        """Return whether the node is one of a few in a collection, as a framework's plugins are."""
        holder = int(self.routes.holders[node])
        is_held = holder != self.objects.graph.root
        return self._is_one_of_few(node) and is_held and self.is_collection(holder)

    def _is_one_of_few(self, node: int) -> bool:
        return bool(self.routes.counts[self.routes.route_of(node)] <= FEW)

    def _place_of_context(self, context: int) -> StackFrame | None:
        """Return the place of a function that has captured the context, if one is found."""
        objects, pending = self.objects, [context]
        for _ in range(objects.scripts.DEEPEST_SCOPE):
            if not pending:
                break
            referrers = objects.index.referrers.of(pending.pop())[:MOST_REFERRERS].tolist()
            for place in filter(None, map(objects.scripts.place_of, referrers)):
                return place
            pending += [each for each in referrers if is_context(objects.class_name(each))]
        return None


def _top_level_link(variable: str, node: int, place: StackFrame | None) -> Link:
    """Return the link to a script's variable. `place` is its declaration, or any in the script."""
    name, file = _name_in_source(variable, place), _file_of(place)
    where = SourcePlace(file=file, script=place_of(place).script if place else None)
    origin = origins.of_frame(place) if place else Origin.LIBRARY
    written = Term(name, "enclosed", of=Term(file, place=where if where.script else None))
    holder = Holder(Term(name, place=where), origin, package=_package_of(place))
    link = holder.link(node, variable, written=written, how=f"a variable of {file}")
    return link._replace(in_source=name)


def _package_of(place: StackFrame | None) -> str:
    return origins.package_of_frame(place) if place else ""


def _name_in_source(variable: str, place: StackFrame | None) -> str:
    return place.function if place and place.built_as else variable


def _file_of(place: StackFrame | None) -> str:
    return file_name(place.file if place else None) or "a script"
