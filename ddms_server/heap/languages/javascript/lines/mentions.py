"""Finding the expressions that stand for an object which the heap knows by a name."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from ddms_server.heap.formats.v8.edges import PROPERTY
from ddms_server.heap.languages.javascript.lines import scopes, spots
from ddms_server.heap.languages.javascript.lines.captures import capture_of
from ddms_server.heap.languages.javascript.lines.program import LONGEST_WHOLE, Program
from ddms_server.heap.languages.javascript.lines.spots import MEMBER, SUBSCRIPT, Spot
from ddms_server.heap.languages.javascript.lines.syntax import CLASSES, FUNCTIONS
from ddms_server.heap.languages.javascript.lines.trails import Name, names_of
from ddms_server.heap.languages.javascript.scripts import ScriptPlace
from ddms_server.heap.objects.origins import Origin

# How sure it is that an expression means the object.
CERTAIN = 1.0  # by its scope, or by the class of `this`
LIKELY = 0.8  # by the name of what has the property, or by being beside that one's code
POSSIBLE = 0.4  # by the property's name alone

TELLING_NAME = 8  # characters; a shorter name, such as `items`, is one that many classes have
MINIFIED_NAME = 2  # characters; far from its declaration, such a name is another variable's
MOST_METHODS = 64  # of one prototype, that tell where its class is
MOST_PROTOTYPES = 8  # more than all but the deepest hierarchies have

_GLOBAL_OBJECTS = ("globalThis", "global", "window", "self")
_WORD = re.compile(r"[#$\w]+")


class Mention(NamedTuple):
    """An expression that stands for an object, or a pattern that gives it another name."""

    spot: Spot
    sureness: float


class Mentions:
    """Finds the expressions that stand for a name in the heap.

    `home` has the scripts that the heap connects with a holder, which are searched first.
    """

    def __init__(self, program: Program, home: list[int]) -> None:
        self._program, self._objects, self._home = program, program.objects, home

    def of(self, name: Name) -> Iterator[Mention]:
        if not _WORD.fullmatch(name.text):
            return
        if name.kind == "variable":
            yield from (Mention(each, CERTAIN) for each in self._of_variable(name))
        elif name.kind == "export":
            yield from (Mention(each, CERTAIN) for each in self._of_export(name))
        elif name.kind == "global":
            yield from self._of_global(name.text)
        else:
            yield from self._of_property(name)

    def _of_variable(self, name: Name) -> Iterator[Spot]:
        """Yield the mentions of a context's variable."""
        capture = capture_of(self._objects, name.holder)
        if not capture or not (function := self._program.spot_of(capture.function)):
            return
        if declared := scopes.captured_by(function, capture.contexts).get(name.text):
            scope = scopes.scope_of_word(declared)
        else:  # a part of a bundle has only some of the scope's variables
            scope = scopes.scope_of(name.text, function)
        yield from self._in_scope(scope, name.text, function)

    def _in_scope(self, scope: Spot | None, name: str, tree: Spot) -> Iterator[Spot]:
        yield from scopes.references_in(scope, name, tree=tree)
        is_outermost = scope is None or scope.type in ("program", "ERROR")
        if not is_outermost or len(name) <= MINIFIED_NAME:
            return
        # The scope goes on in the other parts of a bundle, and in the other scripts of a page.
        is_in_page = self._program.name_of(tree.script_id).startswith("http")
        for script_id in self._program.near([tree.script_id]) if is_in_page else [tree.script_id]:
            for other in self._program.trees_with(name, script_id):
                if other.syntax is not tree.syntax:
                    yield from scopes.references_in(None, name, tree=other)

    def _of_export(self, name: Name) -> Iterator[Spot]:
        program = self._program
        fields = self._objects.graph.successors(name.holder).tolist()
        if not (code := next(filter(None, map(program.spot_of, fields)), None)):
            return
        root = code.at(code.syntax.root)
        declared = scopes.exported_by(root).get(name.text)
        yield from self._in_scope(root, declared.text if declared else name.text, root)
        yield from imports_of(program, name.text, code.script_id)

    def _of_global(self, name: str) -> Iterator[Mention]:
        for word in self._program.words(name, self._program.near(self._home)):
            member = word.whole_of("property", MEMBER)
            if member and member.text_of("object") in _GLOBAL_OBJECTS:
                yield Mention(member, CERTAIN)
            elif word.type == "identifier" and not scopes.scope_of(name, word):
                yield Mention(word, CERTAIN)

    def _of_property(self, name: Name) -> Iterator[Mention]:
        program, methods = self._program, self._methods_of(name.holder)
        holders = list(names_of(self._objects, name.holder))
        home = [script_id for script_id, _ in methods] or self._home_of(holders) or self._home[:1]
        is_private = name.text.startswith("#")
        scripts = list(dict.fromkeys(home)) if is_private else program.near([*home, *self._home])
        holder_names = {each.text for each in holders}
        for word in program.words(name.text, scripts):
            if not (access := _access_by(word)):
                continue
            receiver = _receiver_of(access)
            if receiver and receiver.type == "this":
                sureness = _sureness_of_this(receiver, methods)
            elif spots.last_name(receiver) in holder_names:
                sureness = LIKELY
            else:
                sureness = None
            if sureness is None:
                is_telling = len(name.text) >= TELLING_NAME or is_private
                is_short = len(word.syntax.script.text) <= LONGEST_WHOLE
                is_beside = word.script_id in home and is_short
                sureness = LIKELY * LIKELY if is_telling or is_beside else POSSIBLE
            if sureness:
                yield Mention(access, sureness)

    def _home_of(self, names: list[Name]) -> list[int]:
        """Return the scripts that declare these variables, or the classes with these properties."""
        places = map(self._place_of, names)
        found = (each.script_id for each in places if each)
        return [each for each in found if self._program.origin_of(each) != Origin.PLATFORM]

    def _place_of(self, name: Name) -> ScriptPlace | None:
        if name.kind != "variable":
            return self._objects.scripts.location_of(name.holder)
        capture = capture_of(self._objects, name.holder)
        return capture.place if capture else None

    def _methods_of(self, node: int) -> list[tuple[int, int]]:
        """Return the script and offset of an object's class and methods, inherited ones too."""
        nodes, found = self._objects.nodes, [node]
        holder: int | None = node
        for _ in range(MOST_PROTOTYPES):
            if holder is None:
                break
            types, _, targets = nodes.edges(holder)
            values = targets[types == PROPERTY][:MOST_METHODS].tolist()
            found += [each for each in values if nodes.type_name(each) == "closure"]
            holder = nodes.property(holder, "__proto__")
        return list(dict.fromkeys(filter(None, map(self._program.place_of, found))))


def imports_of(program: Program, exported: str, script_id: int) -> Iterator[Spot]:
    """Yield the expressions in other ES modules that stand for what a script exports."""
    file = PurePosixPath(program.name_of(script_id).partition("?")[0])
    package, others = program.package_of(script_id), program.near([script_id])[1:]
    sought = exported if exported != "default" else (package or file.stem).rpartition("/")[2]
    for other in others:
        for tree in program.trees_with(sought, other):
            for statement in tree.children:
                source = spots.string_in(statement.part("source"))
                if statement.type == "import_statement" and source:
                    is_direct = source == package or PurePosixPath(source).stem == file.stem
                    is_gathered = PurePosixPath(source).stem == "index" and exported != "default"
                    if is_direct or is_gathered:
                        yield from _imported_by(statement, exported)


def _imported_by(statement: Spot, exported: str) -> Iterator[Spot]:
    for clause in (each for part in statement.children[:1] for each in part.children):
        if clause.type == "identifier" and exported == "default":
            yield from scopes.references_to(clause)
        elif clause.type == "namespace_import":
            uses = (each.parent for each in scopes.references_to(clause.children[0]))
            yield from (each for each in uses if each and spots.last_name(each) == exported)
        elif clause.type == "named_imports":
            for specifier in clause.children:
                if specifier.text_of("name") == exported:
                    yield from scopes.references_to(specifier.children[-1])


def _access_by(word: Spot) -> Spot | None:
    """Return `a.x`, `a["x"]`, or the `x` of `{x} = a` or `{x: y} = a`, given the word `x`."""
    if word.type == "shorthand_property_identifier_pattern":
        return word
    if word.type == "string_fragment":
        return word.parent and word.parent.whole_of("index", SUBSCRIPT)
    return word.whole_of("property", MEMBER) or word.whole_of("key", "pair_pattern")


def _receiver_of(access: Spot) -> Spot | None:
    """Return the expression whose property is read. A variable that is `this` gives `this`."""
    receiver = access.part("object")
    if not receiver and (pattern := next(access.around(frozenset({"object_pattern"})), None)):
        receiver = pattern.parent and pattern.parent.part("value")
    if receiver and receiver.type == "identifier":
        declared = scopes.declaration_of(receiver)
        value = declared and declared.parent and declared.parent.part("value")
        return value if value and value.type == "this" else receiver
    return receiver


def _sureness_of_this(this: Spot, methods: list[tuple[int, int]]) -> float | None:
    """Return how surely `this` is the object that has these methods; None if nothing tells."""
    binders = this.around((FUNCTIONS | CLASSES) - {"arrow_function"})
    if not (binder := next(binders, None)):
        return None
    outer = binder.parent
    if outer and outer.type == "class_body" and outer.parent:
        binder = outer.parent
    body = binder.part("body")
    if binder.type in CLASSES:
        return CERTAIN if any(binder.covers(*each) for each in methods) else 0
    is_in_head = (binder.covers(*each) and not (body and body.covers(*each)) for each in methods)
    if any(is_in_head):
        return CERTAIN
    is_of_a_prototype = outer is not None and ".prototype." in outer.text_of("left")
    if is_of_a_prototype:
        return 0
    return POSSIBLE if methods else None
