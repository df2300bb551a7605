"""Which object of the dump an expression stands for.

The dump has every global and attribute, so imports and inheritance need no analysis. Only a
function's variables are followed in its source, with no regard for the order of its statements.
"""

import ast
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from ddms_server.heap.languages.python.lines import bindings
from ddms_server.heap.languages.python.lines.bindings import Binding
from ddms_server.heap.languages.python.lines.namespaces import Definition, Namespaces
from ddms_server.heap.languages.python.lines.outline import Scope
from ddms_server.heap.languages.python.lines.sources import Sources
from ddms_server.heap.languages.python.lines.trail import Step, Trail
from ddms_server.heap.objects.interface import Ref
from ddms_server.heap.objects.origins import Origin

DEEPEST = 24  # expressions, variables and calls within each other
LONGEST_ACCESSOR = 30  # statements; a longer function is not read for what it returns

_GIVING_AN_ENTRY = ("get", "setdefault", "__getitem__")
_GIVING_ALL_ENTRIES = ("values", "items")
_METHODS = (
    "builtins.function",
    "builtins.classmethod",
    "builtins.method_descriptor",
    "builtins.wrapper_descriptor",
)


class Meaning(NamedTuple):
    """An object, or with `method`, one of its methods.

    If the expression began with an unknown object, it is `guessed_by` the name of that step.
    If it `is_example`, the expression may as well stand for another object of that class.
    """

    node: int
    method: str | None = None
    guessed_by: Step | None = None
    is_example: bool = False


class Meanings:
    """Evaluates expressions against the dump. Of several objects, it prefers the `trail`'s."""

    def __init__(self, trail: Trail, spaces: Namespaces, sources: Sources) -> None:
        self.trail, self.spaces, self._sources = trail, spaces, sources
        self._objects = spaces.objects
        self._variables: dict[tuple[Scope, str], Meaning | None] = {}
        self._results: dict[Scope, Meaning | None] = {}
        self._depth = 0

    def of(self, expression: ast.expr | None, scope: Scope) -> Meaning | None:
        """Return what an expression stands for, or None if that is unknown."""
        if expression is None or self._depth > DEEPEST:
            return None
        self._depth += 1
        meaning = self._evaluate(expression, scope)
        self._depth -= 1
        return meaning

    def step_of(self, meaning: Meaning | None) -> Step | None:
        """Return the step of the object, or of the object whose method it is."""
        return self.trail.step_of(meaning.node) if meaning else None

    def give(self, function: Scope, parameter: str, meaning: Meaning) -> None:
        """Record that a function's parameter stands for what a call passes to it."""
        self._variables[function, parameter] = meaning

    def functions_of(self, callee: Meaning) -> list[Definition]:
        """Return the functions that run when an object or a method is called."""
        spaces, node = self.spaces, callee.node
        names = [callee.method] if callee.method else ["__call__"]
        if not callee.method and self._objects.is_class(node):
            names = ["__init__", "__new__", "__post_init__"]
        found = (spaces.attribute(node, name) for name in names)
        targets = [each for each in found if each is not None] + ([] if callee.method else [node])
        return [each for target in targets for each in spaces.definitions_behind(target)]

    def scope_of(self, definition: Definition) -> Scope | None:
        source = self._sources.open(definition.file)
        return source.scope_at(definition.line) if source else None

    def self_in(self, method: Scope) -> Meaning | None:
        """Return an object for which a method may run."""
        owner = self.spaces.class_of(method.parent) if method.parent else None
        return None if owner is None else self._instance_of(owner)

    def _evaluate(self, expression: ast.expr, scope: Scope) -> Meaning | None:
        match expression:
            case ast.Name(name):
                return self._variable(name, scope)
            case ast.Attribute(owner, name):
                return self._attribute(self.of(owner, scope), scope.mangled(name), scope)
            case ast.Subscript(owner, key):
                return self._entry(self.of(owner, scope), key)
            case ast.Call():
                return self._call(expression, scope)
            case ast.Await(value) | ast.NamedExpr(value=value):
                return self.of(value, scope)
            case ast.BoolOp(values=values):
                return self._best(self.of(value, scope) for value in values)
            case ast.IfExp(_, one, other):
                return self._best(self.of(value, scope) for value in (one, other))
        return None

    def _variable(self, name: str, scope: Scope) -> Meaning | None:
        if (scope, name) not in self._variables:
            self._variables[scope, name] = None  # which ends a cycle
            binder = bindings.binder_of(name, scope)
            if binder is scope:
                meaning = self._local(name, scope)
            else:
                meaning = self._variable(name, binder) if binder else self._global(name, scope)
            self._variables[scope, name] = meaning
        return self._variables[scope, name]

    def _global(self, name: str, scope: Scope) -> Meaning | None:
        owner = self.spaces.class_of(scope) if scope.kind == "class" else None
        node = None if owner is None else self.spaces.attribute(owner, scope.mangled(name))
        if node is None:
            node = self.spaces.global_in(scope.source.file, scope.mangled(name))
        return self._known(node)

    def _local(self, name: str, function: Scope) -> Meaning | None:
        for step in self.trail.steps:
            is_here = step.local_of and step.local_of.file == function.source.file
            if step.local_of and is_here and step.name == name:
                inner = function.source.scope_at(step.local_of.line)
                if bindings.binder_of(name, inner) is function:
                    return Meaning(step.node)
        parameters = [each.arg for each in bindings.parameters_of(function)]
        if bindings.is_method(function) and parameters[:1] == [name]:
            return self.self_in(function)
        found = bindings.bindings_of(name, function)
        return self._best(self._bound(binding, function) for binding in found)

    def _bound(self, binding: Binding, scope: Scope) -> Meaning | None:
        match binding.how:
            case "value":
                return self.of(binding.expression, scope)
            case "entry":
                return self._entry(self.of(binding.expression, scope), None)
            case "annotation":
                return self._annotated(binding.expression, scope)
            case "import":
                return self._imported(binding.path, scope)
        return None

    def _annotated(self, annotation: ast.expr | None, scope: Scope) -> Meaning | None:
        """Return an object of the class that an annotation names, unless that says too little."""
        match annotation:
            case ast.Constant(str(name)) if name.isidentifier():
                annotation = ast.Name(name)
            case ast.BinOp(left) | ast.Subscript(left):
                annotation = left
        named = self.of(annotation, scope.source.module)
        if not named or not self._objects.is_class(named.node):
            return None
        kind = self._objects.class_at(named.node)
        is_telling = self._objects.origin_of(kind) != Origin.PLATFORM
        is_protocol = "typing.Protocol" in self._objects.base_names(kind)
        return self._instance_of(named.node) if is_telling and not is_protocol else None

    def _imported(self, path: str, scope: Scope) -> Meaning | None:
        if levels := len(path) - len(path.lstrip(".")):
            package = self.spaces.global_in(scope.source.file, "__package__")
            parts = self.spaces.text(package).split(".")
            path = ".".join([*parts[: len(parts) - levels + 1], path.lstrip(".")])
        if (module := self.spaces.module(path)) is not None:
            return Meaning(module)
        module_name, _, name = path.rpartition(".")
        module = self.spaces.module(module_name)
        return None if module is None else self._known(self.spaces.attribute(module, name))

    def _attribute(self, owner: Meaning | None, name: str, scope: Scope) -> Meaning | None:
        chain = next((step for step in self.trail.held_by if step.chained_by == name), None)
        if chain and owner and self.spaces.lineage(owner.node) == self.spaces.lineage(chain.node):
            return Meaning(chain.node)
        if not owner or owner.method:
            return self._guess(name)
        if name == "__class__":
            return owner
        step = self.step_of(owner)
        following = step and self.trail.after(step)
        if following and following.name == name:
            return Meaning(following.node, guessed_by=owner.guessed_by)
        if step and name == "__dict__":
            return owner
        node = self.spaces.attribute(owner.node, name)
        if node is None and owner.is_example and (other := self._in_same_class(owner.node, name)):
            return Meaning(other.node, guessed_by=owner.guessed_by)
        class_name = "" if node is None else self._objects.class_name(node)
        is_of_object = not self._objects.is_class(owner.node)
        if class_name in _METHODS and (is_of_object or class_name == "builtins.classmethod"):
            return owner._replace(method=name)
        if node is not None and class_name.lower().endswith("property"):
            return self._result(self.spaces.definitions_behind(node), owner)
        if node is None:  # an array's class is not the one that has the methods
            return (
                owner._replace(method=name) if self._objects.is_object_array(owner.node) else None
            )
        found = self._known(node)
        is_example = owner.is_example and is_of_object
        return found and found._replace(guessed_by=owner.guessed_by, is_example=is_example)

    def _in_same_class(self, example: int, name: str) -> Step | None:
        """Return the trail's attribute of this name in another object of the example's class.

        A parent and its children may share a class, while only the parent has the collection.
        """
        lineage = self.spaces.lineage(example)
        for owner, step in pairwise(self.trail.held_by):
            if step.name == name and self.spaces.lineage(owner.node) == lineage:
                return step
        return None

    def _guess(self, name: str) -> Meaning | None:
        """Return the trail's attribute of this name, as a guess when its object is unknown."""
        for step in reversed(self.trail.held_by):
            owner = self.trail.before(step)
            is_attribute = owner and not step.local_of and not self.spaces.is_module(owner.node)
            if step.name == name and is_attribute and not self.trail.is_platforms(step):
                return Meaning(step.node, guessed_by=step)
        return None

    def _entry(self, owner: Meaning | None, key: ast.expr | None) -> Meaning | None:
        step = self.step_of(owner)
        entry = step and self.trail.after(self.trail.collection_in(step))
        if not (owner and entry and entry.is_entry):
            return None
        is_one_of_few = entry.key is not None and entry in self.trail.steps[: self.trail.pile_at]
        if is_one_of_few and isinstance(key, ast.Constant) and key.value != entry.key:
            return None
        return Meaning(entry.node, guessed_by=owner.guessed_by, is_example=not is_one_of_few)

    def _call(self, call: ast.Call, scope: Scope) -> Meaning | None:
        first = call.args[0] if call.args else None
        match call:
            case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name)), *_]):
                return self._attribute(self.of(owner, scope), name, scope)
            case ast.Call(ast.Name("super")):
                return self._variable("self", scope)
            case ast.Call(ast.Name("type" | "vars" | "cast"), [*_, value]):
                return self.of(value, scope)
            case ast.Call(ast.Attribute(ast.Attribute(owner, "__dict__"), "setdefault" | "get")):
                if isinstance(first, ast.Constant) and isinstance(first.value, str):
                    return self._attribute(self.of(owner, scope), first.value, scope)
        if not (callee := self.of(call.func, scope)):
            return None
        if callee.method in _GIVING_ALL_ENTRIES:
            return callee._replace(method=None)
        if callee.method in _GIVING_AN_ENTRY:
            if step := self.trail.under(callee.node):
                return Meaning(step.node)
            if entry := self._entry(callee._replace(method=None), first):
                return entry
        if not callee.method and self._objects.is_class(callee.node):
            origin = self._objects.origin_of(self._objects.class_at(callee.node))
            return None if origin == Origin.PLATFORM else self._instance_of(callee.node)
        return self._result(self.functions_of(callee), callee)

    def _result(self, functions: list[Definition], callee: Meaning) -> Meaning | None:
        """Return what the innermost of the functions returns, or gives to a `with` statement."""
        if not functions or not self._sources.may_open(functions[-1].file):
            return None
        scope = self.scope_of(functions[-1])
        if not scope or scope.kind != "def" or len(scope.statements) > LONGEST_ACCESSOR:
            return None
        if scope not in self._results:
            self._results[scope] = None  # which ends a cycle
            giving = (each for each in scope.statements if each.words & {"return", "yield"})
            nodes = (n for each in giving for n in each.nodes)
            values = (n.value for n in nodes if isinstance(n, ast.Return | ast.Yield))
            self._results[scope] = self._best(self.of(value, scope) for value in values)
        result = self._results[scope]
        if result and bindings.is_method(scope) and self.is_stranger(callee, scope):
            return None
        return result and result._replace(guessed_by=result.guessed_by or callee.guessed_by)

    def is_stranger(self, receiver: Meaning, method: Scope) -> bool:
        """Return whether a method's receiver is not the trail's object of the same class."""
        own = self.self_in(method)
        step = self.step_of(own)
        if not step or step not in self.trail.steps[: self.trail.pile_at]:
            return False
        is_object = not self._objects.is_class(receiver.node)
        return is_object and not receiver.is_example and self.step_of(receiver) is not step

    def _instance_of(self, class_node: int) -> Meaning:
        """Return an object of a class, the trail's if it has one; failing that, the class."""
        kind, trail = self._objects.class_at(class_node), self.trail
        for step in [*reversed(trail.held_by), *trail.piled]:
            if kind in self.spaces.lineage(step.node):
                return Meaning(step.node, is_example=True)
        instance = self.spaces.some_instance(class_node)
        return Meaning(class_node if instance is None else instance, is_example=True)

    def _known(self, node: int | None) -> Meaning | None:
        if node is None or self._objects.class_name(node) == "builtins.NoneType":
            return None
        if self._objects.class_name(node) != "builtins.method":
            return Meaning(node)
        owner = self._objects.field(Ref(node), "__self__")
        name = self.spaces.text(self._objects.field(Ref(node), "__func__", "__name__"))
        return Meaning(owner, method=name) if type(owner) is Ref and name else Meaning(node)

    def _best(self, meanings: Iterable[Meaning | None]) -> Meaning | None:
        known = [each for each in meanings if each]
        return max(known, key=lambda m: (bool(self.step_of(m)), not m.guessed_by), default=None)
