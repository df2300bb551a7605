"""The Python heap as a source of HPROF bytes."""

from __future__ import annotations

import time
from types import BuiltinFunctionType, ModuleType

from ..interpreter import reflect, tracing
from ..link import wire
from ..link.session import DumpSource
from . import calls, encoding, places
from .shapes import COMPANION, ITEMS, object_array
from .walk import Walk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterable, Iterator

    from ..link.session import Write
    from .buffers import Buffers
    from .snapshot import InterpreterSnapshot
    from .walk import Namespace

WRITE_SIZE = 256 << 10


class PythonHeap(DumpSource):
    """The heap as a dump that can be measured and written. Making one walks the heap.

    `figures` are the process's own, which the dump states. `check` is called often during the walk,
    and may raise to end it. `is_alone` says that the program's threads are not running.
    """

    def __init__(
        self,
        snapshot: InterpreterSnapshot,
        figures: dict[str, int],
        buffers: Buffers,
        check: Callable[[], None] = lambda: None,
        is_alone: bool = False,
    ) -> None:
        self._walk = Walk(snapshot, buffers, check)
        self._time_ms = int(time.time() * 1000)
        self._string_ids: dict[str, int] = {}
        self._classes = [*self._walk.frames, *self._walk.namespaces]
        snapshot.released_with.append(self._classes)
        self._allocations = places.Allocations(encoding.NO_TRACE + len(snapshot.stacks) + 1)
        for shape in self._walk.shapes.values() if tracing.is_on() else ():
            self._allocations.add(shape.objects, check)
        self._places = [*places.of_code(self._walk.shapes), *self._allocations.places()]
        self._places += places.of_bounded_deques(self._walk.shapes)
        self._places += calls.places_with_locals(self._walk.shapes) if is_alone else ()
        snapshot.released_with.append(self._places)
        running = {id(code): code for code, _ in snapshot.places.values()}
        self._spelt = {own: places.spelt_in(code) for own, code in running.items()}
        self._heap_size = 0
        self._facts = dict(encoding.STUB_CONSTANTS[encoding.HEAP_FACTS])
        self._facts.update(figures, omitted_bytes=0, exit_hooks=_count_exit_hooks())
        self._facts["garbage_bytes"] = self._walk.garbage_bytes

    def measure(self) -> int:
        """Return the dump's size. Call it before `write_to`, since it fixes ids and paddings."""
        # The classes go first, since they give the names their ids.
        self._heap_size = sum(map(len, self._classes_and_roots()))
        self._heap_size += sum(shape.size() for shape in self._walk.shapes.values())
        tables = sum(map(len, self._tables()))
        size = tables + sum(map(len, self._strings())) + self._heap_size + 2 * encoding.RECORD.size
        return size - self._omit_padding(size - wire.MAX_DUMP)

    def _omit_padding(self, excess: int) -> int:
        """Fit a dump that is too long only for the nulls that stand for native memory.

        All large arrays shrink by the same share, so they keep their order of size. Returns the
        bytes left out, which the dump states too.
        """
        shapes = self._walk.shapes.values()
        padding = 8 * sum(sum(shape.long_paddings.values()) for shape in shapes)
        if not 0 < excess <= padding:
            return 0
        omitted = sum(shape.cut_paddings(excess / padding) for shape in shapes)
        self._heap_size -= omitted
        self._facts["omitted_bytes"] = omitted
        return omitted

    def write_to(self, write: Write) -> None:
        batch = bytearray()
        for records in self._parts():
            for record in records:
                batch += record
                if len(batch) >= WRITE_SIZE:
                    write(bytes(batch))
                    batch.clear()
        write(bytes(batch))

    def _parts(self) -> Iterator[Iterable[bytes]]:
        yield self._strings()
        yield self._tables()
        yield [encoding.RECORD.pack(encoding.HEAP_SEGMENT, 0, self._heap_size)]
        yield self._classes_and_roots()
        for shape in self._walk.shapes.values():
            yield shape.records(self._walk.present, self._allocations.serials)
        yield [encoding.RECORD.pack(encoding.HEAP_END, 0, 0)]

    def _name(self, text: str) -> int:
        return self._string_ids.setdefault(text, len(self._string_ids) + 1)

    def _strings(self) -> Iterator[bytes]:
        """Yield the file's header, and then a record for each string."""
        yield encoding.file_header(self._time_ms)
        for text, string_id in self._string_ids.items():
            yield encoding.string(string_id, text)

    def _tables(self) -> Iterator[bytes]:
        walk, serials = self._walk, {}
        names = {class_id: name for name, class_id in encoding.STUBS.items()}
        names.update((id(namespace.owner), namespace.name) for namespace in self._classes)
        names.update((class_id, shape.name) for class_id, shape in walk.shapes.items())
        for serial, (class_id, name) in enumerate(names.items(), 1):
            serials[class_id] = serial
            yield encoding.load_class(serial, class_id, self._name(name))
        yield encoding.stack_trace(encoding.NO_TRACE, 0, [])
        for frame_id, (code, line) in walk.snapshot.places.items():
            texts = [code.co_name, self._spelt[id(code)], code.co_filename]
            function, spelt, file = map(self._name, texts)
            yield encoding.stack_frame(frame_id, function, spelt, file, serials[frame_id], line)
        for own, *texts, line in self._places:
            function, variables, file = map(self._name, texts)
            yield encoding.stack_frame(own, function, variables, file, 0, line)
        for serial, (_, frames) in enumerate(walk.snapshot.stacks, 1):
            yield encoding.stack_trace(encoding.NO_TRACE + serial, serial, list(map(id, frames)))
        for serial, place_ids in self._allocations.traces.items():
            yield encoding.stack_trace(serial, 0, place_ids)

    def _classes_and_roots(self) -> Iterator[bytes]:
        walk = self._walk
        stub_constants = {**encoding.STUB_CONSTANTS, encoding.HEAP_FACTS: self._facts}
        for name, class_id in encoding.STUBS.items():
            constants = stub_constants.get(name, {}).items()
            statics = [(self._name(each), encoding.LONG, value) for each, value in constants]
            field_names = encoding.STUB_FIELDS.get(name, [])
            fields = [(self._name(each), encoding.OBJECT) for each in field_names]
            yield encoding.class_dump(class_id, statics, fields) + encoding.class_root(class_id)
        for namespace in self._classes:
            yield from self._class(namespace)
        # A type is a root too, as in Java: an instance's link to its class is no reference there.
        types = (each.owner for each in walk.namespaces if issubclass(type(each.owner), type))
        modules = {id(module): issubclass(type(module), ModuleType) for module in walk.modules}
        is_class_by_root = {**modules, **dict.fromkeys(map(id, types), True)}
        for root, is_class in is_class_by_root.items():
            yield encoding.class_root(root) if is_class else encoding.native_root(root)
        for each in walk.held_from_c:
            yield encoding.native_root(id(each))
        for serial, (thread, frames) in enumerate(walk.snapshot.stacks, 1):
            owner = frames[-1] if thread is None else thread
            yield encoding.thread_root(id(owner), serial, encoding.NO_TRACE + serial)
            for depth, frame in enumerate(frames):
                yield encoding.frame_root(id(frame), serial, depth)

    def _class(self, namespace: Namespace) -> Iterator[bytes]:
        own, items, present = id(namespace.owner), namespace.items, self._walk.present
        ids = {name: id(value) for name, value in namespace.variables.items()}
        statics = [
            (self._name(name), encoding.OBJECT, n if n in present else 0) for name, n in ids.items()
        ]
        if items:
            statics.append((self._name(ITEMS), encoding.OBJECT, own + COMPANION))
        shape = self._walk.shapes.get(own)
        fields = [(self._name(name), kind) for name, kind in shape.fields()] if shape else []
        yield encoding.class_dump(own, statics, fields)
        if items:
            yield from object_array(
                own + COMPANION, encoding.PLAIN_ARRAY_CLASS, items, len(items), present
            )


def _count_exit_hooks() -> int:
    """Return how many hooks `atexit` has. It offers no harmless way to list them."""
    count = reflect.module_attribute("atexit", "_ncallbacks")
    return int(count()) if type(count) is BuiltinFunctionType else 0
