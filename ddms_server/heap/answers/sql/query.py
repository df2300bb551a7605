"""Reading a query before it runs: that it only selects, and which tables and columns it names."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import duckdb

from ddms_server.model.errors import InvalidRequest

LONGEST = 100_000  # characters

# The others read files, or change the database's settings.
_HARMLESS_TABLE_FUNCTIONS = {
    "range",
    "generate_series",
    "unnest",
    "repeat",
    "json_each",
    "json_tree",
}


@dataclass
class Mentions:
    """Only `tables` keep their case. `own_tables` are those that the query defines with WITH."""

    statement: dict[str, Any]  # the syntax tree
    tables: set[str] = field(default_factory=set)
    columns: set[str] = field(default_factory=set)
    own_tables: set[str] = field(default_factory=set)
    aliases: set[str] = field(default_factory=set)
    all_columns: bool = False
    lists_tables: bool = False

    def needs(self, column: str) -> bool:
        """A table's alias by itself stands for its whole row."""
        is_whole_row = not self.aliases.isdisjoint(self.columns)
        return self.all_columns or is_whole_row or column.lower() in self.columns


def mentions_in(query: str, database: duckdb.DuckDBPyConnection) -> Mentions:
    """Raises `InvalidRequest` unless it is one harmless SELECT."""
    found = Mentions(_statement(query, database))
    for part in _parts(found.statement):
        match part:
            case {"type": "BASE_TABLE", "qualified_name": {"path": [name]}}:
                found.tables.add(name)
                found.aliases.add((part["alias"] or name).lower())
                found.all_columns |= bool(part.get("column_name_alias"))
            case {"type": "BASE_TABLE", "qualified_name": {"path": path}}:
                name = ".".join(path)
                raise InvalidRequest(f'a name with dots needs double quotes, as in "{name}"')
            case {"type": "TABLE_FUNCTION", "function": {"function_name": name}}:
                if name.lower() not in _HARMLESS_TABLE_FUNCTIONS:
                    raise InvalidRequest(f"a query can read only the dump's tables, not {name}()")
            case {"type": "SHOW_REF", "query": None}:
                found.lists_tables = True
            case {"class": "COLUMN_REF", "column_names": [*_, name]}:
                found.columns.add(name.lower())
            case {"class": "STAR" | "POSITIONAL_REFERENCE"} | {"ref_type": "NATURAL"}:
                found.all_columns = True
            case {"using_columns": names}:
                found.columns.update(map(str.lower, names))
        if "cte_map" in part:
            found.own_tables.update(each["key"].lower() for each in part["cte_map"]["map"])
    return found


def text_of(statement: dict[str, Any], database: duckdb.DuckDBPyConnection) -> str:
    """Return the query that has this syntax tree."""
    tree = json.dumps({"error": False, "statements": [statement]})
    [[text]] = database.execute("select json_deserialize_sql(?)", [tree]).fetchall()
    return str(text)


def _statement(query: str, database: duckdb.DuckDBPyConnection) -> Any:
    if len(query) > LONGEST:
        raise InvalidRequest(f"a query may have up to {LONGEST:,} characters")
    [[text]] = database.execute("select json_serialize_sql(?)", [query]).fetchall()
    try:
        tree = json.loads(text)
    except RecursionError:
        raise InvalidRequest("the query is nested too deeply; split it with WITH") from None
    if tree["error"] and tree.get("error_type") == "parser":
        hint = "; a hexadecimal id needs quotes, as in '0x7f3a'" if "0x" in query else ""
        raise InvalidRequest(f"the query cannot be read: {tree['error_message']}{hint}")
    if tree["error"] or len(tree["statements"]) != 1:
        raise InvalidRequest("give one SELECT statement; a dump's tables can only be read")
    return tree["statements"][0]


def _parts(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        if isinstance(part := pending.pop(), dict):
            yield part
            pending += part.values()
        elif isinstance(part, list):
            pending += part
