"""The lines that hand objects to a part of Python's own library that keeps them."""

import ast
from collections.abc import Iterator

from ddms_server.heap.languages.python.lines import known_calls
from ddms_server.heap.languages.python.lines.candidates import Candidate
from ddms_server.heap.languages.python.lines.clues import NEARBY
from ddms_server.heap.languages.python.lines.known_calls import Registry
from ddms_server.heap.languages.python.lines.outline import Scope
from ddms_server.heap.languages.python.lines.search import Search
from ddms_server.heap.languages.python.objects import MODULE_SUFFIX
from ddms_server.heap.objects.origins import Origin

REGISTERING = 0.7  # scores less than an addition to a collection that is known to be the holder


def registering_lines(search: Search, *, is_last_resort: bool) -> list[Candidate]:
    """Return the calls that add to Python's registries on the trail, and that remove from them.

    Many a library makes such a call once. So one counts only if a clue points to it, or, as a last
    resort, if none does and nothing else is known to add.
    """
    signs = set(_signs(search))
    registries = [each for each in known_calls.REGISTRIES if not signs.isdisjoint(each.signs)]
    found = [line for registry in registries for line in _calls_to(registry, search)]
    strengths = {each: search.clues.strength_in(each.statement) for each in found}
    adding = [each for each in found if each.kind == "adds"]
    least = max(map(strengths.__getitem__, adding), default=0.0) / 2
    if not least and not is_last_resort:
        return []
    kept = [each for each in found if strengths[each] >= least]
    for each in kept:
        if strengths[each] <= NEARBY and not each.is_programs and len(kept) > 1:
            each.kind = "uses"
    return kept


def _signs(search: Search) -> Iterator[str]:
    """Yield the names by which a registry may be known on the trail."""
    trail, objects = search.trail, search.spaces.objects

    def class_names(node: int) -> list[str]:
        names = (objects.classes.names[kind] for kind in search.spaces.lineage(node))
        return [name.removesuffix(MODULE_SUFFIX) for name in names]

    for step in trail.steps[: trail.pile_at + 1]:
        yield step.via
        if owner := trail.before(step):
            yield from (f"{name}.{step.via}" for name in class_names(owner.node))
    for step in trail.piled:
        if step.key_node is not None:
            yield from class_names(step.key_node)
        if not objects.is_class(step.node):
            yield from class_names(step.node)


def _calls_to(registry: Registry, search: Search) -> Iterator[Candidate]:
    for path, kind in registry.calls.items():
        name = path.rpartition(".")[2]
        for statement, call in search.calls_named(name):
            is_repeated = not statement.runs_once and not (registry.by_name and _is_fixed(call))
            if is_repeated and _is_call_of(path, call, statement.scope, search):
                yield search.candidate(statement, call, kind, REGISTERING, through=path.lstrip("."))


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
        return path == ".start_soon"
    kind = spaces.lineage(callee.node)[0]
    is_other = not callee.is_example and not meanings.step_of(callee)
    held_by = search.trail.steps[: search.trail.pile_at]
    return not (is_other and any(spaces.lineage(step.node)[0] == kind for step in held_by))


def _is_fixed(call: ast.Call) -> bool:
    """Return whether a call has the same first argument each time."""
    match call.args:
        case [] | [ast.Constant() | ast.Name("__name__") | ast.Attribute(attr="__name__"), *_]:
            return not call.keywords or bool(call.args)
    return False
