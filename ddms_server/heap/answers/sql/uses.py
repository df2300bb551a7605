"""How a query uses the fields of class tables: as ids, as in a join, or for their values.

The syntax tree is read as DuckDB binds it, so a field is followed through aliases and subqueries.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

Tree = dict[str, Any]

ID_FUNCTION = "id"  # `id(note)` asks for a field's id
_EQUALITIES = {
    f"COMPARE_{name}"
    for name in ("EQUAL", "NOTEQUAL", "IN", "NOT_IN", "DISTINCT_FROM", "NOT_DISTINCT_FROM")
}
_NULL_TESTS = {"OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"}
_COUNTING = {"count", "approx_count_distinct"}
# These give their first argument back, whatever it holds.
_PICKING = {
    *("any_value", "arbitrary", "first", "last", "mode", "arg_max", "arg_min", "max_by", "min_by"),
    *("list", "array_agg", "unnest", "lag", "lead", "first_value", "last_value"),
}
_RANKING = {"min", "max"}  # so do these, but they need values to choose by


class Use(Enum):
    ID = auto()
    SHOWN = auto()  # selected or grouped by, for which an id will do if there is no value
    TESTED = auto()  # for NULL
    SORTED = auto()
    COMPUTED = auto()


class TableColumn(NamedTuple):
    """Both names are in lower case."""

    table: str
    name: str


class Schema(Protocol):
    def columns_of(self, table: str) -> list[str]: ...

    def holds_ids(self, column: TableColumn) -> bool:
        """Return whether the column has ids, whatever the query does with it."""

    def is_id_for(self, column: TableColumn, literal: Tree) -> bool:
        """Return whether a constant that is compared with the column is meant as an id."""


@dataclass(frozen=True)
class _Origin:
    """A column whose contents an expression has. `mention` names it, if it does so directly."""

    column: TableColumn
    mention: Tree | None = None
    is_id: bool = False  # by `id()`
    needs_value: bool = False  # unless it ends up compared with an id


_Output = list[tuple[str, list[_Origin]]]  # a name and its origins, for each column


@dataclass
class _Scope:
    """The names that one SELECT can see."""

    outer: "_Scope | None" = None
    sources: list[tuple[str, _Output]] = field(default_factory=list)
    own_tables: dict[str, _Output] = field(default_factory=dict)
    selected: _Output = field(default_factory=list)

    def chain(self) -> Iterator["_Scope"]:
        yield self
        if self.outer:
            yield from self.outer.chain()

    def columns(self, qualifier: str) -> _Output:
        """Return the columns of the source of this alias, or with none of all the sources."""
        return [each for alias, own in self.sources if qualifier in ("", alias) for each in own]


class Uses:
    """The `uses` of each column, and the mentions in `as_ids` that stand for ids.

    Such a mention is None if it cannot be renamed, as when it comes through a subquery.
    """

    def __init__(self, statement: Tree, schema: Schema) -> None:
        self.uses = defaultdict[TableColumn, set[Use]](set)
        self.as_ids = defaultdict[TableColumn, list[Tree | None]](list)
        self._schema = schema
        for _, origins in self._query(statement["node"], _Scope()):
            self._note(origins, Use.SHOWN)

    def _note(self, origins: Iterable[_Origin], use: Use) -> None:
        for origin in origins:
            if origin.is_id:
                continue
            is_computed = origin.needs_value and use != Use.ID
            self.uses[origin.column].add(Use.COMPUTED if is_computed else use)
            if use == Use.ID:
                self.as_ids[origin.column].append(origin.mention)

    def _query(self, node: Tree, outer: _Scope) -> _Output:
        scope = _Scope(outer)
        for each in node["cte_map"]["map"]:
            own = self._query(each["value"]["query_node"], scope)
            scope.own_tables[each["key"].lower()] = _renamed(own, each["value"]["aliases"])
        if node["type"] == "SELECT_NODE":
            self._select(node, scope)
        else:
            self._combine(node, scope)
        for modifier in node["modifiers"]:
            if "orders" not in modifier:
                self._note(self._within(modifier, scope), Use.SHOWN)
            for order in modifier.get("orders", []):
                self._note(self._sorted_by(order["expression"], scope), Use.SORTED)
        return scope.selected

    def _sorted_by(self, key: Tree, scope: _Scope) -> list[_Origin]:
        """Return the origins of a key of ORDER BY, which may be ALL, a number or an alias."""
        match key:
            case {"class": "STAR"}:
                return _all_origins(scope.selected)
            case {"literal": {"kind": "INTEGER", "text": number}} if number.isdigit():
                return _all_origins(scope.selected[int(number) - 1 : int(number)])
            case {"column_names": [name]} if name.lower() in dict(scope.selected):
                return _origins_named(name.lower(), scope.selected)
        return self._origins(key, scope)

    def _select(self, node: Tree, scope: _Scope) -> None:
        self._add_source(node["from_table"], scope)
        for item in node["select_list"]:
            if item["class"] == "STAR":
                scope.selected += self._star(item, scope)
            else:
                name = item["alias"] or item.get("column_names", [""])[-1]
                scope.selected.append((name.lower(), self._origins(item, scope)))
        self._note(self._within(node["group_expressions"], scope), Use.SHOWN)
        conditions = [node["where_clause"], node["having"], node["qualify"]]
        self._note(self._within(conditions, scope), Use.COMPUTED)

    def _combine(self, node: Tree, scope: _Scope) -> None:
        """Read a UNION or its kin, which may be recursive."""
        first, *others = node.get("children") or [node["left"], node["right"]]
        combined = _renamed(self._query(first, scope), node.get("aliases", []))
        if "cte_name" in node:
            scope.own_tables[node["cte_name"].lower()] = combined
        for other in others:
            pairs = zip(combined, self._query(other, scope), strict=False)
            combined = [(name, self._alike(ours + theirs)) for (name, ours), (_, theirs) in pairs]
        scope.selected = combined

    def _add_source(self, source: Tree, scope: _Scope) -> None:
        name = source.get("table_name", "").lower()
        match source["type"]:
            case "JOIN":
                self._add_join(source, scope)
                return
            case "BASE_TABLE":
                defined = (s.own_tables[name] for s in scope.chain() if name in s.own_tables)
                stored = [
                    (each.lower(), [_Origin(TableColumn(name, each.lower()), mention=source)])
                    for each in self._schema.columns_of(name)
                ]
                columns = next(map(_indirect, defined), stored)
            case "SUBQUERY":
                columns = _indirect(self._query(source["subquery"]["node"], scope))
            case "SHOW_REF" if source["query"]:
                columns = _indirect(self._query(source["query"], scope))
            case _:
                if "source" in source:  # of a PIVOT
                    self._add_source(source["source"], scope)
                rest = [part for key, part in source.items() if key != "source"]
                self._note(self._within(rest, scope), Use.COMPUTED)
                columns = []
        if names := source.get("column_name_alias"):
            columns = _indirect(_renamed(columns, names))
        scope.sources.append((source["alias"].lower() or name, columns))

    def _add_join(self, join: Tree, scope: _Scope) -> None:
        self._add_source(join["left"], scope)
        self._add_source(join["right"], scope)
        columns = _indirect(scope.columns(""))
        names = [name for name, _ in columns]
        common = {name for name in names if join["ref_type"] == "NATURAL" and names.count(name) > 1}
        for shared in common.union(map(str.lower, join["using_columns"])):
            self._compare(_origins_named(shared, columns), literals=[])
        self._note(self._within(join["condition"], scope), Use.COMPUTED)

    def _star(self, star: Tree, scope: _Scope) -> _Output:
        left_out = {name.lower() for name in star["exclude_list"]}
        replaced = {
            each["key"].lower(): self._origins(each["value"], scope)
            for each in star["replace_list"]
        }
        columns = _indirect(scope.columns(star["relation_name"].lower()))
        return [(name, replaced.get(name, own)) for name, own in columns if name not in left_out]

    def _within(self, part: Any, scope: _Scope) -> list[_Origin]:
        """Return the origins of the outermost expressions in any part of the tree."""
        if isinstance(part, dict) and "class" in part:
            return self._origins(part, scope)
        inner = part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
        return [origin for each in inner for origin in self._within(each, scope)]

    def _origins(self, expression: Tree, scope: _Scope) -> list[_Origin]:
        """Return the columns that an expression passes on, and note how it uses the others."""
        kind = expression["type"]
        if kind == "COLUMN_REF":
            return _resolved(expression, scope)
        if kind == "STAR":
            return _all_origins(self._star(expression, scope))
        if kind == "POSITIONAL_REFERENCE":
            number = expression["index"]
            return _all_origins(_indirect(scope.columns("")[number - 1 : number]))
        if kind == "SUBQUERY":
            return self._subquery(expression, scope)
        if "function_name" in expression:
            return self._call(expression, scope)
        if kind == "CASE_EXPR":
            checks = expression["case_checks"]
            self._note(self._within([each["when_expr"] for each in checks], scope), Use.COMPUTED)
            results = [expression["else_expr"], *(each["then_expr"] for each in checks)]
            return self._alike(self._within(results, scope))
        origins = self._within(list(expression.values()), scope)
        if kind == "OPERATOR_COALESCE":
            has_default = any("literal" in each for each in expression["children"])
            return _needing_values(origins) if has_default else self._alike(origins)
        if kind == "OPERATOR_CAST":
            return _needing_values(origins)
        if kind in _EQUALITIES:
            sides = expression.get("children") or [expression["left"], expression["right"]]
            self._compare(
                origins, literals=[each["literal"] for each in sides if "literal" in each]
            )
        else:
            self._note(origins, Use.TESTED if kind in _NULL_TESTS else Use.COMPUTED)
        return []

    def _subquery(self, expression: Tree, scope: _Scope) -> list[_Origin]:
        origins = _all_origins(self._query(expression["subquery"]["node"], scope))
        if expression["subquery_type"] == "ANY":
            self._compare(origins + self._origins(expression["child"], scope), literals=[])
        return origins if expression["subquery_type"] == "SCALAR" else []

    def _call(self, call: Tree, scope: _Scope) -> list[_Origin]:
        name, arguments = call["function_name"].lower(), call.get("arguments", [])
        first = self._within(arguments[:1], scope)
        self._note(self._within(arguments[1:], scope), Use.COMPUTED)
        for clause in call.keys() - {"arguments"}:
            use = Use.SORTED if "order" in clause else Use.SHOWN
            self._note(self._within(call[clause], scope), use)
        if name == ID_FUNCTION:
            self._note(first, Use.ID)
            self._note(first, Use.TESTED)  # so that the bare name still gives the value
            return [replace(origin, is_id=True) for origin in first]
        if name in _PICKING:
            return first
        if name in _RANKING:
            return _needing_values(first)
        self._note(first, Use.TESTED if name in _COUNTING else Use.COMPUTED)
        return []

    def _compare(self, origins: list[_Origin], literals: list[Tree]) -> None:
        """Record that these columns are compared: as ids if any side is one, else as values."""
        is_of_ids = self._has_ids(origins) or any(
            self._schema.is_id_for(origin.column, each) for origin in origins for each in literals
        )
        self._note(origins, Use.ID if is_of_ids else Use.COMPUTED)

    def _alike(self, origins: list[_Origin]) -> list[_Origin]:
        """Return the origins of one column that has several. If one has ids, all must."""
        if not self._has_ids(origins):
            return origins
        self._note(origins, Use.ID)
        return [replace(origin, is_id=True) for origin in origins]

    def _has_ids(self, origins: list[_Origin]) -> bool:
        """Return whether one of several origins has ids, so that the others are to match it."""
        if len(origins) < 2:
            return False
        if any(origin.is_id or origin.column.name == "id" for origin in origins):
            return True  # which is known without reading a field
        return any(self._schema.holds_ids(origin.column) for origin in origins)


def _resolved(mention: Tree, scope: _Scope) -> list[_Origin]:
    """Return the origins of a column's name, from the nearest scope that has it."""
    *qualifiers, name = map(str.lower, mention["column_names"])
    for each in scope.chain():
        columns = each.columns(qualifiers[-1] if qualifiers else "")
        if any(own == name for own, _ in columns):
            found = _origins_named(name, columns)
            return [replace(origin, mention=origin.mention and mention) for origin in found]
        if not qualifiers and (found := _origins_named(name, _indirect(each.selected))):
            return found
    return []


def _all_origins(columns: _Output) -> list[_Origin]:
    return [origin for _, origins in columns for origin in origins]


def _origins_named(name: str, columns: _Output) -> list[_Origin]:
    return [origin for own, origins in columns if own == name for origin in origins]


def _needing_values(origins: list[_Origin]) -> list[_Origin]:
    return [replace(origin, needs_value=True) for origin in origins]


def _indirect(columns: _Output) -> _Output:
    """Return the columns as another query sees them, which cannot name their tables."""
    return [(name, [replace(each, mention=None) for each in own]) for name, own in columns]


def _renamed(columns: _Output, names: list[str]) -> _Output:
    renamed = [(name.lower(), own) for name, (_, own) in zip(names, columns, strict=False)]
    return renamed + columns[len(names) :]
