"""The lines that use a holder's collections, under their own names or under others."""

import ast
from collections.abc import Iterable, Iterator

from ddms_server.heap.languages.python.lines import bindings, known_calls
from ddms_server.heap.languages.python.lines.candidates import Candidate
from ddms_server.heap.languages.python.lines.effects import Effect, Effects, name_of
from ddms_server.heap.languages.python.lines.meanings import Meaning
from ddms_server.heap.languages.python.lines.outline import Scope, Statement
from ddms_server.heap.languages.python.lines.search import Search
from ddms_server.heap.languages.python.lines.trail import FIRST_PILE, OUTER, Step

MOST_NAMES = 3  # on the trail are looked for, from the collection upwards
MOST_ALIASES = 40  # are followed, in all
GUESSED = 0.75  # of its score is left to a line whose object is known only by an attribute's name

_PLAIN_DECORATORS = ("property", "staticmethod", "classmethod", "wraps")


class Uses:
    """Finds the lines that use a holder's collections.

    `accessors` are the functions that were found to return one of the holder's collections.
    """

    def __init__(self, search: Search) -> None:
        self._search, self._meanings, self._trail = search, search.meanings, search.trail
        self._effects = Effects(search.meanings)
        self.accessors: set[Scope] = set()
        self._pending: list[Statement] = []
        self._followed: set[tuple[str, Scope | None]] = set()

    def find(self) -> list[Candidate]:
        for step in self._named_steps():
            self._follow_step(step)
        for step in self._trail.held_by:
            if step.weight > OUTER and not self._search.spaces.is_module(step.node):
                self._follow_self(step)
        found = list(self._decorators())
        for statement in self._pending:  # which grows meanwhile
            for effect in self._effects.of(statement):
                if effect.kind != "uses" or not effect.acts_on.guessed_by:
                    found.append(self._candidate(statement, effect))
            self._follow_aliases(statement)
        return found

    def _named_steps(self) -> list[Step]:
        """Return the nearest steps that a line must name, to get at the holder's collections."""
        steps = [step for step in self._trail.held_by if step.name or step.key_node is not None]
        owned = [step for step in steps if self._trail.steps.index(step) >= self._trail.owner_at]
        return (owned or steps)[::-1][:MOST_NAMES]

    def _follow_step(self, step: Step) -> None:
        spaces, owner = self._search.spaces, self._trail.before(step)
        is_of_context = step.key_node is not None and step.via.startswith("<")
        for node in filter(None, [step.node, step.key_node if is_of_context else None]):
            for alias, files in spaces.aliases(node).items():
                self._follow(alias, near=files)
        if step.chained_by:
            self._follow(step.chained_by, near=[spaces.home_of(step.node)])
        if not (step.name and owner):
            return
        if step.local_of:
            if scope := self._meanings.scope_of(step.local_of):
                self._follow(step.name, within=bindings.binder_of(step.name, scope) or scope)
        elif step.weight or not self._trail.is_platforms(step):
            function = spaces.definition(owner.node)
            home = function.file if function else spaces.home_of(owner.node)
            self._follow(step.name, near=[home])

    def _follow_self(self, step: Step) -> None:
        """Search the methods of an object that is itself a collection, as a dict's subclass is."""
        spaces = self._search.spaces
        for kind in spaces.lineage(step.node):
            source = self._search.sources.open(spaces.home_of_class(kind))
            name = spaces.short_name(kind)
            for statement in source.mentioning(name) if source else []:
                if statement.scope.kind == "class" and statement.scope.name == name:
                    self._follow("self", within=statement.scope)
                    self._follow("super", within=statement.scope)

    def _follow(self, name: str, *, near: Iterable[str] = (), within: Scope | None = None) -> None:
        """Look at the statements that have a name, in any file or `within` one scope."""
        if (name, within) in self._followed or len(self._followed) >= MOST_ALIASES:
            return
        self._followed.add((name, within))
        if within:
            statements: Iterable[Statement] = within.source.mentioning(name, within)
        else:
            statements = self._search.mentioning(name, near=near)
        seen = set(self._pending)
        self._pending += [each for each in statements if each not in seen]

    def _follow_aliases(self, statement: Statement) -> None:
        """Follow the other names that a statement gives to the holder's collections."""
        scope, file = statement.scope, statement.scope.source.file
        for node in statement.nodes:
            match node:
                case ast.Name(name, ast.Store()) if self._of_holder(node, scope):
                    self._follow(name, within=scope)
                case ast.Assign([target], ast.Name(name)) if self._of_holder(target, scope):
                    self._follow(name, within=scope)
                case ast.Assign([ast.Attribute(attr=name)], value) if self._of_holder(value, scope):
                    self._follow(scope.mangled(name), near=[file])
                case ast.Return(value) | ast.Yield(value) if self._of_holder(value, scope):
                    self.accessors.add(scope)
                    self._follow(scope.mangled(scope.name), near=[file])
                case ast.alias(_, str(name)) if self._of_holder(ast.Name(name), scope):
                    self._follow(name, within=scope)
                case ast.Call():
                    self._follow_arguments(node, scope)

    def _follow_arguments(self, call: ast.Call, scope: Scope) -> None:
        """Follow the parameters to which a call passes one of the holder's collections."""
        for argument in [*call.args, *(keyword.value for keyword in call.keywords)]:
            if not (meaning := self._of_holder(argument, scope)):
                continue
            callee = self._meanings.of(call.func, scope)
            definitions = self._meanings.functions_of(callee) if callee else []
            for function in filter(None, map(self._meanings.scope_of, definitions)):
                if name := bindings.parameter_for(argument, call, function):
                    self._meanings.give(function, name, meaning)
                    self._follow(name, within=function)

    def _of_holder(self, expression: ast.expr | None, scope: Scope) -> Meaning | None:
        """Return an expression's meaning, if it is one of the holder's collections, or has one."""
        meaning = self._meanings.of(expression, scope)
        step = self._meanings.step_of(meaning)
        is_self = expression is not None and name_of(expression) == "self"
        return meaning if step and not is_self and self._trail.collection_in(step).weight else None

    def _candidate(self, statement: Statement, effect: Effect) -> Candidate:
        kind, score = effect.kind, effect.weight
        if (step := effect.acts_on.guessed_by) and (owner := self._trail.before(step)):
            score *= GUESSED
            if self._search.spaces.do_others_have(step.via, unlike=owner.node):
                kind = "uses"
        return self._search.candidate(statement, effect.node, kind, score)

    def _decorators(self) -> Iterator[Candidate]:
        """Yield the line of the decorator that has made the cache, if the holder is one."""
        spaces = self._search.spaces
        for step in self._trail.held_by[self._trail.owner_at :]:
            if spaces.objects.class_name(step.node) != known_calls.CACHED_FUNCTION:
                continue
            for function in spaces.definitions_behind(step.node)[-1:]:
                scope = self._meanings.scope_of(function)
                for statement in _caching_decorators(scope) if scope else []:
                    yield Candidate(statement, statement.first, "adds", 2 * FIRST_PILE)


def _caching_decorators(function: Scope) -> list[Statement]:
    """Return a cached function's decorators that speak of a cache, or else the only one that may.

    Programs often wrap `lru_cache` in a decorator with a name of their own.
    """
    around = function.parent.statements if function.parent else []
    above_header = range(function.first, function.statements[0].first)
    decorators = [each for each in around if each.first in above_header]
    named = [each for each in decorators if "cache" in each.text]
    possible = [each for each in decorators if each.words.isdisjoint(_PLAIN_DECORATORS)]
    return named or (possible if len(possible) == 1 else [])
