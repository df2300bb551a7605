"""The objects of a Python program, as our agent writes them in HPROF. See docs/formats.md."""

import re
from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array, spans
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.formats.hprof.layout import PYTHON_HEAP
from ddms_server.heap.formats.hprof.python_classes import MODULE_SUFFIX as MODULE_SUFFIX
from ddms_server.heap.index.graph import nodes_with_ids
from ddms_server.heap.index.index import Index
from ddms_server.heap.index.routes import field_hash
from ddms_server.heap.languages.python import origins, texts
from ddms_server.heap.objects.hprof.objects import HprofObjects
from ddms_server.heap.objects.interface import (
    Contents,
    Entry,
    Field,
    Ref,
    StackFrame,
    Value,
    Variable,
)
from ddms_server.heap.objects.origins import Origin

KEY_LENGTH, LONGEST_PATH = 40, 4096  # what fits in a path's step, and Linux's PATH_MAX
ITEMS, REFERENT, FRAME_PREFIX = "<items>", "<referent id>", "<frame>."
TOO_LARGE = -(2**63)  # stands for an int beyond 64 bits
INT_SIZE = 32  # and so the distance between the interpreter's small ints

CALLS = [f"builtins.{name}" for name in ("coroutine", "generator", "async_generator", "frame")]
WITH_CODE = [*CALLS, "builtins.function", "builtins.method"]

_CODE_FIELDS = ("__code__", "gi_code", "cr_code", "ag_code")
_LOCAL = re.compile(r"(\w+)=([0-9a-f]{1,16})\b")
_DICT = "builtins.dict"
_SEQUENCES = {f"builtins.{name}" for name in ("list", "tuple", "set", "frozenset")}
_SEQUENCES.add("collections.deque")
# By base class: the attribute that says what an object is.
_TELLING_FIELDS = {
    "builtins.function": "__qualname__",
    "builtins.code": "co_name",
    "builtins.method": "__func__",
    "enum.Enum": "_name_",
    "threading.Thread": "_name",
    "logging.Logger": "name",
    "re.Pattern": "pattern",
    "zoneinfo.ZoneInfo": "key",
}


class PythonObjects(HprofObjects):
    string_classes = ("builtins.str",)
    value_classes = ("builtins.bool", "builtins.NoneType")

    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self._known_bases: dict[int, list[int]] = {}
        self._origins: dict[str, Origin] = {}
        if self._format < 2:
            self.ancestry_caveat = (
                "The agent that made this dump left out the bases of built-in types."
            )

    def fields(self, node: int) -> list[Field]:
        """Return the attributes that are set, without what the agent adds for sizes."""
        if self.class_name(node) in ("builtins.int", "builtins.float"):
            return super().fields(node)[:1] if self.text(node, 1) else []
        stored = super().fields(node)
        named = [Field(name, Ref(value)) for value, name in self.locals_of(node).items()]
        held = (field for field in stored if type(field.value) is Ref or field.is_missing)
        return named + [field for field in held if field.name != "<superclass>"]

    def text(self, node: int, most: int, depth: int = 0) -> str | None:
        if self.is_class(node):
            name = self.classes.names[self.class_at(node)]
            return name.removeprefix(FRAME_PREFIX).removesuffix(MODULE_SUFFIX).removesuffix("[]")
        if self._kinds[node] < tags.FIRST_CLASS or depth > 2:
            return None
        if self.is_redacted:
            return "None" if self._constants.get(node) == "None" else None
        value = self.field(Ref(node), "value")
        match self.class_name(node):
            case "builtins.str" | "builtins.bytes" | "builtins.bytearray" if value is None:
                return None  # the dump was cut before its contents
            case "builtins.str":
                return self.characters(value, most)
            case "builtins.bytes" | "builtins.bytearray":
                return texts.literal_of_bytes(self, value, most)
            case "builtins.int" if self._is_too_large(node, value):
                return None
            case "builtins.int" | "builtins.float":
                return str(value)
            case "builtins.bool" | "builtins.NoneType":
                return self._constants.get(node)
        bases = self.base_names(self._kinds[node])
        if spelt := texts.text_of_value(self, Ref(node), bases):
            return spelt
        if any(base.endswith(("Exception", "Error")) for base in bases):
            told: list[object] = [each for _, each in self._arguments(Ref(node))]
        else:
            told = [
                self.field(Ref(node), _TELLING_FIELDS[b]) for b in bases if b in _TELLING_FIELDS
            ]
        parts = (self.text(each, most, depth + 1) for each in told[:10] if type(each) is Ref)
        return ", ".join(filter(None, parts)) or None

    def text_in(self, data: int, holder: int, most: int) -> str | None:
        is_text = self.class_name(holder) == "builtins.str"
        return self.characters(Ref(data), most) if is_text else None

    def whole_texts(self, strings: Array) -> list[str]:
        """Return the text of each string, and "" for any other object. It is quick for many."""
        graph, found = self.graph, [""] * len(strings)
        rows = np.flatnonzero(np.isin(graph.kinds[strings], self.classes.named("builtins.str")))
        own, edges = spans(graph.starts, strings[rows])
        for row, array in zip(rows[own].tolist(), graph.targets[edges].tolist(), strict=True):
            encoding = "utf-16-be" if self._kinds[array] == tags.CHAR else "latin-1"
            found[row] = self.elements(array).tobytes().decode(encoding, "replace")
        return found

    def static_of(self, kind: int, name: str) -> Value:
        """Return a variable of a module, or an attribute that a class itself defines."""
        return self._value(*self.classes.declared(kind).statics.get(name, (0, None)))

    def contents(self, node: int) -> Contents | None:
        """Return the entries, without padding. A subclass has them in `<items>`, before a null."""
        array: Value = Ref(node)
        names = {self.class_name(node).removesuffix("[]")}
        if not self.is_object_array(node):
            if not self.is_collection(self._kinds[node]):
                return super().contents(node)
            array, names = self.field(array, ITEMS), set(self.base_names(self._kinds[node]))
        if type(array) is not Ref:
            return None
        ids = self.elements(array)
        if array != node:
            ids = ids[: (ids == 0).argmax()]
        if _DICT not in names:
            return self.listed(array, ids[ids != 0])
        pairs = ids[: len(ids) // 2 * 2].reshape(-1, 2)
        pairs = pairs[pairs[:, 0] != 0]
        return self.paired(array, pairs[:, 0], array, pairs[:, 1])

    def is_collection(self, kind: int) -> bool:
        if self.classes.names[kind].endswith("[]"):
            return kind >= tags.FIRST_CLASS
        return self._format >= 2 and not {_DICT, *_SEQUENCES}.isdisjoint(self.base_names(kind))

    def is_bare_array(self, node: int) -> bool:
        return False  # a dict or a list is only written as an array

    def is_stub(self, kind: int) -> bool:
        name = self.classes.names[kind]
        is_javas = kind < tags.FIRST_CLASS or name.startswith("java.lang.")
        return is_javas and name not in self.part_titles

    def named(self, name: str) -> Array:
        found = super().named(name)
        return found if len(found) else super().named(name + MODULE_SUFFIX)

    def with_subclasses(self, kinds: list[int], name: str) -> list[int]:
        graph, meant, mros = self.graph, set(kinds), self._mros
        class_objects = nodes_with_ids(graph.ids, self.tables.class_ids[kinds])
        tuples, edges = graph.edges_from(mros[mros >= 0])
        naming_one = tuples[np.isin(graph.targets[edges], class_objects)]
        may_be_heir = (mros < 0) | np.isin(mros, naming_one)
        may_be_heir[kinds] = True
        candidates = np.flatnonzero(may_be_heir).tolist()
        return [kind for kind in candidates if not meant.isdisjoint(self.bases(kind))]

    def kinds_under(self, class_names: tuple[str, ...]) -> list[int]:
        """Return the kinds of these classes and of their heirs."""
        kinds = [kind for name in class_names for kind in self.classes.named(name)]
        return self.with_subclasses(kinds, "") if kinds else []

    def figure(self, name: str) -> int:
        """Return one of the agent's figures about the dump, or 0 if it has not written that."""
        number = self.static(PYTHON_HEAP, name)
        return number if type(number) is int else 0

    def origin_of(self, kind: int) -> Origin:
        module = self.module_of(kind)
        if module in self.mark.own_modules:
            return Origin.OWN
        if module not in self._origins:
            file = self.static(module + MODULE_SUFFIX, "__file__")
            path = self.text(file, LONGEST_PATH) if type(file) is Ref else None
            self._origins[module] = origins.of_python_module(module, path)
        return self._origins[module]

    def referent(self, reference: Value) -> Ref | None:
        """Return what a weak reference refers to, if it lives and the agent wrote its id."""
        return self.node_of(self.number(reference, REFERENT))

    def weak_targets(self, node: int) -> list[Ref]:
        referent = self.referent(Ref(node))
        return [] if referent is None else [referent]

    def maxlen_of(self, deque: int) -> int:
        """Return a deque's `maxlen`; 0 if it has none, or the agent did not write it."""
        return int(self.stack_reader.lines(self.graph.ids[deque : deque + 1])[0])

    def code_of(self, node: int) -> Ref | None:
        """Return the code object of a function, a method, or a call that no thread runs."""
        [code] = self.codes_of(np.array([node])) if self.class_name(node) in WITH_CODE else [-1]
        return Ref(code) if code >= 0 else None

    def locals_of(self, node: int) -> dict[int, str]:
        """Return the names of a suspended call's variables by value, if the agent wrote them."""
        if self.class_name(node) not in CALLS:
            return {}
        signature = self.stack_reader.signature(self.id_of(node)) or ""
        named = ((self.node_of(int(own, 16)), name) for name, own in _LOCAL.findall(signature))
        return {value: name for value, name in named if value is not None}

    def codes_of(self, nodes: Array) -> Array:
        """Return each node's code object, or -1. A method gives its function's; a call, an item."""
        graph, found = self.graph, np.full(len(nodes), -1)
        rows, near = np.arange(len(nodes)), nodes
        for fields in ((*_CODE_FIELDS, "__func__", ITEMS), _CODE_FIELDS):
            own, edges = spans(graph.starts, near)
            rows, near, hashes = rows[own], graph.targets[edges], graph.field_hashes[edges]
            is_meant = np.isin(hashes, [0, *map(field_hash, fields)])
            is_code = is_meant & np.isin(graph.kinds[near], self.classes.named("builtins.code"))
            found[rows[is_code][::-1]] = near[is_code][::-1]
            is_meant &= found[rows] < 0
            rows, near = rows[is_meant], near[is_meant]
        return found

    def module_of(self, kind: int) -> str:
        """Return the name of a class's module: the longest start of its name that is a module's."""
        module = self.classes.names[kind]
        while "." in module:
            module = module.rpartition(".")[0]
            if self.classes.named(module + MODULE_SUFFIX):
                break
        return module

    @cached_property
    def _format(self) -> int:
        return self.figure("format") or 1

    @cached_property
    def _constants(self) -> dict[Value, str]:
        names = ("True", "False", "None")
        return {self.static(f"builtins{MODULE_SUFFIX}", name): name for name in names}

    def bases(self, kind: int) -> list[int]:
        """Return a class and the rest of its `__mro__`, which format 1 has as an unnamed item."""
        if kind not in self._known_bases:
            self._known_bases[kind] = [kind]
            mro = int(self._mros[kind])
            for each in [mro] if mro >= 0 else self._tuples_in(self.static_of(kind, ITEMS)):
                ids = self.elements(each).tolist()
                if ids and ids[0] == self.classes.id_of(kind):
                    self._known_bases[kind] = list(map(self.classes.with_id, filter(None, ids)))
        return self._known_bases[kind]

    @cached_property
    def _mros(self) -> Array:
        """The node of each kind's `__mro__`, or -1."""
        kinds, ids = self.classes.references_in_static("__mro__")
        mros = np.full(len(self.classes.names), -1, np.int64)
        mros[kinds] = nodes_with_ids(self.graph.ids, ids)
        return mros

    def base_names(self, kind: int) -> list[str]:
        return [self.classes.names[base].removesuffix("[]") for base in self.bases(kind)]

    def _tuples_in(self, items: Value) -> list[int]:
        nodes = self.graph.successors(items).tolist() if type(items) is Ref else []
        return [node for node in nodes if self.class_name(node) == "builtins.tuple[]"]

    def _arguments(self, error: Ref) -> list[Entry]:
        """Return the `args` of an exception, which have no name in the dump."""
        tuples = self._tuples_in(self.field(error, ITEMS))
        contents = self.contents(tuples[0]) if tuples else None
        return list(contents.entries(0)) if contents else []

    def _is_too_large(self, node: int, value: Value) -> bool:
        """Return whether an int is beyond 64 bits. Format 1 writes 0, but the true 0 precedes 1."""
        if self._format >= 2:
            return value == TOO_LARGE
        return value == 0 and self.field(self.node_of(self.id_of(node) + INT_SIZE), "value") != 1

    def thread_name(self, thread: Ref) -> str | None:
        return None if self.is_class(thread) else self.text(thread, 1000) or self.label(thread)

    def _frames(self, thread: int) -> list[StackFrame]:
        """Return a thread's frames. In the dump each has one local, whose statics are variables."""
        frames = []
        for frame in super()._frames(thread):
            statics = [field for own in frame.locals for field in self.fields(own.node)]
            named = [
                Variable(n, value) for n, value, *_ in statics if type(value) is Ref and n != ITEMS
            ]
            function = self.text(frame.locals[0].node, 1000) if frame.locals else None
            frames.append(frame._replace(function=function or frame.function, locals=named))
        return frames

    def _element_name(self, array: int, index: int) -> str:
        is_value = index % 2 and self.class_name(array) == "builtins.dict[]"
        key = self.node_of(int(self.elements(array)[index - 1])) if is_value else None
        return f"[{(key and self._key(key)) or index}]"

    def _key(self, key: Ref) -> str | None:
        """Return a dict's key as Python writes it, if it is text or a number."""
        if self.class_name(key) == "builtins.int":
            return self.text(key, KEY_LENGTH)
        text = self.text(key, KEY_LENGTH) if self.class_name(key) == "builtins.str" else None
        return repr(text) if text else None
