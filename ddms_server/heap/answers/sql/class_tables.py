"""The tables of classes, whose fields are ids or values as the query's uses of them need."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ddms_server.heap.answers.sql.field_values import FieldValues
from ddms_server.heap.answers.sql.query import Mentions
from ddms_server.heap.answers.sql.uses import ID_FUNCTION, TableColumn, Tree, Use, Uses
from ddms_server.heap.objects.columns import Column
from ddms_server.heap.objects.interface import Objects
from ddms_server.model.errors import InvalidRequest

# Ends the name of a second column for a field that one query uses both ways. It is never shown.
ID_SUFFIX = " (ddms id)"

_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]{1,16}")
_FIXED_IDS = {"id", "dominator", "source", "target", "key", "value"}


class _Field(NamedTuple):
    name: str
    stored: Callable[[], Column]


class ClassTables:
    """The class tables of one query. `notes` say how their columns could mislead.

    `column_names` are those of all the query's tables. `read` gives a column of ids its values.
    """

    def __init__(
        self,
        objects: Objects,
        column_names: dict[str, list[str]],
        read: Callable[[Column], FieldValues],
    ) -> None:
        self.notes: list[str] = []
        self.has_renamed = False
        self._objects, self._column_names, self._read = objects, column_names, read
        self._ids: dict[str, Column] = {}
        self._fields: dict[TableColumn, _Field] = {}
        self._values: dict[TableColumn, FieldValues] = {}

    def add(self, table: str, ids: Column, fields: dict[str, Callable[[], Column]]) -> list[str]:
        """Add a table, and return its columns' names. One that is taken gets a `_`."""
        self._ids[table], names, taken = ids, ["id"], {"id"}
        for name, make in fields.items():
            name = name.encode(errors="replace").decode().replace("\0", "")
            while not name or name.lower() in taken:
                name += "_"
            names.append(name)
            taken.add(name.lower())
            self._fields[TableColumn(table.lower(), name.lower())] = _Field(name, cache(make))
        return names

    def made_for(self, mentions: Mentions) -> dict[str, dict[str, Column]]:
        """Return each table's columns that the query needs. It may rename some in the query's tree.

        Raises `InvalidRequest` if the query computes with a field that has only ids to give.
        """
        if not self._ids:
            return {}
        uses, tables = Uses(mentions.statement, self), {}
        for table, ids in self._ids.items():
            tables[table] = {"id": ids}
            for column, field in self._fields.items():
                if column.table == table.lower() and mentions.needs(field.name):
                    tables[table] |= self._columns_for(column, uses)
            # Second columns go last, so that the others keep their places.
            in_order = sorted(tables[table].items(), key=lambda each: each[0].endswith(ID_SUFFIX))
            tables[table] = dict(in_order)
        return tables

    def columns_of(self, table: str) -> list[str]:
        return next((own for name, own in self._column_names.items() if name.lower() == table), [])

    def holds_ids(self, column: TableColumn) -> bool:
        if column not in self._fields:
            return column.name in _FIXED_IDS
        return self._is_reference(column) and self._values_of(column).has_only_objects

    def is_id_for(self, column: TableColumn, literal: Tree) -> bool:
        if column not in self._fields or not self._is_reference(column):
            return False
        text = literal.get("text", "")
        if _HEXADECIMAL.fullmatch(text):
            return self.holds_ids(column) or self._objects.node_of(int(text, 16)) is not None
        if literal["kind"] != "INTEGER":
            return False
        return self.holds_ids(column) or self._values_of(column).column.text is not None

    def _columns_for(self, column: TableColumn, uses: Uses) -> dict[str, Column]:
        (name, stored), own = self._fields[column], uses.uses[column]
        is_only_id = Use.ID in own and own <= {Use.ID, Use.SHOWN}
        if is_only_id or not self._is_reference(column):
            return {name: stored()}
        values = self._values_of(column)
        self._check(name, values, own)
        if Use.ID not in own:
            return {name: values.column}
        mentions = uses.as_ids[column]
        if None in mentions:
            if Use.COMPUTED not in own:
                return {name: stored()._replace(is_known=values.column.is_known)}
            raise InvalidRequest(
                f"the field {name} is both an id and a value here, through a subquery or USING; "
                f"select {ID_FUNCTION}({name}) there under another name, and join ON that"
            )
        for mention in filter(None, mentions):
            mention["column_names"][-1] = name + ID_SUFFIX
        self.has_renamed = True
        return {name: values.column, name + ID_SUFFIX: stored()}

    def _check(self, name: str, values: FieldValues, uses: set[Use]) -> None:
        """Raise `InvalidRequest` if the query computes with a field that can only give ids.

        If it merely shows that field, add a note that these are ids.
        """
        hides_values = values.why_ids and not values.has_only_objects
        sorts_by_values = Use.SORTED in uses and Use.ID not in uses
        if (values.why_ids and Use.COMPUTED in uses) or (hides_values and sorts_by_values):
            raise InvalidRequest(
                f"the field {name} {values.why_ids}, so it cannot be compared, sorted or added; "
                f"join scalars, strings or a class's table on it, or use {ID_FUNCTION}({name})"
            )
        if hides_values and uses:
            self.notes.append(f"The field {name} {values.why_ids}, so it is given as ids.")

    def _is_reference(self, column: TableColumn) -> bool:
        return bool(self._fields[column].stored().values.dtype == np.uint64)

    def _values_of(self, column: TableColumn) -> FieldValues:
        if column not in self._values:
            self._values[column] = self._read(self._fields[column].stored())
        return self._values[column]
