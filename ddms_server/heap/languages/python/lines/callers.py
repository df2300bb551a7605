"""The calls that lead to a line that adds, from a library's functions out to the program's."""

import ast
from collections.abc import Iterator

from ddms_server.heap.languages.python.lines import bindings
from ddms_server.heap.languages.python.lines.candidates import Candidate
from ddms_server.heap.languages.python.lines.code_objects import CodeObjects
from ddms_server.heap.languages.python.lines.effects import name_called
from ddms_server.heap.languages.python.lines.meanings import Meaning
from ddms_server.heap.languages.python.lines.outline import Scope, Statement
from ddms_server.heap.languages.python.lines.search import Search
from ddms_server.heap.objects.origins import Origin

MOST_CLIMBED = 14  # functions have their callers looked for
FADING = 0.65  # of a line's score is left to its caller
UNSURE = 0.6  # and of that, if only the method's name says that it is meant
MOST_HEIRS = 4  # subclasses are looked for by name
MOST_NAMESAKES = 3  # functions may share a name, for that name alone to say anything

_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_OF_SUBCLASSING = ("__init_subclass__", "__new__", "__init__")  # the last two, of a metaclass
# The methods that Python calls for an operator.
_OF_SUBSCRIPTS = {
    "__class_getitem__": ast.Load,
    "__getitem__": ast.Load,
    "__missing__": ast.Load,
    "__setitem__": ast.Store,
}


class Callers:
    """Finds the calls of the functions that add, and how certain each is."""

    def __init__(self, search: Search, codes: CodeObjects) -> None:
        self._search, self._codes = search, codes
        self._meanings, self._spaces = search.meanings, search.spaces

    def climb(self, adding: list[Candidate]) -> list[Candidate]:
        """Return the callers of these lines, and theirs, up to the program's own.

        Each library's line gets as its `callers` the best way that was found to the program's.
        """
        pending, found = list(adding), list[Candidate]()
        callee_of: dict[Candidate, Candidate] = {}
        climbed: set[Scope] = set()
        while pending and len(climbed) < MOST_CLIMBED:
            callee = max(pending, key=lambda each: each.score)
            pending.remove(callee)
            function = callee.function
            if not function or function in climbed:
                continue
            climbed.add(function)
            for caller in self._callers_of(function, score=min(callee.score, 1.0) * FADING):
                callee_of[caller] = callee
                found.append(caller)
                if not caller.is_programs:
                    pending.append(caller)
        for own in sorted((c for c in found if c.is_programs), key=lambda each: -each.score):
            chain = [own]
            while (inner := callee_of.get(chain[0])) and not inner.is_programs:
                inner.callers = inner.callers or chain
                chain = [inner, *chain]
        return found

    def _callers_of(self, function: Scope, *, score: float) -> Iterator[Candidate]:
        search = self._search
        for name in self._names_of(function):
            for statement in search.mentioning(name, near=[function.source.file]):
                if statement.scope is function or statement.runs_once:
                    continue
                for node, certainty in self._calls_in(statement, function, name):
                    through = function.qualified_name
                    yield search.candidate(
                        statement, node, "adds", score * certainty, through=through
                    )

    def _names_of(self, function: Scope) -> list[str]:
        """Return the names by which a function may be called."""
        owner, trail = function.parent, self._search.trail
        names = [] if function.name.endswith("__") else [function.mangled(function.name)]
        if owner and owner.kind == "class" and function.name.endswith("__"):
            names += [owner.name, *self._names_of_heirs(owner)]
            step = self._meanings.step_of(self._meanings.self_in(function))
            names += [step.name] if step and step.name else []
        for step in trail.held_by:
            if step.name and self._runs(Meaning(step.node), function):
                names.append(step.name)
        return list(dict.fromkeys(names))

    def _names_of_heirs(self, owner: Scope) -> list[str]:
        """Return the names of a few subclasses: those of what piles up, and the program's."""
        objects, base = self._spaces.objects, self._spaces.class_of(owner)
        if base is None:
            return []
        kind, piled = objects.class_at(base), self._search.clues.classes
        if "builtins.type" in objects.base_names(kind):  # it makes the classes that pile up
            heirs = [each for made in piled for each in objects.bases(made)[1:]]
        else:
            heirs = objects.with_subclasses([kind], "")
            heirs.sort(key=lambda each: (each in piled, objects.origin_of(each)), reverse=True)
        written = (each for each in heirs if objects.origin_of(each) != Origin.PLATFORM)
        names = dict.fromkeys(map(self._spaces.short_name, written))
        return [name for name in names if name.isidentifier()][:MOST_HEIRS]

    def _calls_in(
        self, statement: Statement, function: Scope, name: str
    ) -> Iterator[tuple[ast.expr | ast.stmt, float]]:
        """Yield each node of a statement that may run the function, and how certain that is."""
        scope = statement.scope
        is_property = any(word.endswith("property") for word in function.decorators)
        called = [node.func for node in statement.nodes if isinstance(node, ast.Call)]
        for node in statement.nodes:
            match node:
                case ast.Subscript(owner) if type(node.ctx) is _OF_SUBSCRIPTS.get(function.name):
                    certainty = self._of_method(self._meanings.of(owner, scope), function, name="")
                case ast.Attribute(owner, attr) if is_property and scope.mangled(attr) == name:
                    clue = "" if node in called else name  # `x.keys()` is hardly a property
                    certainty = self._of_method(self._meanings.of(owner, scope), function, clue)
                case ast.Call() if not is_property and scope.mangled(name_called(node)) == name:
                    certainty = self._of_call(node.func, scope, function, name)
                case ast.Expr(ast.Name() | ast.Attribute() as value) if statement.is_decorator:
                    certainty = self._of_call(value, scope, function, name)
                case ast.ClassDef(bases=bases) if function.name in _OF_SUBCLASSING:
                    certainty = max((self._of_base(b, scope, function) for b in bases), default=0)
                case _:
                    continue
            if certainty:
                yield node, certainty

    def _of_base(self, base: ast.expr, scope: Scope, function: Scope) -> float:
        """Return how certain it is that deriving a class from a base runs the function."""
        found = self._meanings.of(base, scope.parent or scope)
        owner = self._spaces.class_of(function.parent) if function.parent else None
        if not found or owner is None:
            return 0.0
        if function.name == "__init_subclass__":
            return self._of_method(found, function, name="")
        return float(self._spaces.has_metaclass(found.node, owner))

    def _of_call(self, called: ast.expr, scope: Scope, function: Scope, name: str) -> float:
        callee = self._meanings.of(called, scope)
        if callee and self._runs(callee, function):
            return 0.0 if self._is_on_another(callee, function) else 1.0
        if isinstance(called, ast.Attribute) and name == function.mangled(function.name):
            return self._of_method(self._meanings.of(called.value, scope), function, name)
        is_local = function.parent in [*scope.outwards()] and function.name == name
        return float(is_local and not callee and not bindings.is_method(function))

    def _of_method(self, receiver: Meaning | None, method: Scope, name: str) -> float:
        """Return how certain it is that the receiver's method of that name is this `method`."""
        if not bindings.is_method(method) or not method.parent:
            return 0.0
        if not receiver:
            is_telling = name and self._codes.count_named(method.name) <= MOST_NAMESAKES
            return UNSURE if is_telling else 0.0
        owner = self._spaces.class_of(method.parent)
        if owner is None or self._meanings.is_stranger(receiver, method):
            return 0.0
        if self._spaces.lineage(owner)[0] in self._spaces.lineage(receiver.node):
            return 1.0
        may_be_overridden = self._spaces.lineage(receiver.node)[0] in self._spaces.lineage(owner)
        return UNSURE if may_be_overridden else 0.0

    def _runs(self, callee: Meaning, function: Scope) -> bool:
        places = ((each.file, each.line) for each in self._meanings.functions_of(callee))
        return (function.source.file, function.first) in places

    def _is_on_another(self, callee: Meaning, function: Scope) -> bool:
        """Return whether a call goes to another object, or another closure, than the trail's."""
        if callee.method and bindings.is_method(function):
            return self._meanings.is_stranger(callee, function)
        if function.name in _CONSTRUCTORS or callee.method:
            return False
        on_trail = [s for s in self._search.trail.held_by if self._runs(Meaning(s.node), function)]
        return bool(on_trail) and self._meanings.step_of(callee) not in on_trail
