"""Which variable a name stands for, so that two of one name are never confused."""

from collections.abc import Iterator, Sequence, Set
from functools import lru_cache
from itertools import islice

from tree_sitter import Node

from ddms_server.heap.languages.javascript.lines.spots import Spot
from ddms_server.heap.languages.javascript.lines.syntax import CLASSES, FUNCTIONS, Syntax

MOST_MENTIONS = 1500  # of a name in its scope; only a minified bundle's single letters have more
MOST_KEPT = 4096  # scopes whose variables are remembered

VARIABLES = frozenset({"identifier", "shorthand_property_identifier"})
_BLOCKS = {"program", "ERROR", "statement_block", "switch_body", "for_statement"}
_SCOPES = FUNCTIONS | _BLOCKS | {"for_in_statement", "catch_clause", "class"}
_NAMED_DECLARATIONS = {"function_declaration", "generator_function_declaration"} | (
    CLASSES - {"class"}
)
_NAMED_EXPRESSIONS = ("function_expression", "generator_function", "class")
_LISTS = {"lexical_declaration", "variable_declaration", "export_statement", "switch_case"}
_LISTS |= {"switch_default", "import_statement", "import_clause", "named_imports"}
_PATTERNS = {"object_pattern", "array_pattern", "rest_pattern", "formal_parameters"}
_PATTERNS |= {"namespace_import"}
# The field in which each of these has the names that it binds.
_BOUND_IN = {"variable_declarator": "name", "pair_pattern": "value", "assignment_pattern": "left"}
_BOUND_IN |= {"object_assignment_pattern": "left"}
_BOUND_IN |= {"required_parameter": "pattern", "optional_parameter": "pattern"}
_HOISTED_FROM = ("_statement", "statement_block", "_clause", "switch_body", "switch_case")


def scope_of(name: str, inside: Spot) -> Spot | None:
    """Return the scope whose variable a name means at a spot; None if no scope declares it."""
    scopes = inside.around(_SCOPES)
    return next((each for each in scopes if name in _variables_of(each.syntax, each.node)), None)


def scope_of_word(word: Spot) -> Spot | None:
    """Return the scope of the variable that a word names or declares."""
    declared = word.whole_of("name", *_NAMED_DECLARATIONS)  # which belongs to the scope round it
    return scope_of(word.text, declared or word)


def declaration_of(word: Spot) -> Spot | None:
    """Return the name in the declaration of a variable."""
    scope = scope_of_word(word)
    return word.at(_variables_of(scope.syntax, scope.node)[word.text]) if scope else None


def references_to(word: Spot) -> list[Spot]:
    """Return the other mentions of the variable that a word names."""
    scope = scope_of_word(word)
    return [each for each in references_in(scope, word.text, tree=word) if each != word]


def references_in(scope: Spot | None, name: str, *, tree: Spot) -> Iterator[Spot]:
    """Yield the mentions of a scope's variable; or with no scope, of the tree's undeclared one."""
    words = tree.syntax.words(name, within=scope.node if scope else None)
    for word in map(tree.at, islice(words, MOST_MENTIONS)):
        if word.type in VARIABLES and scope_of_word(word) == scope:
            yield word


def local_mentions(function: Spot) -> Iterator[Spot]:
    """Yield the mentions of the variables that a function declares, outside its inner blocks."""
    for scope in _parts_of(function):
        for name in _variables_of(scope.syntax, scope.node):
            yield from references_in(scope, name, tree=scope)


def captured_by(function: Spot, contexts: Sequence[Set[str]]) -> dict[str, Spot]:
    """Return the declarations of the scope that is the last of a function's contexts, by name.

    `contexts` has the names of their variables, from the innermost. V8 makes a context only for a
    scope whose variables are captured. A script's root stands for its own code.
    """
    scopes = list(function.around(_SCOPES))
    if function.type == "class" or not scopes:  # a class sees its own name
        scopes.insert(0, function)
    scopes = [each for each in scopes if not each.whole_of("body", *FUNCTIONS)]
    inner_names: Set[str] = set()
    for names in filter(None, contexts):
        # A function's parameters may have one context, and its other variables another.
        scopes = scopes if names.isdisjoint(inner_names) else scopes[1:]
        while scopes and not _has_captured(scopes[0], names):
            scopes.pop(0)
        inner_names = names
    return _declarations_of(scopes[0]) if scopes and contexts[-1] else {}


def exported_by(module: Spot) -> dict[str, Spot]:
    """Return the declarations of a module's variables, by the names that it exports them under."""
    declared, local_names = _declarations_of(module), dict[str, str]()
    for statement in (each for each in module.children if each.type == "export_statement"):
        if value := statement.part("value"):
            local_names["default"] = value.text
        for clause in (each for each in statement.children if each.type == "export_clause"):
            renamed = (each for each in clause.children if each.part("alias"))
            local_names |= {each.text_of("alias"): each.text_of("name") for each in renamed}
    aliases = {alias: declared[name] for alias, name in local_names.items() if name in declared}
    return declared | aliases


def _has_captured(scope: Spot, names: Set[str]) -> bool:
    """Return whether a scope declares them all, and a function within it uses one of them."""
    if not names <= _declarations_of(scope).keys():
        return False
    if scope.type == "program":
        return True
    rarest = max(sorted(names), key=len)
    for part in _parts_of(scope):
        for use in references_in(part, rarest, tree=part):
            user = next(use.around(FUNCTIONS | CLASSES), None)
            is_inner = user and user != scope and scope.covers(user.script_id, user.start)
            if is_inner and not use.whole_of("name", *FUNCTIONS, *CLASSES):
                return True
    return False


def _declarations_of(scope: Spot) -> dict[str, Spot]:
    variables = (_variables_of(part.syntax, part.node) for part in _parts_of(scope))
    return {name: scope.at(node) for own in variables for name, node in own.items()}


def _parts_of(scope: Spot) -> list[Spot]:
    """Return a scope; and if it is a function, its body, since V8 has one scope for the two."""
    body = scope.part("body") if scope.type in FUNCTIONS else None
    return [scope, body] if body and body.type == "statement_block" else [scope]


@lru_cache(MOST_KEPT)
def _variables_of(syntax: Syntax, scope: Node) -> dict[str, Node]:
    """Return the variables that a scope declares, by name."""
    return {syntax.text(each): each for each in reversed(list(_declared_by(scope)))}


def _declared_by(scope: Node) -> Iterator[Node]:
    if scope.type in _BLOCKS:
        for statement in scope.named_children:
            yield from _declared_in(statement)
    for field in ("parameters", "parameter"):
        yield from _bound_by(scope.child_by_field_name(field))
    if scope.type in _NAMED_EXPRESSIONS:
        yield from _bound_by(scope.child_by_field_name("name"))
    if scope.type == "for_in_statement" and _kind_of(scope) in ("let", "const"):
        yield from _bound_by(scope.child_by_field_name("left"))
    if scope.type in ("program", "ERROR"):
        yield from _hoisted_from(scope)
    if scope.type in FUNCTIONS and (body := scope.child_by_field_name("body")):
        yield from _hoisted_from(body)


def _declared_in(statement: Node) -> Iterator[Node]:
    """Yield the names that a statement declares in its own block, which `var` does not."""
    if statement.type in _NAMED_DECLARATIONS:
        yield from _bound_by(statement.child_by_field_name("name"))
    elif statement.type == "import_specifier":
        yield from statement.named_children[-1:]
    elif statement.type in ("variable_declarator", "namespace_import"):
        yield from _bound_by(statement)
    elif statement.type in _LISTS and statement.type != "variable_declaration":
        for part in statement.named_children:
            is_default_import = statement.type == "import_clause" and part.type == "identifier"
            yield from [part] if is_default_import else _declared_in(part)


def _hoisted_from(block: Node) -> Iterator[Node]:
    """Yield the names that `var` declares anywhere in a block, but for its functions."""
    pending = block.named_children
    while pending:
        statement = pending.pop()
        if statement.type == "variable_declaration":
            for declarator in statement.named_children:
                yield from _bound_by(declarator)
        elif statement.type.endswith(_HOISTED_FROM) and statement.type != "expression_statement":
            if statement.type == "for_in_statement" and _kind_of(statement) == "var":
                yield from _bound_by(statement.child_by_field_name("left"))
            pending += statement.named_children


def _bound_by(pattern: Node | None) -> Iterator[Node]:
    if pattern is None:
        return
    if pattern.type in ("identifier", "type_identifier", "shorthand_property_identifier_pattern"):
        yield pattern
    elif pattern.type in _BOUND_IN:
        yield from _bound_by(pattern.child_by_field_name(_BOUND_IN[pattern.type]))
    elif pattern.type in _PATTERNS:
        for part in pattern.named_children:
            yield from _bound_by(part)


def _kind_of(loop: Node) -> str:
    return kind.type if (kind := loop.child_by_field_name("kind")) else ""
