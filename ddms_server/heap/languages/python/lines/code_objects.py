"""A dump's code objects, as an index of the program: which files use a name, and what they had."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array, spans
from ddms_server.heap.index.routes import field_hash
from ddms_server.heap.languages.python.lines import line_tables
from ddms_server.heap.languages.python.lines.line_tables import Span
from ddms_server.heap.languages.python.lines.outline import LONGEST_STATEMENT
from ddms_server.heap.languages.python.objects import MODULE_SUFFIX, PythonObjects
from ddms_server.heap.objects.interface import Ref

PYTHON_3_14 = 0x030E0000  # as `sys.hexversion` counts
LONGEST_NUMBER = 20  # digits, of 64 bits

_GROUPS = ("builtins.tuple", "builtins.frozenset")
_LITERALS = ("builtins.str", "builtins.int", "builtins.float")


class Code(NamedTuple):
    """What a function was compiled to.

    `names` are the globals and attributes that it uses, and `constants` its texts and numbers.
    """

    name: str
    first_line: int
    names: list[str]
    spans: set[Span]
    constants: list[str]


class CodeObjects:
    """An index of the dump's code objects. It reads whole arrays, as there may be 50,000."""

    def __init__(self, objects: PythonObjects) -> None:
        self._objects, self._graph = objects, objects.graph
        self._all = self._graph.nodes_of(objects.classes.named("builtins.code"))
        codes, files = self._follow(self._all, "co_filename")
        self._file_of = dict(zip(codes.tolist(), self._texts(files), strict=True))
        self._codes_by_file = defaultdict[str, list[int]](list)
        for code, file in self._file_of.items():
            self._codes_by_file[file].append(code)
        self._files_by_name: dict[str, set[str]] = {}

    def files_using(self, name: str) -> set[str]:
        """Return the files with a function that uses a global or an attribute of this name."""
        if name not in self._files_by_name:
            codes, strings, by_text = self._names
            users = codes[np.isin(strings, by_text.get(name, []))].tolist()
            self._files_by_name[name] = {self._file_of.get(code, "") for code in users} - {""}
        return self._files_by_name[name]

    def count_named(self, name: str) -> int:
        """Return how many functions have this name."""
        return self._name_counts[name]

    def codes_in(self, file: str, *, with_constants: bool = False) -> Iterator[Code]:
        """Yield a file's code objects; their constants only if asked for, since those are slow."""
        codes, names = self._follow(np.array(self._codes_by_file[file], np.int64), "co_name")
        first_lines = self._objects.stack_reader.lines(self._graph.ids[codes]).tolist()
        used = defaultdict[int, list[str]](list)
        users, strings = self._names_in(codes)
        for code, text in zip(users.tolist(), self._texts(strings), strict=True):
            used[code].append(text)
        constants = self._constants_of(codes if with_constants else codes[:0])
        for code, name, line in zip(codes.tolist(), self._texts(names), first_lines, strict=True):
            places = set(self._spans(Ref(code), line))
            yield Code(name, line, names=used[code], spans=places, constants=constants[code])

    @cached_property
    def has_small_ints(self) -> bool:
        """Whether small numbers are known to be among the constants, as before Python 3.14."""
        objects = self._objects
        version = objects.static(f"sys{MODULE_SUFFIX}", "hexversion")
        digits = objects.text(version, LONGEST_NUMBER) if type(version) is Ref else None
        return bool(digits and digits.isdecimal() and int(digits) < PYTHON_3_14)

    def has_file(self, file: str) -> bool:
        return bool(self._codes_by_file.get(file))

    def function_in(self, file: str) -> Ref | None:
        """Return any function that was defined in a file."""
        functions = map(self._function_of.get, self._codes_by_file.get(file, []))
        return next((Ref(each) for each in functions if each is not None), None)

    def _constants_of(self, codes: Array) -> defaultdict[int, list[str]]:
        """Return each code object's texts and numbers, also those within its tuples and sets."""
        objects, found = self._objects, defaultdict[int, list[str]](list)
        owners, values = self._follow(codes, "co_consts")
        pending = list(zip(owners.tolist(), values.tolist(), strict=True))
        seen = set(pending)
        while pending:
            code, value = pending.pop()
            class_name = objects.class_name(value).removesuffix("[]")
            if class_name in _GROUPS:
                parts = {(code, part) for part in self._graph.successors(value).tolist()} - seen
                seen |= parts
                pending += parts
            elif class_name in _LITERALS:
                found[code].append(objects.text(value, LONGEST_STATEMENT) or "")
        return found

    def _spans(self, code: Ref, first_line: int) -> Iterator[Span]:
        objects = self._objects
        if objects.has_field(code, "co_lnotab"):
            field, read = "co_lnotab", line_tables.spans_of_pairs
        elif objects.has_field(code, "co_exceptiontable"):
            field, read = "co_linetable", line_tables.spans_of_locations
        else:
            field, read = "co_linetable", line_tables.spans_of_ranges
        table = objects.field(code, field, "value")
        return read(objects.elements(table).tobytes() if type(table) is Ref else b"", first_line)

    @cached_property
    def _names(self) -> tuple[Array, Array, dict[str, list[int]]]:
        """Every pair of a code object and a name that it uses, and those strings by their text."""
        codes, strings = self._names_in(self._all)
        distinct, by_text = np.unique(strings), defaultdict[str, list[int]](list)
        texts = self._objects.whole_texts(distinct)
        for text, string in zip(texts, distinct.tolist(), strict=True):
            by_text[text].append(string)
        return codes, strings, by_text

    def _names_in(self, codes: Array) -> tuple[Array, Array]:
        """Return pairs of a code object and a string in its `co_names`."""
        codes, tuples = self._follow(codes, "co_names")
        rows, edges = spans(self._graph.starts, tuples)
        return codes[rows], self._graph.targets[edges]

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(self._texts(self._follow(self._all, "co_name")[1]))

    @cached_property
    def _function_of(self) -> dict[int, int]:
        functions = self._graph.nodes_of(self._objects.classes.named("builtins.function"))
        functions, codes = self._follow(functions, "__code__")
        codes, firsts = np.unique(codes, return_index=True)
        return dict(zip(codes.tolist(), functions[firsts].tolist(), strict=True))

    def _follow(self, nodes: Array, field: str) -> tuple[Array, Array]:
        """Return those of the nodes that have a field, and its values."""
        sources, edges = self._graph.edges_from(nodes)
        is_meant = self._graph.field_hashes[edges] == field_hash(field)
        return sources[is_meant], self._graph.targets[edges[is_meant]]

    def _texts(self, strings: Array) -> list[str]:
        distinct, positions = np.unique(strings, return_inverse=True)
        texts = self._objects.whole_texts(distinct)
        return [texts[position] for position in positions.tolist()]
