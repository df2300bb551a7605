"""Finding where a captured variable is declared. A snapshot tells only which functions see it."""

from collections.abc import Sequence, Set

from ddms_server.heap.languages.javascript.lines.scopes import SCOPES, references_in, variables_of
from ddms_server.heap.languages.javascript.lines.spots import Spot
from ddms_server.heap.languages.javascript.lines.syntax import CLASSES, FUNCTIONS


def exported(script: Spot) -> dict[str, int]:
    """Return the offset at which each of a module's variables is declared, by its exported name."""
    declared, renamed = _declared_in(script), {}
    exports = (each for each in script.children if each.type == "export_statement")
    clauses = (each for export in exports for each in export.children)
    for clause in (each for each in clauses if each.type == "export_clause"):
        for specifier in clause.children:
            name, alias = specifier.text_of("name"), specifier.text_of("alias")
            if alias and name in declared:
                renamed[alias] = declared[name]
    return declared | renamed


def of_context(script: Spot, function: int, contexts: Sequence[Set[str]]) -> dict[str, int]:
    """Return the offset at which each variable of the last context's scope is declared.

    `contexts` has the names of the variables in the context of the function at an offset, and in
    each further out. V8 makes a context only for a scope whose variables are captured.
    """
    inner = script.syntax.function_at(function) if function else None  # 0 is the script itself
    scopes = list(script.at(inner).around(SCOPES)) if inner else [script]
    if inner and inner.type == "class":  # which sees its own name
        scopes.insert(0, script.at(inner))
    scopes = [each for each in scopes if not each.whole_of("body", *FUNCTIONS)]
    inner_names: Set[str] = set()
    for names in filter(None, contexts):
        # A function's parameters may have one context, and its other variables another.
        scopes = scopes if names.isdisjoint(inner_names) else scopes[1:]
        while scopes and not _has_captured(scopes[0], names):
            scopes.pop(0)
        inner_names = names
    return _declared_in(scopes[0]) if scopes and contexts[-1] else {}


def _has_captured(scope: Spot, names: Set[str]) -> bool:
    """Return whether a scope declares all these names, and an inner function uses one."""
    if not names <= _declared_in(scope).keys():
        return False
    if scope.type == "program":
        return True
    rarest = max(sorted(names), key=len)
    for part in _parts_of(scope):
        for use in references_in(part, rarest, tree=part):
            user = next(use.around(FUNCTIONS | CLASSES), None)
            is_inner = user and user != scope and scope.covers(user.script_id, user.start)
            if is_inner and not use.whole_of("name", *FUNCTIONS, *CLASSES):
                return True
    return False


def _declared_in(scope: Spot) -> dict[str, int]:
    variables = (variables_of(part.syntax, part.node) for part in _parts_of(scope))
    return {name: node.start_byte for own in variables for name, node in own.items()}


def _parts_of(scope: Spot) -> list[Spot]:
    """Return a scope; and if it is a function, its body, since V8 has one scope for the two."""
    body = scope.part("body") if scope.type in FUNCTIONS else None
    return [scope, body] if body and body.type == "statement_block" else [scope]
