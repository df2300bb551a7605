"""What the objects that pile up tell of the line that put them there."""

import ast
from collections.abc import Iterator

from ddms_server.heap.holders.words import Words
from ddms_server.heap.languages.python.lines import bindings
from ddms_server.heap.languages.python.lines.meanings import Meanings
from ddms_server.heap.languages.python.lines.namespaces import Definition
from ddms_server.heap.languages.python.lines.outline import Statement
from ddms_server.heap.languages.python.source_text import WORD
from ddms_server.heap.objects.interface import Ref
from ddms_server.heap.objects.origins import Origin

# The strength of a clue is 1 for a function or a class of what piles up.
OF_THE_KEY = 1.5  # for a variable that has the very key under which they are kept
FADING = 0.85  # with each such object that is nearer to the pile
BY_CHANCE = 0.5  # for a common word, such as one in a key, which may be there by chance
NEARBY = 0.3  # for a line in the file of such a class or function
WITHIN = 0.8  # for a line in a function whose frames or coroutines pile up
INDIRECT = 0.9  # for a line that uses a variable whose value has the clue

MOST_LOOKED_AT = 40  # objects round those on the trail
MOST_REFERENCES = 12  # an object with more is not looked into, but for its callbacks
SHORTEST_WORD = 4  # letters of a key's

_CALLBACK_FIELDS = ("_callback", "_target", "function", "func", "fn", "__self__")


class Clues:
    """Hints at the line that adds, each with its strength.

    `words` are names that the line may have. `functions` are those that pile up, or whose calls do;
    `classes` are those whose objects do.
    """

    def __init__(self, meanings: Meanings, words: Words) -> None:
        self._meanings, self._spaces, self._words = meanings, meanings.spaces, words
        self.words: dict[str, float] = {}
        self.functions: dict[Definition, float] = {}
        self.classes: dict[int, float] = {}
        self.files: set[str] = set()
        strength = 1.0
        for node in self._piled_objects():
            if self._add_object(node, strength):
                strength *= FADING
        self._add_keys()

    def strength_in(self, statement: Statement) -> float:
        """Return how strongly the clues point to a statement; 0 if none does."""
        scope = statement.scope
        found = [self._own_strength(statement), NEARBY * (scope.source.file in self.files)]
        if scope.kind == "def":
            used = {n.id for n in statement.nodes if isinstance(n, ast.Name)} - {"self", "cls"}
            for other in scope.statements[1:]:
                if other.first < statement.first and not used.isdisjoint(other.words):
                    stored = (n for n in other.nodes if isinstance(n, ast.Name))
                    if any(isinstance(n.ctx, ast.Store) and n.id in used for n in stored):
                        found.append(INDIRECT * self._own_strength(other))
        return max(found)

    def _own_strength(self, statement: Statement) -> float:
        scope = statement.scope
        found = [self.words.get(word, 0.0) for word in statement.words]
        for function, strength in self.functions.items():
            is_here = function.file == scope.source.file
            if is_here and statement.first <= function.line <= statement.last:
                found.append(strength)
            elif is_here and function.is_call and scope is scope.source.scope_at(function.line):
                found.append(WITHIN * strength)
        method = next(filter(bindings.is_method, scope.outwards()), None)
        if method and "self" in statement.words and (own := self._meanings.self_in(method)):
            found.append(INDIRECT * self.classes.get(self._spaces.lineage(own.node)[0], 0.0))
        return max(found, default=0.0)

    def _piled_objects(self) -> Iterator[int]:
        """Yield an object of each step in the pile, and those that they hold, the nearest first."""
        objects, routes = self._spaces.objects, self._words.routes
        steps = self._meanings.trail.piled
        found = [step.node for step in steps] + [s.key_node for s in steps if s.key_node]
        least = routes.counts[steps[0].route] / 2 if steps else 0
        for node in found:  # which grows meanwhile
            yield node
            if objects.is_class(node) or self._words.origin(node) != Origin.PLATFORM:
                continue
            callbacks = [objects.field(Ref(node), name) for name in _CALLBACK_FIELDS]
            held = objects.graph.successors(node)[:MOST_REFERENCES].tolist()
            near = [each for each in callbacks if type(each) is Ref]
            for each in held:
                is_piled = routes.counts[routes.route_of(each)] >= least
                if is_piled or objects.code_of(each) is not None:
                    near.append(each)
            near = [each for each in dict.fromkeys(near) if each not in found]
            found += near[: max(0, MOST_LOOKED_AT - len(found))]

    def _add_object(self, node: int, strength: float) -> bool:
        """Take an object's function or class as a clue. Returns False if it is Python's own."""
        spaces = self._spaces
        function = spaces.definition(node)
        if self._words.origin(node) == Origin.PLATFORM:
            if function and function.is_call:  # as in `create_task(queue.get())`
                self.words.setdefault(function.name, BY_CHANCE)
            return False
        if function:
            self.functions.setdefault(function, strength)
            self.words.setdefault(function.name, strength)
            self.files.add(function.file)
        else:
            kind = spaces.lineage(node)[0]
            self.classes.setdefault(kind, strength)
            self.words.setdefault(spaces.short_name(kind), strength)
            self.files.add(spaces.home_of(node))
        return True

    def _add_keys(self) -> None:
        """Take the names of the variables that have a key, and the words in a key's text."""
        trail, objects = self._meanings.trail, self._spaces.objects
        for step in trail.steps[trail.owner_at :]:
            key = step.key_node
            if key is not None and not objects.class_name(key).startswith("builtins."):
                self.words.update(dict.fromkeys(self._spaces.aliases(key), OF_THE_KEY))
        for step in trail.piled[:1]:
            named = [step.node] if step.key_node is None else [step.key_node]
            for word in WORD.findall(" ".join(self._spaces.text(Ref(n)) for n in named)):
                if len(word) >= SHORTEST_WORD:
                    self.words.setdefault(word.rstrip("0123456789"), BY_CHANCE)
