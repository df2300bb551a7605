"""The lines that hand objects to Python's own library, and those that make what piles up."""

import ast
from collections.abc import Iterator

from ddms_server.heap.languages.python.lines import known_calls
from ddms_server.heap.languages.python.lines.candidates import Candidate
from ddms_server.heap.languages.python.lines.clues import NEARBY
from ddms_server.heap.languages.python.lines.effects import name_called
from ddms_server.heap.languages.python.lines.known_calls import Registry
from ddms_server.heap.languages.python.lines.outline import Scope, Statement
from ddms_server.heap.languages.python.lines.search import Search
from ddms_server.heap.languages.python.objects import MODULE_SUFFIX
from ddms_server.heap.objects.origins import Origin

REGISTERING = 0.7  # scores less than an addition to a collection that is known to be the holder
MAKING = 0.4  # and less still, since whoever makes an object need not be who keeps it
MOST_MADE = 2  # classes and functions are looked for, from the nearest to the pile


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


def making_lines(search: Search) -> Iterator[Candidate]:
    """Yield the lines that make the objects, the functions or the suspended calls that pile up."""
    clues, meanings, objects = search.clues, search.meanings, search.spaces.objects
    for kind, strength in list(clues.classes.items())[:MOST_MADE]:
        name = objects.classes.names[kind].rpartition(".")[2]
        for statement, call in _calls_named(name, search):
            callee = meanings.of(call.func, statement.scope)
            if callee and callee.node == objects.class_object(kind):
                yield search.candidate(statement, call, "allocates", MAKING * strength)
    for function, strength in list(clues.functions.items())[:MOST_MADE]:
        scope = meanings.scope_of(function)
        if function.is_call:
            for statement, call in _calls_named(function.name, search, near=function.file):
                callee = meanings.of(call.func, statement.scope)
                defined = map(meanings.scope_of, meanings.functions_of(callee) if callee else [])
                if scope in defined:
                    yield search.candidate(statement, call, "allocates", MAKING * strength)
        elif scope and (function.name == "<lambda>" or _is_nested(scope)):
            defining = scope.source.statement_at(function.line) or scope.statements[0]
            yield Candidate(defining, function.line, "allocates", MAKING * strength)


def _is_nested(scope: Scope) -> bool:
    return scope.parent is not None and scope.parent.kind == "def"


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
        for statement, call in _calls_named(name, search):
            is_repeated = not statement.runs_once and not (registry.by_name and _is_fixed(call))
            if is_repeated and _is_call_of(path, call, statement.scope, search):
                yield search.candidate(statement, call, kind, REGISTERING, through=path.lstrip("."))


def _calls_named(name: str, search: Search, near: str = "") -> Iterator[tuple[Statement, ast.Call]]:
    for statement in search.mentioning(name, near=[near, *search.clues.files]):
        for node in statement.nodes:
            if isinstance(node, ast.Call) and name_called(node) == name:
                yield statement, node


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
