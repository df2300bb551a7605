"""Finding where a captured variable is declared. A snapshot tells only which functions see it."""

from collections.abc import Iterator, Sequence, Set
from functools import cached_property

from tree_sitter import Node

from ddms_server.heap.languages.javascript.lines.syntax import CLASSES, FUNCTIONS, Syntax, lineage

_BLOCKS = {"statement_block", "switch_body", "for_statement", "for_in_statement", "catch_clause"}
_SCOPES = FUNCTIONS | CLASSES | _BLOCKS | {"program"}
_NAMES = {"identifier", "shorthand_property_identifier_pattern", "type_identifier"}
_USES = _NAMES | {"shorthand_property_identifier"}
_DECLARATIONS = {"function_declaration", "generator_function_declaration", "class_declaration"}
# The field of each sort of node that has the names which it declares.
_BINDING_FIELDS = {
    "variable_declarator": "name",
    "assignment_pattern": "left",
    "object_assignment_pattern": "left",
    "pair_pattern": "value",
    "required_parameter": "pattern",
    "optional_parameter": "pattern",
}
_BINDING_LISTS = {"formal_parameters", "object_pattern", "array_pattern", "rest_pattern"}
_BINDING_LISTS |= {"lexical_declaration", "variable_declaration", "export_statement"}
_BINDING_LISTS |= {"import_statement", "import_clause", "namespace_import"}
# What may have a `var` of the function round it.
_STATEMENT_ENDINGS = ("_statement", "_block", "_clause", "switch_body", "_case", "_default")


class Declarations:
    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._by_scope: dict[int, dict[str, int]] = {}

    @cached_property
    def exported(self) -> dict[str, int]:
        """The offset at which each of a module's variables is declared, by its exported name."""
        root, text = self._syntax.root, self._syntax.text
        declared = self._declared_in(root)
        exports = (each for each in root.named_children if each.type == "export_statement")
        clauses = (each for export in exports for each in export.named_children)
        renamed = {}
        for clause in (each for each in clauses if each.type == "export_clause"):
            for specifier in clause.named_children:
                name, alias = map(specifier.child_by_field_name, ("name", "alias"))
                if name and alias and text(name) in declared:
                    renamed[text(alias)] = declared[text(name)]
        return declared | renamed

    def of_context(self, function: int, contexts: Sequence[Set[str]]) -> dict[str, int]:
        """Return the offset of each name that is declared where the last context's variables are.

        `contexts` has the names of the variables in the context of the function at an offset, and
        in each further out. V8 makes a context only for a scope whose variables are captured.
        """
        inner = self._syntax.function_at(function) if function else None  # 0 is the script itself
        outside = inner.parent if inner and inner.type in FUNCTIONS else inner
        scopes = [each for each in lineage(outside or self._syntax.root) if each.type in _SCOPES]
        inner_names: Set[str] = set()
        for names in filter(None, contexts):
            # A function's parameters may have one context, and its other variables another.
            scopes = scopes if names.isdisjoint(inner_names) else scopes[1:]
            while scopes and not self._has_captured(scopes[0], names):
                scopes.pop(0)
            inner_names = names
        return self._declared_in(scopes[0]) if scopes and contexts[-1] else {}

    def _has_captured(self, scope: Node, names: Set[str]) -> bool:
        """Return whether a scope declares them all, and a function within it uses one of them."""
        return names <= self._declared_in(scope).keys() and (
            scope.type == "program" or self._is_captured(max(names, key=len), scope)
        )

    def _is_captured(self, name: str, scope: Node) -> bool:
        text, at = self._syntax.script.text, scope.start_byte
        while (at := text.find(name, at + 1, scope.end_byte)) >= 0:
            use = self._syntax.node_at(at)
            if use.type in _USES and self._syntax.text(use) == name:
                between = self._scopes_between(use, scope)
                is_hidden = any(name in self._declared_in(each) for each in between)
                if not is_hidden and any(each.type in FUNCTIONS | CLASSES for each in between):
                    return True
        return False

    def _scopes_between(self, node: Node, scope: Node) -> list[Node]:
        upwards = list(lineage(node))
        return [each for each in upwards[: upwards.index(scope)] if each.type in _SCOPES]

    def _declared_in(self, scope: Node) -> dict[str, int]:
        if scope.id not in self._by_scope:
            names = sorted(_names_of_scope(scope), key=lambda name: -name.start_byte)
            self._by_scope[scope.id] = {self._syntax.text(name): name.start_byte for name in names}
        return self._by_scope[scope.id]


def _names_of_scope(scope: Node) -> Iterator[Node]:
    """Yield the names that a scope declares. A function's body counts with the function."""
    if scope.type == "statement_block" and scope.parent and scope.parent.type in FUNCTIONS:
        return
    fields = ["parameter", "parameters"]
    fields += ["name"] if scope.type in ("class", "function_expression") else []
    fields += ["left"] if _keyword_of_loop(scope) in ("let", "const") else []
    for part in filter(None, map(scope.child_by_field_name, fields)):
        yield from _names_bound_by(part)
    body = scope.child_by_field_name("body") if scope.type in FUNCTIONS else scope
    if not body or (scope.type in FUNCTIONS and body.type != "statement_block"):
        return
    statements = body.named_children
    if body.type == "switch_body":
        statements = [each for case in statements for each in case.named_children]
    for statement in statements:
        if statement.type not in ("variable_declaration", *_NAMES):
            yield from _names_bound_by(statement)
    if scope.type in FUNCTIONS | {"program"}:
        yield from _hoisted_names(body)


def _hoisted_names(body: Node) -> Iterator[Node]:
    """Yield the names that `var` declares, however deep in a function's blocks."""
    pending = [body]
    while pending:
        node = pending.pop()
        if node.type == "variable_declaration":
            yield from _names_bound_by(node)
        elif node is body or node.type.endswith(_STATEMENT_ENDINGS):
            pending += node.named_children
        if _keyword_of_loop(node) == "var" and (left := node.child_by_field_name("left")):
            yield from _names_bound_by(left)


def _keyword_of_loop(node: Node) -> str | None:
    keyword = node.child_by_field_name("kind") if node.type == "for_in_statement" else None
    return keyword.type if keyword else None


def _names_bound_by(node: Node) -> Iterator[Node]:
    """Yield the names in a declaration, a list of parameters or a pattern."""
    pending = [node]
    while pending:
        node = pending.pop()
        field = "name" if node.type in _DECLARATIONS else _BINDING_FIELDS.get(node.type)
        if node.type in _NAMES:
            yield node
        elif node.type in _BINDING_LISTS:
            pending += node.named_children
        elif field and (part := node.child_by_field_name(field)):
            pending.append(part)
