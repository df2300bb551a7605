"""The lines that make the objects, classes, functions and suspended calls that pile up."""

import ast
from collections.abc import Iterator

from ddms_server.heap.languages.python.lines.candidates import Candidate
from ddms_server.heap.languages.python.lines.namespaces import Definition
from ddms_server.heap.languages.python.lines.search import Search

MAKING = 0.4  # scores little, since whoever makes an object need not be who keeps it
# So many are looked for, from the nearest to the pile. Those further off are mere parts.
MOST_CLASSES, MOST_FUNCTIONS = 1, 2


def making_lines(search: Search) -> Iterator[Candidate]:
    for kind, strength in list(search.clues.classes.items())[:MOST_CLASSES]:
        yield from _of_class(kind, MAKING * strength, search)
    for function, strength in list(search.clues.functions.items())[:MOST_FUNCTIONS]:
        find = _of_calls if function.is_call else _of_function
        yield from find(function, MAKING * strength, search)


def _of_class(kind: int, score: float, search: Search) -> Iterator[Candidate]:
    """Yield the calls of a class; and its `class` statement, if it is classes that pile up."""
    objects = search.spaces.objects
    full_name, class_node = objects.classes.names[kind], objects.class_object(kind)
    name = search.spaces.short_name(kind)
    if any(step.node == class_node for step in search.trail.piled):
        for statement in search.mentioning(name, near=search.clues.files):
            scope = statement.scope
            is_header = scope.kind == "class" and statement is scope.statements[0]
            if is_header and full_name.endswith("." + scope.qualified_name):
                yield Candidate(statement, statement.first, "allocates", score)
        return
    for statement, call in search.calls_named(name):
        callee = search.meanings.of(call.func, statement.scope)
        if callee and callee.node == class_node:
            yield search.candidate(statement, call, "allocates", score)


def _of_calls(function: Definition, score: float, search: Search) -> Iterator[Candidate]:
    """Yield the calls of a function whose coroutines, generators or frames pile up."""
    meanings, scope = search.meanings, search.meanings.scope_of(function)
    for statement, call in search.calls_named(function.name):
        if callee := meanings.of(call.func, statement.scope):
            is_meant = scope in map(meanings.scope_of, meanings.functions_of(callee))
        else:
            is_local = scope is not None and scope.parent in [*statement.scope.outwards()]
            is_meant = is_local and isinstance(call.func, ast.Name)
        if is_meant:
            yield search.candidate(statement, call, "allocates", score)


def _of_function(function: Definition, score: float, search: Search) -> Iterator[Candidate]:
    """Yield the line that makes a closure; or those that pass on a method without calling it."""
    if not (scope := search.meanings.scope_of(function)):
        return
    is_nested = scope.parent is not None and scope.parent.kind == "def"
    if is_nested or function.name == "<lambda>":
        defining = scope.source.statement_at(function.line) or scope.statements[0]
        yield Candidate(defining, function.line, "allocates", score)
        return
    for statement in search.mentioning(function.name, near=[function.file]):
        called = [node.func for node in statement.nodes if isinstance(node, ast.Call)]
        for node in statement.nodes:
            if isinstance(node, ast.Attribute) and node not in called:
                method = search.meanings.of(node, statement.scope)
                if method and method.method and function in search.meanings.functions_of(method):
                    yield search.candidate(statement, node, "allocates", score)
