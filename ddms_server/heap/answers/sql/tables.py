"""The tables of a dump. Each is made only for a query that names it, and slow ones are kept."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import duckdb
import numpy as np

from ddms_server.heap.answers import lookup
from ddms_server.heap.answers.retained_rows import retained_rows
from ddms_server.heap.answers.sql.arrow import arrow_table
from ddms_server.heap.answers.sql.class_tables import ClassTables
from ddms_server.heap.answers.sql.field_values import FieldValues, TextsById, field_values
from ddms_server.heap.answers.sql.query import Mentions, text_of
from ddms_server.heap.answers.sql.uses import ID_FUNCTION
from ddms_server.heap.arrays import Array, slabs
from ddms_server.heap.languages.registry import language_of
from ddms_server.heap.objects.columns import NO_TYPE, Column, text_column
from ddms_server.heap.objects.interface import Objects
from ddms_server.model.class_names import classes_meant, near_names
from ddms_server.model.errors import InvalidRequest


class Tables:
    """`column_names` has those of each table that has been added, also the ones not made.

    `notes` say how those tables could mislead.
    """

    def __init__(self, objects: Objects, database: duckdb.DuckDBPyConnection) -> None:
        self.column_names: dict[str, list[str]] = {}
        self.notes: list[str] = []
        self._objects, self._database = objects, database
        self._columns = language_of(objects.runtime).columns(objects)
        self._index, self._graph = objects.index, objects.graph
        self._classes = ClassTables(objects, self.column_names, read=self._values_of)

    def add(self, name: str) -> None:
        if twin := next((own for own in self.column_names if own.lower() == name.lower()), None):
            if name.lower() in FIXED or self._class_named(name) == self._class_named(twin):
                return
            raise InvalidRequest(f"SQL cannot tell {name} from {twin}; ask about one at a time")
        if name.lower() in FIXED and (name.islower() or name not in self._graph.kind_names):
            self.column_names[name] = _ADDERS[name.lower()](self, name)
        else:
            self.column_names[name] = self._add_class(name)

    def finish(self, query: str, mentions: Mentions) -> str:
        """Make the columns of the classes that were added, and return the query to run on them."""
        for name, columns in self._classes.made_for(mentions).items():
            self._register(name, columns)
        self.notes = list(dict.fromkeys(self.notes + self._classes.notes))
        self._database.execute(f"create temporary macro {ID_FUNCTION}(field) as field").fetchall()
        return text_of(mentions.statement, self._database) if self._classes.has_renamed else query

    @property
    def why_no_column(self) -> str:
        """Return a sentence on fields that the dump may lack, if the query has a class's table."""
        has_class = any(name.lower() not in FIXED for name in self.column_names)
        return self._columns.missing_fields if has_class else ""

    def has(self, name: str) -> bool:
        return name.lower() in FIXED or name in self._graph.kind_names

    def _add_objects(self, name: str) -> list[str]:
        graph, kept = self._graph, self._kept("objects", self._object_columns)
        numbered = {
            "id": Column(kept["ids"]),
            "kind": Column(graph.kinds[:-1]),
            "shallow_bytes": Column(kept["sizes"]),
            "retained_bytes": Column(kept["retained"]),
            "dominator": Column(kept["dominators"], kept["has_dominator"]),
            "reachable": Column(kept["is_reachable"]),
        }
        return self._view(
            name,
            "id, {texts}[kind::int + 1] as class, shallow_bytes::bigint as shallow_bytes, "
            "retained_bytes, dominator, reachable",
            numbered,
            graph.kind_names,
        )

    def _add_refs(self, name: str) -> list[str]:
        kept = self._kept("refs", self._references)
        numbered = {key: Column(kept[key]) for key in ("source", "target", "label", "weak")}
        return self._view(
            name,
            "source, target, case when label < 0 then '[' || (-1 - label) || ']' "
            "else {texts}[label::bigint + 1] end as name, weak",
            numbered,
            kept["names"],
        )

    def _add_strings(self, name: str) -> list[str]:
        return self._register(name, self._strings())

    def _add_scalars(self, name: str) -> list[str]:
        return self._view(name, "id, text, try_cast(text as double) as number", self._scalars(), [])

    def _add_entries(self, name: str) -> list[str]:
        self.notes += filter(None, [self._objects.caveat])
        rows = self._kept("entries", self._columns.entries)
        names = ("id", "key", "value")
        return self._register(name, dict(zip(names, map(self._ids, rows.T), strict=True)))

    def _add_roots(self, name: str) -> list[str]:
        nodes, kinds = self._objects.roots()
        return self._register(name, {"id": self._ids(nodes), "kind": text_column(kinds)})

    def _add_classes(self, name: str) -> list[str]:
        rows = retained_rows(self._objects)
        figures = "instances", "shallow_bytes", "retained_bytes"
        columns = {key: Column(rows.column(key)) for key in figures}
        return self._register(name, {"name": text_column(rows.names()), **columns})

    def _add_class(self, name: str) -> list[str]:
        """Add a class's table, and return its columns' names. They are made by `finish`."""
        kinds = self._objects.namesakes.named(self._class_named(name))
        nodes = self._graph.nodes_of(kinds)
        if not len(nodes):
            self.notes += lookup.why_none(self._objects, kinds, name)
        return self._classes.add(name, self._ids(nodes), self._columns.fields(nodes, kinds))

    def _values_of(self, field: Column) -> FieldValues:
        strings, scalars, word_ids = self._value_tables
        found = field_values(field, strings=strings, scalars=scalars, word_ids=word_ids)
        if self._columns.may_lack_numbers(field):
            if found.column.values.dtype == NO_TYPE:
                return FieldValues(found.column, "may hold numbers that the dump leaves out")
            self.notes.append("A field is also NULL where the dump leaves out its number.")
        return found

    @cached_property
    def _value_tables(self) -> tuple[TextsById, TextsById, Array]:
        """Return the strings, the scalars, and the ids of the scalars that count as texts."""
        strings, scalars = (
            TextsById(table["id"].values, table["text"])
            for table in (self._strings(), self._scalars())
        )
        return strings, scalars, self._ids(self._columns.word_nodes()).values

    def _strings(self) -> dict[str, Column]:
        return self._texts("strings", self._columns.string_nodes, self._columns.strings)

    def _scalars(self) -> dict[str, Column]:
        return self._texts("scalars", self._columns.scalar_nodes, self._columns.texts)

    def _class_named(self, name: str) -> str:
        if self._objects.namesakes.named(name):
            return name
        names = dict.fromkeys(self._graph.kind_names)
        meant = [] if "*" in name else classes_meant(name, names)
        if len(meant) > 1:
            quoted = ", ".join(f'"{each}"' for each in meant[:5])
            raise InvalidRequest(f"{name} may be any of {quoted}; give the whole name")
        if not meant:
            near = near_names(name, [*FIXED, *names])
            advice = near or f"; there are {', '.join(FIXED)}, and one for each class"
            raise InvalidRequest(f"there is no table {name}{advice}")
        return meant[0]

    def _object_columns(self) -> dict[str, Array]:
        """Return the columns of `objects` that the index has only packed, or in another order."""
        graph, tree, room = self._graph, self._index.tree, self._index.dump.workspace()
        types: dict[str, Any] = {
            "ids": np.uint64,
            "sizes": graph.sizes.dtype,
            "retained": np.int64,
            "dominators": np.uint64,
            "has_dominator": bool,
            "is_reachable": bool,
        }
        found = {name: room.zeros(graph.root, own) for name, own in types.items()}
        for slab in slabs(graph.root):
            nodes = slice(slab.start, min(slab.stop, graph.root))
            found["ids"][slab], found["sizes"][slab] = graph.ids[nodes], graph.sizes[nodes]
            places = tree.places[nodes]
            above = np.where(places > 0, tree.parents[places], 0)
            found["retained"][slab] = np.where(places > 0, tree.retained[places], 0)
            found["dominators"][slab] = graph.ids[tree.nodes[above].clip(max=graph.root - 1)]
            found["has_dominator"][slab], found["is_reachable"][slab] = above > 0, places > 0
        return found

    def _references(self) -> dict[str, Any]:
        found = self._columns.references()
        ids = self._graph.ids[:].view(np.uint64)
        return {
            "source": ids[found.sources],
            "target": ids[found.targets],
            "label": found.labels,
            "weak": found.is_weak,
            "names": found.names,
        }

    def _texts(
        self, name: str, find: Callable[[], Array], read: Callable[[Array], Column]
    ) -> dict[str, Column]:
        def build() -> dict[str, Any]:
            nodes = find()
            return {"ids": self._ids(nodes).values, "text": read(nodes)._asdict()}

        kept = self._kept(name, build)
        return {"id": Column(kept["ids"]), "text": Column(**kept["text"])}

    def _kept(self, name: str, build: Callable[[], object]) -> Any:
        def announced() -> object:
            self._index.dump.progress(f"making the table {name}")
            return build()

        return self._index.dump.kept(f"table-{name}", announced)

    def _ids(self, nodes: Array) -> Column:
        return Column(self._graph.ids[nodes].view(np.uint64), nodes >= 0)

    def _register(self, name: str, columns: dict[str, Column]) -> list[str]:
        self._database.register(name, arrow_table(columns))
        return list(columns)

    def _view(
        self, name: str, selected: str, columns: dict[str, Column], texts: list[str]
    ) -> list[str]:
        """Add a view, and return its columns' names. `selected` may index `{texts}`, from 1."""
        rows, words = (f"ddms {name.lower()} {part}" for part in ("rows", "words"))
        self._register(rows, columns)
        self._register(words, {"number": Column(np.arange(len(texts))), "text": text_column(texts)})
        selected = selected.format(texts=f'(select list(text order by number) from "{words}")')
        view = f'create temporary view {name.lower()} as select {selected} from "{rows}"'
        self._database.execute(view).fetchall()
        return list(self._database.table(name).columns)


_ADDERS = {
    "objects": Tables._add_objects,
    "refs": Tables._add_refs,
    "strings": Tables._add_strings,
    "scalars": Tables._add_scalars,
    "entries": Tables._add_entries,
    "roots": Tables._add_roots,
    "classes": Tables._add_classes,
}
FIXED = tuple(_ADDERS)
