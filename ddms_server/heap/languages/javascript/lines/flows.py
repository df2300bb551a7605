"""Following an object through the code, to the places that add to a pile in it or take from it."""

from ddms_server.heap.languages.javascript.lines import habits, scopes, spots
from ddms_server.heap.languages.javascript.lines.habits import Habit
from ddms_server.heap.languages.javascript.lines.mentions import LIKELY, POSSIBLE
from ddms_server.heap.languages.javascript.lines.program import Program
from ddms_server.heap.languages.javascript.lines.spots import MEMBER, SUBSCRIPT, Site, Spot
from ddms_server.heap.languages.javascript.lines.syntax import FUNCTIONS
from ddms_server.heap.languages.javascript.lines.trails import ENTRY, Steps
from ddms_server.model.lines import LineKind

MOST_FOLLOWED = 2500  # expressions for one holder, which take about 0.1 s
MOST_HOPS = 6  # through aliases, arguments and results; each is less sure than the last

# The weights of sites, beside 1 for a line that adds to the collection that grows.
OUTER = 0.55  # it adds to a collection round that one
REMOVAL = 0.3
CALL = 0.2  # it calls a method of something on the way, or passes that to a function
USE = 0.1
FURTHER = 0.9  # times the weight of such a call, for each step from its object to the pile

# How the types of nodes end, in which a name is declared and not used.
_DECLARING = ("array_pattern", "pair_pattern", "parameters", "parameter", "_specifier")
_DECLARING_STATEMENTS = ("_declaration", "import_clause", "export_statement")
_OWN_FIELDS = ("this.", "_this.", "self.", "that.")  # Babel and TypeScript write `_this`
_CHOICES = ("||", "??", "&&")
_DEFAULTING = ("||=", "??=")
_NO_VALUE = {"null", "undefined", "void 0"}
_NOTHING = _NO_VALUE | {"''", '""', "[]", "{}", "Object.create(null)"}


class Flows:
    """Follows expressions that lead to a pile, and gathers the `sites` that use it.

    Each expression goes with the steps that lead from its value to the pile.
    """

    def __init__(self, program: Program, event: str | None) -> None:
        self._program, self._event = program, event
        self._pending: list[tuple[Spot, Steps, float, int]] = []
        self._followed: dict[tuple[Spot, int], float] = {}
        self._sureness, self._hops = 1.0, 0
        self.sites: list[Site] = []
        self.calls: list[Site] = []  # of the objects on the way to the pile, or of their methods

    def follow(self, start: Spot, steps: Steps, sureness: float) -> None:
        """Find the sites that an expression leads to, or a pattern that binds its value."""
        self._pending.append((start, steps, sureness, 0))
        while self._pending and len(self._followed) < MOST_FOLLOWED:
            spot, steps, self._sureness, self._hops = self._pending.pop()
            is_new = self._followed.get((spot, len(steps)), 0) < self._sureness
            if is_new and self._hops <= MOST_HOPS:
                self._followed[spot, len(steps)] = self._sureness
                if spot.type.endswith("_pattern"):
                    self._bind(spot.part("value") or spot, steps)
                elif parent := spot.parent:
                    self._visit(spot, parent, steps)

    def _go_on(self, spot: Spot, steps: Steps, *, is_hop: bool = False, doubt: float = 1) -> None:
        self._pending.append((spot, steps, self._sureness * doubt, self._hops + is_hop))

    def _found(self, spot: Spot, kind: LineKind, weight: float, through: str | None = None) -> None:
        """Record a site. If its object may be a namesake, keep only an addition, as a use."""
        if self._sureness > POSSIBLE:
            self.sites.append(Site(spot, kind, weight * self._sureness, through))
        elif kind == "adds":
            self.sites.append(Site(spot, "uses", weight * self._sureness))

    def _note_call(self, word: Spot, steps: Steps) -> None:
        if self._sureness > POSSIBLE:
            self.calls.append(Site(word, "uses", CALL * self._sureness * FURTHER ** len(steps)))

    def _visit(self, spot: Spot, parent: Spot, steps: Steps) -> None:
        is_choice = parent.type == "binary_expression" and parent.text_of("operator") in _CHOICES
        is_branch = parent.type == "ternary_expression" and parent.part("condition") != spot
        if parent.type.endswith(_DECLARING + _DECLARING_STATEMENTS):
            return
        if parent.type in spots.WRAPPERS or is_choice or is_branch:
            self._go_on(parent, steps)
        elif parent.type in (MEMBER, SUBSCRIPT) and parent.part("object") == spot:
            self._access(parent, steps)
        elif parent.type in spots.ASSIGNMENTS and parent.part("left") == spot:
            self._assign(parent, spot, steps)
        elif parent.type in spots.ASSIGNMENTS:
            self._bind(parent.part("left"), steps)
            self._go_on(parent, steps)
        elif parent.type in ("variable_declarator", "assignment_pattern"):
            if (target := parent.children[0]) != spot:
                self._bind(target, steps)
        elif parent.type == "for_in_statement" and len(steps) > 1 and steps[0] == ENTRY:
            self._bind(parent.part("left"), steps[1:])
        elif parent.type in spots.CALLS:
            self._note_call(spots.last_word(spot) or spot, steps)
        elif parent.type == "arguments":
            self._pass(spot, parent, steps)
        elif parent.type in ("return_statement", "arrow_function"):
            self._return(spot, steps)
        elif steps == (habits.REACTIONS,):
            self._wait(spot, parent)
        elif len(steps) <= 1:
            self._found(spot, "uses", USE)

    def _access(self, access: Spot, steps: Steps) -> None:
        """Follow `a.x` or `a[x]`, where `a` is on the way."""
        key = access.text_of("property") or spots.string_in(access.part("index"))
        call = spots.call_of(access) if access.type == MEMBER else None
        assignment = access.whole_of("left", *spots.ASSIGNMENTS)
        if call and key and steps[:1] != (key,):
            self._call(access, call, steps)
        elif not steps or isinstance(steps[0], Habit):
            self._found(access, "uses", USE)
        elif key == "length" and steps[0] == ENTRY:
            self._found(access, *(("removes", REMOVAL) if assignment else ("uses", USE)))
        elif steps[0] == key:
            self._go_on(access, steps[1:])
        elif key is None or (steps[0] == ENTRY and (assignment or len(steps) > 1)):
            self._entry(access, assignment, steps)
        elif steps == (ENTRY,):
            self._found(access, "uses", USE)

    def _entry(self, access: Spot, assignment: Spot | None, steps: Steps) -> None:
        """Follow `a[x]`, which may be any entry of `a`."""
        parent = access.parent
        if parent and parent.type == "unary_expression" and parent.text_of("operator") == "delete":
            self._found(access, "removes", REMOVAL)
        elif len(steps) > 1 or steps[0] != ENTRY:
            self._go_on(access, steps[1:])
            if assignment and steps[0] == ENTRY:
                self._found(access, "adds", OUTER)
        elif assignment and assignment.text_of("right") in _NO_VALUE:
            self._found(access, "removes", REMOVAL)
        elif assignment or (parent and parent.type == "update_expression"):
            index = access.part("index")
            is_fixed = index is None or index.type in ("string", "number")
            self._found(access, *(("uses", CALL) if is_fixed else ("adds", 1)))
        else:
            self._found(access, "uses", USE)

    def _call(self, member: Spot, call: Spot, steps: Steps) -> None:
        """Follow `a.method(...)`, where `a` is on the way."""
        word, arguments = member.part("property") or member, spots.arguments_of(call)
        method = word.text
        self._note_call(word, steps)
        if steps and isinstance(habit := steps[0], Habit):
            self._call_platform(word, call, habit)
            return
        is_collection, is_innermost = steps[:1] == (ENTRY,), steps == (ENTRY,)
        is_cut = method == "splice" and len(arguments) <= 2
        if method in habits.GETTING and is_collection and not is_innermost:
            self._go_on(call, steps[1:])
        if method in habits.ADDING and not is_cut:
            if is_collection:
                self._found(word, "adds", 1 if is_innermost else OUTER)
            else:  # a class that wraps the collection, whose own code is found by name
                self._found(word, "adds" if steps else "uses", OUTER, through=method)
            if is_collection and not is_innermost and arguments:
                self._bind(arguments[-1], steps[1:])
                self._replace(word, arguments[-1], copied=spots.last_name(member.part("object")))
        elif method in habits.REMOVING:
            self._found(word, "removes", REMOVAL)
        elif is_collection:
            self._found(word, "uses", USE)

    def _call_platform(self, word: Spot, call: Spot, habit: Habit) -> None:
        if is_for_another_event(call, habit, self._event):
            return
        if word.text in habit.adds:
            self._found(word, "adds", 1, through=word.text)
        elif word.text in habit.removes:
            self._found(word, "removes", REMOVAL)
        else:
            self._found(word, "uses", USE)
        if habit.has_events and word.text in habit.adds:  # it returns the emitter
            self._go_on(call, (habit,))

    def _assign(self, assignment: Spot, target: Spot, steps: Steps) -> None:
        """Follow `a = ...`, where `a` is on the way."""
        value, operator = assignment.part("right"), assignment.text_of("operator")
        self._go_on(assignment, steps)
        if not value or operator in _DEFAULTING or spots.runs_once(assignment):
            return
        if steps and value.type == "identifier":
            self._bind(value, steps)
        if steps and isinstance(steps[0], Habit) and steps[0] != habits.REACTIONS:
            return  # an emitter or a stream is changed only by its methods
        if operator == "+=":
            self._found(target, "adds", 1)
        elif _is_empty(value):
            if len(steps) <= 1 and not _is_initial(assignment, target):
                self._found(target, "removes", REMOVAL)
        elif not self._replace(target, value, copied=spots.last_name(target)) and not steps:
            self._found(target, "uses" if _is_initial(assignment, target) else "adds", OUTER)

    def _replace(self, target: Spot, value: Spot, *, copied: str) -> bool:
        """Note a site, and return True, if a value is a longer or shorter copy of the old one."""
        words = value.syntax.words(copied, within=value.node) if copied else iter(())
        if value.type in FUNCTIONS or next(words, None) is None:
            return False
        is_call = value.type in spots.CALLS
        method = spots.last_name(spots.callee_of(value)) if is_call else ""
        is_sum = value.type == "binary_expression" and value.text_of("operator") == "+"
        is_joined = value.type in ("array", "object", "template_string", "new_expression")
        if method in habits.THINNING:
            self._found(target, "removes", REMOVAL)
        elif is_sum or is_joined or method in ("concat", "assign", "then"):
            self._found(target, "adds", 1)
        else:
            self._found(target, "uses", CALL)
        return True

    def _bind(self, target: Spot | None, steps: Steps) -> None:
        """Follow a variable that is given the object, or the part of it that a pattern takes."""
        if target is None:
            return
        if target.type in ("identifier", "shorthand_property_identifier_pattern"):
            for reference in scopes.references_to(target):
                # Whatever else is assigned to an alias leaves the holder as it was.
                assignment = reference.whole_of("left", *spots.ASSIGNMENTS)
                if not assignment:
                    self._go_on(reference, steps, is_hop=True)
        elif target.type == "object_pattern" and steps:
            for part in target.children:
                if (part.part("key") or part.part("left") or part).text == steps[0]:
                    self._bind(part.part("value") or part, steps[1:])
        elif target.type.endswith(("assignment_pattern", "_parameter")):
            self._bind(target.part("left") or target.part("pattern"), steps)

    def _pass(self, argument: Spot, arguments: Spot, steps: Steps) -> None:
        """Follow an argument into the function, if that is declared in the same script."""
        callee = arguments.parent and spots.callee_of(arguments.parent)
        if not callee:
            return
        position, word = arguments.children.index(argument), spots.last_word(callee) or callee
        is_applied = callee.text.endswith(("push.apply", "push.call"))
        if position == 0 and steps == (ENTRY,) and (callee.text in habits.MERGING or is_applied):
            self._found(word, "adds", 1)
        elif function := _declared_function(callee):
            for parameter in spots.parameters_of(function)[position : position + 1]:
                self._bind(parameter, steps)
        self._found(word, "uses", CALL if len(steps) <= 1 else USE)

    def _return(self, value: Spot, steps: Steps) -> None:
        """Follow a value that a function or a getter returns, into the code that asks for it."""
        function = spots.function_of(value)
        if not function or not (name := spots.name_of(function)):
            return
        is_getter = any(each.type == "get" for each in function.node.children)
        uses = scopes.references_to(name) if name.type == "identifier" else []
        for use in filter(None, map(spots.call_of, uses)):
            self._go_on(use, steps, is_hop=True)
        scripts = self._program.near([function.script_id])
        for word in self._program.words(name.text, scripts) if self._hops <= 1 else ():
            member = word.whole_of("property", MEMBER)
            if member and (result := member if is_getter else spots.call_of(member)):
                is_beside = word.script_id == function.script_id and name.text not in habits.GETTING
                self._go_on(result, steps, is_hop=True, doubt=LIKELY if is_beside else POSSIBLE)

    def _wait(self, promise: Spot, parent: Spot) -> None:
        """Record an `await` of a promise, or a call such as `Promise.race` that is given it."""
        call = spots.call_with(parent) if parent.type == "array" else None
        word = spots.last_word(spots.callee_of(call)) if call else None
        if parent.type == "await_expression":
            self._found(parent, "adds", 1, through="await")
        elif word and word.text in habits.COMBINING:
            self._found(word, "adds", 1, through=f"Promise.{word.text}")
        else:
            self._found(promise, "uses", USE)


def is_for_another_event(call: Spot, habit: Habit, event: str | None) -> bool:
    """Return whether a call on an emitter names an event, and not the one with the pile."""
    named = spots.string_in(next(iter(spots.arguments_of(call)), None))
    return habit.has_events and None not in (named, event) and named != event


def _is_empty(value: Spot) -> bool:
    is_new = value.type == "new_expression" and not spots.arguments_of(value)
    return value.text in _NOTHING or (
        is_new and value.text_of("constructor") in habits.EMPTY_CLASSES
    )


def _is_initial(assignment: Spot, target: Spot) -> bool:
    """Return whether an assignment only initializes: in a constructor, or if the value is unset."""
    function = spots.function_of(assignment)
    if function and function.text_of("name") == "constructor":
        return True
    if target.text.startswith(_OWN_FIELDS) and spots.function_name_at(assignment)[:1].isupper():
        return True
    guard = next(assignment.around(frozenset({"if_statement", "binary_expression"})), None)
    condition = (guard.text_of("condition") or guard.text_of("left")) if guard else ""
    tests = (f"!{target.text})", f"{target.text} ==", f"{target.text}==")
    return condition == target.text or any(each in condition for each in tests)


def _declared_function(callee: Spot) -> Spot | None:
    """Return the function that a name stands for, or that `this.name` does in its class."""
    if callee.type == "identifier":
        declared = scopes.declaration_of(callee)
        whole = declared and declared.parent
        function = whole and (whole.part("value") or whole)
        is_own_name = function and declared and spots.name_of(function) == declared
        return function if function and is_own_name and function.type in FUNCTIONS else None
    body = next(callee.around(frozenset({"class_body"})), None)
    if not body or callee.text_of("object") != "this":
        return None
    methods = (each for each in body.children if each.type == "method_definition")
    return next((each for each in methods if each.text_of("name") == spots.last_name(callee)), None)
