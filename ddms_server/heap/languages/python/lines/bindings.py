"""Finding the statements that give a function's variable its value."""

import ast
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ddms_server.heap.languages.python.lines.outline import Scope


class Binding(NamedTuple):
    """One way in which a variable gets its value.

    It is the value of an `expression`, or an entry of that, or an object of the class that it
    annotates. An import has the dotted `path` of what it binds instead.
    """

    how: Literal["value", "entry", "annotation", "import", "unknown"]
    expression: ast.expr | None = None
    path: str = ""


_UNKNOWN = Binding("unknown")


def parameters_of(scope: Scope) -> list[ast.arg]:
    """Return a function's parameters, the positional ones first."""
    if not (header := scope.header):
        return []
    found = header.args
    starred = [each for each in (found.vararg, found.kwarg) if each]
    return [*found.posonlyargs, *found.args, *found.kwonlyargs, *starred]


def parameter_for(argument: ast.expr, call: ast.Call, function: Scope) -> str | None:
    """Return the name of the function's parameter that gets one of a call's arguments."""
    parameters = parameters_of(function)
    names = [each.arg for each in (parameters[1:] if is_method(function) else parameters)]
    by_position = dict(zip(call.args, names, strict=False))
    by_keyword = {each.value: each.arg for each in call.keywords if each.arg in names}
    return by_position.get(argument) or by_keyword.get(argument)


def is_method(scope: Scope) -> bool:
    """Return whether a function's first parameter is its object or its class."""
    is_in_class = scope.parent is not None and scope.parent.kind == "class"
    return scope.kind == "def" and is_in_class and "staticmethod" not in scope.decorators


def binder_of(name: str, scope: Scope) -> Scope | None:
    """Return the function whose variable a name is, as seen from a scope; None for a global."""
    for each in scope.outwards():
        if each.kind != "def":
            continue
        if any(parameter.arg == name for parameter in parameters_of(each)):
            return each
        declarations = [
            n for n in _nodes_with(name, each) if isinstance(n, ast.Global | ast.Nonlocal)
        ]
        declared = [type(node) for node in declarations if name in node.names]
        if ast.Global in declared:
            return None
        if not declared and any(_binds(node, name) for node in _nodes_with(name, each)):
            return each
    return None


def bindings_of(name: str, scope: Scope) -> list[Binding]:
    """Return each binding of a variable by its function's own statements."""
    return [binding for node in _nodes_with(name, scope) for binding in _bindings_by(node, name)]


def _nodes_with(name: str, scope: Scope) -> Iterator[ast.AST]:
    return (node for each in scope.statements if name in each.words for node in each.nodes)


def _binds(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Name(id=found, ctx=ast.Store()) | ast.arg(arg=found):
            return found == name
        case ast.alias():
            return (node.asname or node.name.partition(".")[0]) == name
    return False


def _bindings_by(node: ast.AST, name: str) -> Iterator[Binding]:
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                yield from _assigned(target, value, name)
            # In `rows = table[key] = []`, and in `table[key] = rows`, it is that entry as well.
            if any(_is_name(each, name) for each in [*targets, value]):
                yield from (Binding("value", each) for each in targets if not _is_name(each, name))
        case ast.AnnAssign(target, annotation, value) if _is_name(target, name):
            yield Binding("value", value) if value else _UNKNOWN
            yield Binding("annotation", annotation)
        case ast.NamedExpr(target, value) if target.id == name:
            yield Binding("value", value)
        case ast.withitem(value, target) if target and _is_name(target, name):
            yield Binding("value", value)
        case (
            ast.For(target, items) | ast.AsyncFor(target, items) | ast.comprehension(target, items)
        ):
            last = target.elts[-1] if isinstance(target, ast.Tuple) and target.elts else target
            if _is_name(last, name):
                yield Binding("entry", items)
        case ast.arg(arg, annotation) if arg == name and annotation:
            yield Binding("annotation", annotation)
        case ast.Import(aliases):
            for each in (each for each in aliases if _binds(each, name)):
                yield Binding("import", path=each.name if each.asname else name)
        case ast.ImportFrom(module, aliases, level):
            for each in (each for each in aliases if _binds(each, name)):
                path = ".".join(filter(None, [module, each.name]))
                yield Binding("import", path="." * level + path)


def _assigned(target: ast.expr, value: ast.expr, name: str) -> Iterator[Binding]:
    if _is_name(target, name):
        yield Binding("value", value)
    elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for part, its_value in zip(target.elts, value.elts, strict=False):
            yield from _assigned(part, its_value, name)


def _is_name(node: ast.expr, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name
