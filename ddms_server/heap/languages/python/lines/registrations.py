"""The lines that hand objects to a part of Python's own library that keeps them."""

import ast
from collections.abc import Iterator

from ddms_server.heap.languages.python.lines import bindings, known_calls
from ddms_server.heap.languages.python.lines.candidates import Candidate
from ddms_server.heap.languages.python.lines.clues import BY_CHANCE
from ddms_server.heap.languages.python.lines.known_calls import Registry
from ddms_server.heap.languages.python.lines.outline import Scope
from ddms_server.heap.languages.python.lines.search import Search
from ddms_server.heap.languages.python.objects import MODULE_SUFFIX
from ddms_server.heap.objects.origins import Origin

REGISTERING = 0.7  # scores less than an addition to a collection that is known to be the holder
MADE_UP = 0.5  # is the strength of the clue that a name is put together anew for each call


def registering_lines(search: Search, *, is_last_resort: bool) -> list[Candidate]:
    """Return the calls that add to Python's registries on the trail, and that remove from them.

    Many a library makes such a call once. So one counts only if a clue points to it, or, as a last
    resort, if none does and nothing else is known to add.
    """
    signs = set(_signs(search))
    registries = [each for each in known_calls.REGISTRIES if not signs.isdisjoint(each.signs)]
    strengths = dict(found for registry in registries for found in _calls_to(registry, search))
    best = max((strength for c, strength in strengths.items() if c.kind == "adds"), default=0.0)
    if best <= BY_CHANCE and not is_last_resort:
        return []
    kept = [each for each, strength in strengths.items() if strength >= best / 2]
    if not best and len(kept) > 1:
        for each in kept:
            each.kind = each.kind if each.is_programs else "uses"
    return kept


def _signs(search: Search) -> Iterator[str]:
    """Yield the names by which a registry may be known on the trail."""
    trail, objects = search.trail, search.spaces.objects

    def class_names(node: int) -> list[str]:
        names = (objects.classes.names[kind] for kind in search.spaces.lineage(node))
        return [name.removesuffix(MODULE_SUFFIX) for name in names]

    for step in trail.steps[: len(trail.held_by) + 1]:
        yield step.via
        if owner := trail.before(step):
            yield from (f"{name}.{step.via}" for name in class_names(owner.node))
    for step in trail.piled:
        if step.key_node is not None:
            yield from class_names(step.key_node)
        if not objects.is_class(step.node):
            yield from class_names(step.node)


def _calls_to(registry: Registry, search: Search) -> Iterator[tuple[Candidate, float]]:
    """Yield each line that may call a registry repeatedly, and the strength of its clues."""
    for path, kind in registry.calls.items():
        for statement, call in search.calls_named(path.rpartition(".")[2]):
            scope = statement.scope
            if statement.runs_once or (registry.by_name and _has_fixed_name(call)):
                continue
            if not _is_call_of(path, call, scope, search):
                continue
            strength = search.clues.strength_in(statement)
            if not strength and path in known_calls.COMMON_METHODS:
                continue
            line = search.candidate(statement, call, kind, REGISTERING, through=path.lstrip("."))
            if registry.by_name and call.args and _is_made_up(call.args[0], scope):
                line.score *= 1 + MADE_UP
                strength += MADE_UP
            yield line, strength


def _is_made_up(name: ast.expr, scope: Scope) -> bool:
    """Return whether a name is computed, as by an f-string, directly or through a variable."""
    found = bindings.bindings_of(name.id, scope) if isinstance(name, ast.Name) else []
    values = [name, *(each.expression for each in found if each.how == "value")]
    return any(isinstance(each, ast.JoinedStr | ast.BinOp | ast.Call) for each in values)


def _is_call_of(path: str, call: ast.Call, scope: Scope, search: Search) -> bool:
    meanings, spaces = search.meanings, search.spaces
    callee = meanings.of(call.func, scope)
    module_name, _, name = path.rpartition(".")
    if module_name:
        module = spaces.module(module_name)
        meant = None if module is None else spaces.attribute(module, name)
        return callee is not None and callee.node == meant
    if not callee or not callee.method:
        return isinstance(call.func, ast.Attribute) and not callee
    if any(each.origin != Origin.PLATFORM for each in meanings.functions_of(callee)):
        return False
    kind = spaces.lineage(callee.node)[0]
    is_other = not callee.is_example and not meanings.step_of(callee)
    held_by = search.trail.steps[: search.trail.pile_at]
    return not (is_other and any(spaces.lineage(step.node)[0] == kind for step in held_by))


def _has_fixed_name(call: ast.Call) -> bool:
    """Return whether a call has the same first argument each time."""
    match call.args:
        case [] | [ast.Constant() | ast.Name("__name__") | ast.Attribute(attr="__name__"), *_]:
            return not call.keywords or bool(call.args)
    return False
