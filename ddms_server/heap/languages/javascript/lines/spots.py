"""A node of a script's syntax tree, and what its surroundings make of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tree_sitter import Node

from ddms_server.heap.languages.javascript.lines.syntax import CLASSES, FUNCTIONS, Syntax, lineage
from ddms_server.model.lines import LineKind

MEMBER, SUBSCRIPT = "member_expression", "subscript_expression"
CALLS = frozenset({"call_expression", "new_expression"})
ASSIGNMENTS = frozenset({"assignment_expression", "augmented_assignment_expression"})
FIELDS = frozenset({"field_definition", "public_field_definition"})
# Each has the value of its first part.
WRAPPERS = frozenset(
    {"parenthesized_expression", "non_null_expression", "as_expression", "satisfies_expression"}
)
_LOOPS = frozenset({"for_statement", "for_in_statement", "while_statement", "do_statement"})
# The field that names what each of these is given.
_NAMING_FIELDS = {"variable_declarator": "name", "pair": "key", "assignment_expression": "left"}
_NAMING_FIELDS |= {"field_definition": "property", "public_field_definition": "name"}


@dataclass(frozen=True)
class Spot:
    """A node of a script's syntax tree."""

    script_id: int
    syntax: Syntax
    node: Node

    @property
    def type(self) -> str:
        return self.node.type

    @property
    def text(self) -> str:
        return self.syntax.text(self.node)

    @property
    def start(self) -> int:
        return self.node.start_byte

    @property
    def parent(self) -> "Spot | None":
        return self.at(parent) if (parent := self.node.parent) else None

    @property
    def children(self) -> list["Spot"]:
        return [self.at(each) for each in self.node.named_children if each.type != "comment"]

    def at(self, node: Node) -> "Spot":
        """Return another node of the same tree."""
        return Spot(self.script_id, self.syntax, node)

    def part(self, field_name: str) -> "Spot | None":
        return self.at(child) if (child := self.node.child_by_field_name(field_name)) else None

    def text_of(self, field_name: str) -> str:
        return part.text if (part := self.part(field_name)) else ""

    def whole_of(self, field_name: str, *types: str) -> "Spot | None":
        """Return the parent if it has one of these types, and this node is its `field_name`."""
        parent = self.parent
        is_whole = parent and parent.type in types and parent.part(field_name) == self
        return parent if is_whole else None

    def around(self, types: frozenset[str]) -> Iterator["Spot"]:
        """Yield the nodes of these types that enclose this one, from the innermost."""
        return (self.at(each) for each in lineage(self.node.parent) if each.type in types)

    def covers(self, script_id: int, offset: int) -> bool:
        return script_id == self.script_id and self.start <= offset < self.node.end_byte


@dataclass(frozen=True)
class Site:
    """What the code at a spot does to a holder. The higher its `weight`, the likelier it is wanted.

    A weight of 1 is that of a line that is known to add to the very collection that grows.
    """

    spot: Spot
    kind: LineKind
    weight: float
    through: str | None = None
    callers: tuple[Spot, ...] = field(default=(), compare=False)


def last_word(expression: Spot | None) -> Spot | None:
    """Return the name with which an expression ends, as `c` ends `a.b.c` and `(0, a.c)`."""
    while expression and expression.type in WRAPPERS | {"sequence_expression"}:
        parts = expression.children  # which a part of a bundle may lack, where it was cut
        is_sequence = expression.type == "sequence_expression"
        expression = next(reversed(parts) if is_sequence else iter(parts), None)
    if expression and expression.type == MEMBER:
        return expression.part("property")
    return expression if expression and expression.type == "identifier" else None


def last_name(expression: Spot | None) -> str:
    return word.text if (word := last_word(expression)) else ""


def callee_of(call: Spot) -> Spot | None:
    return call.part("function") or call.part("constructor")


def arguments_of(call: Spot) -> list[Spot]:
    return arguments.children if (arguments := call.part("arguments")) else []


def parameters_of(function: Spot) -> list[Spot]:
    if parameters := function.part("parameters"):
        return parameters.children
    return [only] if (only := function.part("parameter")) else []


def call_of(expression: Spot) -> Spot | None:
    """Return the call whose function is this expression. Compilers write `(0, f)(x)` for `f(x)`."""
    while (parent := expression.parent) and parent.type in WRAPPERS | {"sequence_expression"}:
        expression = parent
    if member := expression.whole_of("object", MEMBER):
        return call_of(member) if last_name(member) in ("call", "apply") else None
    return parent if parent and parent.type in CALLS and callee_of(parent) == expression else None


def call_with(argument: Spot) -> Spot | None:
    """Return the call that is given this argument."""
    parent = argument.parent
    return parent.parent if parent and parent.type == "arguments" else None


def expression_of(word: Spot) -> Spot:
    """Return the expression that ends with a name: `a.b` for its `b`, or else the name itself."""
    if word.type == "import" and not word.node.is_named:  # the keyword in `import(x)`
        return word.parent or word
    return word.whole_of("property", MEMBER) or word


def string_in(expression: Spot | None) -> str | None:
    """Return the text of a string literal; None for any other expression."""
    return expression.text[1:-1] if expression and expression.type == "string" else None


def function_of(spot: Spot) -> Spot | None:
    return next(spot.around(FUNCTIONS), None)


def name_of(function: Spot) -> Spot | None:
    """Return the name of a function or a class, or of whatever it is assigned to."""
    if function.text_of("name") == "constructor":
        function = next(function.around(CLASSES), function)
    if own := function.part("name"):
        return own
    parent = function.parent
    target = parent.part(_NAMING_FIELDS.get(parent.type, "")) if parent else None
    return last_word(target) or target


def function_name_at(spot: Spot) -> str:
    """Return the name of the innermost function round a spot that has one."""
    names = filter(None, map(name_of, spot.around(FUNCTIONS)))
    return next((name.text for name in names if not name.children), "")


def runs_once(spot: Spot) -> bool:
    """Return whether the spot is in a script's own code, and in no function or loop."""
    return next(spot.around(FUNCTIONS | FIELDS | _LOOPS), None) is None
