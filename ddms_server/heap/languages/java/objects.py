"""The objects of a JVM or an Android app."""

from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.index.index import Index
from ddms_server.heap.languages.java import origins, texts, views
from ddms_server.heap.languages.java.collections import NULL_MARKS, SHAPES
from ddms_server.heap.languages.java.shapes import Collection, CollectionShape, with_nulls
from ddms_server.heap.languages.java.view_shapes import Cells, Copies
from ddms_server.heap.objects.byte_texts import text_of_bytes
from ddms_server.heap.objects.hprof.objects import HprofObjects
from ddms_server.heap.objects.interface import Contents, Field, Missing, Ref, Value
from ddms_server.heap.objects.origins import Origin

DEEPEST = 8  # of texts made from texts, and of collections in wrappers

# A shape, and the full name of each field that the class that has the shape can see.
_Layout = tuple[CollectionShape, dict[str, str]]


class JavaObjects(HprofObjects):
    string_classes = ("java.lang.String",)
    ancestry_caveat = "A dump does not say which classes implement an interface; try a * in a name."

    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self._layouts: dict[int, _Layout | None] = {}
        self._readers: dict[int, texts.Reader | None] = {}
        self._text_depth = 0

    def may_have_unseen_heirs(self, kind: int) -> bool:
        """Return whether it may be an interface: it has no fields, and no superclass but Object."""
        is_topmost = len(self.classes.lineage(kind)) <= 2
        return is_topmost and not self.classes.declared(kind).fields

    def fields(self, node: int) -> list[Field]:
        """Return the fields, but ART's header. One that a subclass hides has its class's name."""
        if self.is_class(node):
            return super().fields(node)
        slots = self.classes.slots(self._kinds[node])
        named = zip(self.classes.unique_names(self._kinds[node]), super().fields(node), strict=True)
        return [
            field._replace(name=name)
            for slot, (name, field) in zip(slots, named, strict=True)
            if not slot.name.startswith("shadow$_")
        ]

    def text(self, node: int, most: int) -> str | None:
        kind = self._kinds[node]
        if kind == tags.CLASS_KIND:
            return self.classes.names[self.class_at(node)]
        if self.is_redacted:
            return None
        if kind in (tags.CHAR, tags.BYTE):
            return self._array_text(Ref(node), most)
        if kind not in self._readers:
            names = (self.classes.names[level] for level in self.classes.lineage(kind))
            self._readers[kind] = next(filter(None, map(texts.READERS.get, names)), None)
        if not (read := self._readers[kind]) or self._text_depth > DEEPEST:
            return None
        self._text_depth += 1
        try:
            return read(self, Ref(node), most)
        finally:
            self._text_depth -= 1

    def text_in(self, data: int, holder: int, most: int) -> str | None:
        if self.class_name(holder) != "java.lang.String":
            return None
        encoding = "utf-16-le" if self.field(Ref(holder), "coder") else "latin-1"
        return self.characters(Ref(data), most, encoding)

    def contents(self, node: int, depth: int = 0) -> Contents | None:
        if not (layout := self.layout_of(self._kinds[node])):
            return super().contents(node)
        shape, full_names = layout

        def field(name: str) -> Value:
            return self.field(Ref(node), full_names[name]) if name in full_names else None

        def entry(name: str) -> Value | Missing:
            return self.field_or_missing(Ref(node), full_names[name])

        def inner(other: Value) -> Contents | None:
            return (
                self.contents(other, depth + 1) if type(other) is Ref and depth < DEEPEST else None
            )

        stored = shape.read(Collection(self, Ref(node), field, entry, inner))
        static = NULL_MARKS.get(self.classes.names[self._kinds[node]])
        mark = self.static(*static) if static else None
        return with_nulls(stored, mark) if stored and type(mark) is Ref else stored

    def is_collection(self, kind: int) -> bool:
        is_array = kind >= tags.FIRST_CLASS and self.classes.names[kind].endswith("[]")
        layout = self.layout_of(kind)
        # These may have far more entries than the heap has objects: each cell of a list is a list.
        return is_array or (layout is not None and not isinstance(layout[0], Cells | Copies))

    def is_of_collection_class(self, kind: int) -> bool:
        """Return whether it is a known collection, even one built in a way that we cannot read."""
        return any(self.classes.names[level] in SHAPES for level in self.classes.lineage(kind))

    def kinds_with_shapes(self) -> list[int]:
        """Return the only kinds for which `layout_of` can give a layout."""
        return self.classes.family(*SHAPES, *views.SHAPES)

    def layout_of(self, kind: int) -> _Layout | None:
        if kind not in self._layouts:
            self._layouts[kind] = self._find_layout(kind)
        return self._layouts[kind]

    def origin_of(self, kind: int) -> Origin:
        return origins.of_java_class(self.classes.names[kind])

    def is_constant(self, value: Value, *names: str) -> bool:
        """Return whether it is an enum's constant of one of these names, even if redacted."""
        own = self.classes.named(self.class_name(value)) if type(value) is Ref else []
        statics = (self.classes.declared(kind).statics.get(name) for kind in own for name in names)
        return any(self._value(*static) == value for static in filter(None, statics))

    def thread_name(self, thread: Ref) -> str | None:
        name = self.text(thread, 1000)
        is_virtual = self.class_name(thread) == "java.lang.VirtualThread"
        return f"virtual thread {self.number(thread, 'tid')}" if is_virtual and not name else name

    def _find_layout(self, kind: int) -> _Layout | None:
        for level in self.classes.lineage(kind):
            name = self.classes.names[level]
            if shapes := SHAPES.get(name) or views.SHAPES.get(name):
                slots = reversed(self.classes.slots(level))
                full_names = {slot.name: f"{slot.declarer}#{slot.name}" for slot in slots}
                fitting = (s for s in shapes if full_names.keys() >= set(filter(None, s.needs)))
                return next(((shape, full_names) for shape in fitting), None)
        return None

    def _array_text(self, array: Ref, most: int) -> str | None:
        """Return an array's text up to the zeros at its end; for bytes, if they look like text."""
        if self._kinds[array] == tags.CHAR:
            return self.characters(array, most).rstrip("\0") or None
        return text_of_bytes(self.elements(array), most)
