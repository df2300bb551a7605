"""What a statement does to the objects on a trail."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from ddms_server.heap.languages.python.lines import known_calls, trail
from ddms_server.heap.languages.python.lines.meanings import Meaning, Meanings
from ddms_server.heap.languages.python.lines.outline import Scope, Statement
from ddms_server.heap.languages.python.lines.trail import Step
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.lines import LineKind

LESSER = 0.7  # of the weight, for what adds only now and then, or replaces what was there

# Finds the functions that give a variable its first value, such as `__attrs_post_init__`.
_INITIALIZER = re.compile(r"(^|_)init(_|$)|^_*initiali[sz]e|^__(new|setstate)__$")
_TEST_FOR_UNSET = re.compile(r"if (not [\w.]+|not hasattr\(.*\)|.* is None):")
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp


class Effect(NamedTuple):
    """What a node of a statement does to an object on the trail.

    `weight` says how much the object that it `acts_on` has to do with the holder's size.
    """

    node: ast.expr | ast.stmt
    kind: LineKind
    weight: float
    acts_on: Meaning


class _Target(NamedTuple):
    meaning: Meaning
    step: Step
    weight: float

    def effect(self, node: ast.expr | ast.stmt, kind: LineKind, share: float = 1.0) -> Effect:
        return Effect(node, kind, self.weight * share, self.meaning)


class Effects:
    def __init__(self, meanings: Meanings) -> None:
        self._meanings, self._trail = meanings, meanings.trail
        self._objects = meanings.spaces.objects

    def of(self, statement: Statement) -> Iterator[Effect]:
        scope = statement.scope
        for node in statement.nodes:
            match node:
                case ast.Call():
                    yield from self._of_call(node, scope)
                case ast.Subscript():
                    yield from self._of_subscript(node, scope)
                case ast.AugAssign(variable, operator) if target := self._target(variable, scope):
                    adds = isinstance(operator, ast.Add | ast.BitOr)
                    yield target.effect(node, "adds" if adds else "removes")
                case ast.Assign(variables, value):
                    for each in variables:
                        yield from self._of_assignment(each, value, statement)
                case ast.AnnAssign(variable, _, value) if value:
                    yield from self._of_assignment(variable, value, statement)
                case ast.Raise(error) if error and (target := self._target(error, scope)):
                    yield target.effect(node, "adds")  # to its traceback
                case ast.Name() | ast.Attribute() if target := self._target(node, scope):
                    if target.step.weight and name_of(node) != "self":
                        is_deleted = isinstance(node.ctx, ast.Del)
                        yield target.effect(node, "removes" if is_deleted else "uses", LESSER)

    def _target(self, expression: ast.expr, scope: Scope) -> _Target | None:
        meaning = self._meanings.of(expression, scope)
        return self._as_target(meaning) if meaning and not meaning.method else None

    def _as_target(self, meaning: Meaning) -> _Target | None:
        """Return an object with its weight, if it is one of the holder's collections or has one."""
        if not (step := self._meanings.step_of(meaning)):
            return None
        weight = step.weight or self._trail.collection_in(step).weight
        if step.chained_by:
            weight = trail.FIRST_PILE
        is_namespace = self._objects.is_class(step.node) and not step.weight
        return _Target(meaning, step, weight) if weight and not is_namespace else None

    def _of_call(self, call: ast.Call, scope: Scope) -> Iterator[Effect]:
        name = name_called(call)
        if (kind := known_calls.FUNCTIONS.get(name)) and call.args:
            target = self._target(call.args[0], scope)
            if target and target.step.weight:
                yield target.effect(call, kind)
        if not (callee := self._meanings.of(call.func, scope)):
            return
        if callee.method == "set" and call.args and (step := self._trail.under(callee.node)):
            if self._is_made_from(step, call.args[0], scope):  # a context variable's value
                yield Effect(call, _kind_of_rebuilding(call.args[0]), step.weight, callee)
        elif target := self._as_target(callee):
            yield from self._of_method(call, callee, target)

    def _of_method(self, call: ast.Call, callee: Meaning, target: _Target) -> Iterator[Effect]:
        bases = self._bases_of(target)
        if not callee.method:
            if not known_calls.KEEPING_CALLS.isdisjoint(bases):
                yield target.effect(call, "adds", LESSER)
        elif _is_of_super(call) or not self._is_written_out(callee):
            field = self._trail.collection_in(target.step).name or ""
            methods = known_calls.methods_of(bases, collection=field)
            yield target.effect(call, methods.get(callee.method, "uses"))

    def _bases_of(self, target: _Target) -> list[str]:
        return self._objects.base_names(int(self._objects.graph.kinds[target.step.node]))

    def _is_written_out(self, callee: Meaning) -> bool:
        """Return whether a method is the program's or a library's, so that its source is read."""
        functions = self._meanings.functions_of(callee)
        return any(each.origin != Origin.PLATFORM for each in functions)

    def _of_subscript(self, node: ast.Subscript, scope: Scope) -> Iterator[Effect]:
        if not (target := self._target(node.value, scope)):
            return
        bases = self._bases_of(target)
        if isinstance(node.ctx, ast.Del):
            yield target.effect(node, "removes")
        elif isinstance(node.ctx, ast.Load):
            if "collections.defaultdict" in bases:
                yield target.effect(node, "adds", LESSER)
        elif "builtins.list" in bases or isinstance(node.slice, ast.Constant):
            yield target.effect(node, "uses")  # it takes the place of another entry
        else:
            yield target.effect(node, "adds")

    def _of_assignment(
        self, variable: ast.expr, value: ast.expr, statement: Statement
    ) -> Iterator[Effect]:
        """Yield the effect of assigning to a variable that has an object on the trail."""
        scope = statement.scope
        target = self._target(variable, scope)
        if not target or (self._target(value, scope) and not target.step.chained_by):
            return
        is_own_local = isinstance(variable, ast.Name) and scope.kind == "def"
        if is_own_local and not (target.step.local_of or target.step.name == name_of(variable)):
            return  # an alias
        has_old = self._is_made_from(target.step, value, scope)
        is_first = scope.kind != "def" or _INITIALIZER.search(scope.name) or target.step.local_of
        if _is_empty(value):
            is_made_on_demand = _is_made_on_demand(variable, statement)
            yield target.effect(variable, "uses" if is_first or is_made_on_demand else "removes")
        elif target.step.chained_by:
            kind = _kind_of_linking(target.step, variable, value)
            yield target.effect(variable, kind if has_old or not is_first else "uses")
        elif has_old:
            yield target.effect(variable, _kind_of_rebuilding(value))
        elif isinstance(value, _COMPREHENSIONS):
            yield target.effect(variable, "adds", LESSER)
        else:
            yield target.effect(variable, "uses")

    def _is_made_from(self, step: Step, value: ast.expr, scope: Scope) -> bool:
        parts = (n for n in ast.walk(value) if isinstance(n, ast.Name | ast.Attribute | ast.Call))
        return any(self._meanings.step_of(self._meanings.of(n, scope)) is step for n in parts)


def name_of(expression: ast.expr) -> str:
    """Return the last name in a dotted one, or "" for any other expression."""
    match expression:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(generic):
            return name_of(generic)
    return ""


def name_called(call: ast.Call) -> str:
    return name_of(call.func)


def _is_of_super(call: ast.Call) -> bool:
    match call.func:
        case ast.Attribute(ast.Call(ast.Name("super"))):
            return True
    return False


def _is_empty(value: ast.expr) -> bool:
    match value:
        case ast.List([]) | ast.Tuple([]) | ast.Dict([]) | ast.Constant(None | "" | b""):
            return True
        case ast.Call(_, [], []):
            return name_called(value) in known_calls.COLLECTIONS
    return False


def _is_made_on_demand(variable: ast.expr, assignment: Statement) -> bool:
    """Return whether an assignment makes an entry, or follows a test that its variable is unset."""
    if isinstance(variable, ast.Subscript):
        return True
    before = assignment.scope.source.statement_at(assignment.first - 1)
    if not before or name_of(variable) not in before.words:
        return False
    return bool(_TEST_FOR_UNSET.fullmatch(before.bare_text))


def _kind_of_linking(chain: Step, variable: ast.expr, value: ast.expr) -> LineKind:
    """Return whether assigning a link of a linked list adds to it, removes or only uses it."""
    if name_of(variable) not in (chain.name, chain.chained_by):
        return "uses"  # it only points into the list
    skips_one = isinstance(value, ast.Attribute) and value.attr == chain.chained_by
    return "removes" if skips_one else "adds"


def _kind_of_rebuilding(value: ast.expr) -> LineKind:
    """Return whether a value that is made from a collection adds to it, removes or only uses it."""
    match value:
        case ast.Subscript(slice=ast.Slice()) | ast.BinOp(op=ast.Sub() | ast.BitAnd()):
            return "removes"
        case ast.ListComp() | ast.SetComp() | ast.DictComp():
            return "removes" if value.generators[0].ifs else "uses"
        case ast.BinOp() | ast.List() | ast.Tuple() | ast.Set() | ast.Dict() | ast.JoinedStr():
            return "adds"
        case ast.Call() if name_called(value) in known_calls.JOINING:
            return "adds"
    return "uses"
