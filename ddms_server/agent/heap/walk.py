"""The first pass: which objects are in the dump, and what holds them.

Garbage is worked out rather than collected. A real collection would run finalizers, and in a
forked child those would delete the program's temporary files and flush its buffers twice.
"""

from __future__ import annotations

import gc
import sys
from _weakref import ReferenceType
from collections import Counter, defaultdict
from types import BuiltinFunctionType, ModuleType

from ..interpreter import frames, reflect, unpatched
from .buffers import Buffers, NativeBuffer
from .garbage import garbage_bytes
from .instances import Instance, ThreadLocal, WeakReference
from .places import function_of
from .presence import Presence
from .shapes import BATCH, BUILT_IN_SHAPES, Shape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable

    from ..isolation import Importer
    from .snapshot import InterpreterSnapshot

MOST_STATICS = 60_000  # HPROF counts them in 16 bits; the rest are reached through `__dict__`

_AGENT_PACKAGE = __name__.rsplit(".", 2)[0]
_IMPORTERS: dict[str, Importer] = vars(sys).get("_ddms_importers", {})


class Namespace:
    """A type, a module or a running frame: in HPROF, a class whose statics are its variables."""

    def __init__(self, owner: Any, name: str, variables: dict[str, Any], items: list[Any]) -> None:
        self.owner = owner
        self.name = name
        self.variables = dict(list(variables.items())[-MOST_STATICS:])
        named = set(map(id, self.variables.values()))
        self.items = [item for item in items if id(item) not in named]


class Walk:
    """All that belongs in a dump. It holds each object, so that no address is used twice."""

    def __init__(
        self, snapshot: InterpreterSnapshot, buffers: Buffers, check: Callable[[], None]
    ) -> None:
        self.snapshot = snapshot
        self.present = Presence()
        self.shapes: dict[int, Shape] = {}
        self.namespaces: list[Namespace] = []
        self.frames: list[Namespace] = []
        self.modules: list[Any] = []
        self.held_from_c: list[Any] = []
        self._buffers = buffers
        self._check = check
        self._unreached: dict[int, Any] = {}
        snapshot.released_with += [self.shapes, self.namespaces, self.frames, self.modules]
        snapshot.released_with += [self.held_from_c, self._unreached]

        agent, off_limits = self._own_data()
        self.present.add([*map(id, agent), *off_limits])
        self._from_frames_and_modules()
        own = self._mark_all_behind(agent) | off_limits
        self._from_c()
        self.garbage_bytes = garbage_bytes(self._unreached.values(), self.present, check)
        self.present.remove(own)
        self._add_own_types([each for each in self.shapes if each in own])
        self._finish_shapes()

    def _add_own_types(self, ids: list[int]) -> None:
        """Add those of our own types whose instances a fork has stranded, since each needs one."""
        for shape in map(self.shapes.__getitem__, ids):
            self.namespaces.append(Namespace(shape.kind, reflect.name_of(shape.kind), {}, []))
        self.present.add(ids)

    def _finish_shapes(self) -> None:
        if id(NativeBuffer) in self.shapes and id(bytes) in self.shapes:  # one may wrap the other
            for each in self.shapes[id(bytes)].objects:
                self._buffers.note_owner(id(each), bytes.__sizeof__(each))
        for shape in self.shapes.values():
            shape.finish()

    def _own_data(self) -> tuple[list[Any], set[int]]:
        """Return the agent's objects, and the ids of those, like the snapshot, that reach all."""
        agent = [_IMPORTERS, vars(sys).get("_ddms_agent", self)]
        for importer in _IMPORTERS.values():
            modules = importer.modules.values()
            agent += [importer, importer.builtins, *modules, *map(vars, modules)]
        frame = sys._getframe(2)
        while frame is not None:
            agent += [value for value in frame.f_locals.values() if gc.is_tracked(value)]
            agent += [frame, frame.f_locals]
            frame = frame.f_back  # type: ignore[assignment]
        snapshot = self.snapshot
        off_limits = {id(self), id(snapshot), id(vars(snapshot)), *map(id, vars(snapshot).values())}
        return [each for each in agent if id(each) not in off_limits], off_limits

    def _from_frames_and_modules(self) -> None:
        snapshot = self.snapshot
        for _, stack in snapshot.stacks:
            for frame in stack:
                code, _ = snapshot.places[id(frame)]
                name = f"<frame>.{function_of(code)}"
                named = reflect.named_items(frames.variables(frame))
                self.frames.append(Namespace(frame, name, named, [frame.f_globals, code]))
                self.present.add([id(frame)])
        self.modules += self.present.absent(list(sys.modules.values()))
        self._reach(self.modules)
        self._reach(thread for thread, _ in snapshot.stacks if thread is not None)
        for namespace in self.frames:
            self._reach([*namespace.variables.values(), *namespace.items])

    def _mark_all_behind(self, agent: list[Any]) -> set[int]:
        """Mark as met all that only the agent's objects lead to, and return the ids of both."""
        own = set(map(id, agent))
        while agent:
            for each in self.present.absent(gc.get_referents(agent.pop())):
                # Types and untracked objects may be shared with what only C holds.
                is_shared = issubclass(type(each), type) and not _is_ours(each)
                if gc.is_tracked(each) and not is_shared and self.present.add_new([each]):
                    own.add(id(each))
                    agent.append(each)
        return own

    def _from_c(self) -> None:
        """Take in what only C holds: objects with more references than the others explain."""
        unreached, explained = self._gather_unreached()
        unreached[0] = []  # nothing holds this one, so it shows what the counting itself adds
        excess = {n: sys.getrefcount(each) - explained[n] for n, each in unreached.items()}
        roots = [each for n, each in unreached.items() if excess[n] > excess[0]]
        self.held_from_c += self.present.absent(roots)
        self._reach(self.held_from_c)

    def _gather_unreached(self) -> tuple[dict[int, Any], Counter[int]]:
        """Return the objects not reached yet, and how often they refer to each, both by id."""
        unreached, present = self._unreached, self.present
        pending = present.absent(self.snapshot.objects)
        unreached.update(zip(map(id, pending), pending))
        self.snapshot.objects.clear()
        explained: Counter[int] = Counter()
        while pending:
            if not len(pending) % BATCH:
                self._check()
            for each in present.absent(gc.get_referents(pending.pop())):
                if gc.is_tracked(each):
                    explained[id(each)] += 1
                    if id(each) not in unreached:
                        unreached[id(each)] = each
                        pending.append(each)
        return unreached, explained

    def _reach(self, roots: Iterable[Any]) -> None:
        """Take in all that the roots lead to, a batch at a time, sorted by type."""
        pending = list(roots)
        while pending:
            self._check()
            new_by_type: defaultdict[int, list[Any]] = defaultdict(list)
            for each in self.present.add_new(pending[-BATCH:]):
                new_by_type[id(type(each))].append(each)
            del pending[-BATCH:]
            for objects in new_by_type.values():
                pending += self._add(objects)

    def _add(self, objects: list[Any]) -> Iterable[Any]:
        """Take in objects that are all of one type, and return what they refer to."""
        kind = type(objects[0])
        if id(kind) in self.shapes:
            return self.shapes[id(kind)].add(objects)
        if issubclass(kind, (type, ModuleType)):
            return [each for owner in objects for each in self._add_namespace(owner)]
        shape = self.shapes[id(kind)] = self._shape_for(kind)
        return [kind, *shape.add(objects)]

    def _shape_for(self, kind: type) -> Shape:
        if type.__subclasscheck__(unpatched.thread_local, kind):
            return ThreadLocal(kind, self._buffers, self.snapshot.thread_tables)
        if type.__subclasscheck__(ReferenceType, kind):
            return WeakReference(kind, self._buffers)
        return BUILT_IN_SHAPES.get(id(kind), Instance)(kind, self._buffers)

    def _add_namespace(self, owner: Any) -> list[Any]:
        if issubclass(type(owner), type):
            table, name = reflect.class_dict(owner), reflect.name_of(owner)
        else:
            table = reflect.instance_dict(owner)
            module = dict.get(table, "__name__")
            name = f"{module if type(module) is str else '?'}.<module>"
        variables = {**reflect.named_items(table), "__dict__": table}
        if issubclass(type(owner), type):
            variables["__mro__"] = reflect.bases(owner)
        elif name == "_signal.<module>":
            variables["<handlers>"] = _signal_handlers(table)
        namespace = Namespace(owner, name, variables, gc.get_referents(owner))
        self.namespaces.append(namespace)
        return [*namespace.variables.values(), *namespace.items]


def _signal_handlers(signal_module: dict[Any, Any]) -> list[Any]:
    """Return the handlers of all signals, which the module keeps where the collector cannot see."""
    get, count = dict.get(signal_module, "getsignal"), dict.get(signal_module, "NSIG")
    if type(get) is not BuiltinFunctionType or type(count) is not int:  # the program has patched it
        return []
    return list(filter(callable, map(get, range(1, count))))


def _is_ours(kind: type) -> bool:
    module = reflect.module_of(kind)
    is_private = any(module in importer.modules for importer in _IMPORTERS.values())
    return is_private or module.startswith(f"{_AGENT_PACKAGE}.")
