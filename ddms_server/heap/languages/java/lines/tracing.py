"""Following a holder from its variables through the bytecode, to the steps that change it.

`protocol/java_code/flow.py` says what a step and a source are.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ddms_server.heap.languages.java.lines import known_calls as known
from ddms_server.heap.languages.java.lines.assignments import Assignments
from ddms_server.heap.languages.java.lines.climbing import is_hidden
from ddms_server.heap.languages.java.lines.code.program import CONSTRUCTOR, Program, Site
from ddms_server.heap.languages.java.lines.piles import class_of
from ddms_server.heap.languages.java.lines.targets import Capture, Level, Target
from ddms_server.heap.languages.java.lines.uses import Use
from ddms_server.model.lines import LineKind
from protocol.java_code.classes import Method
from protocol.java_code.flow import Step, parameter_types

MOST_FOLLOWED = 600  # values; a holder that is passed round more is used nearly everywhere
DEEPEST = 4  # calls that the holder is handed down

_COLLECTION_TYPES = (
    "java.util.",
    "java.lang.Iterable",
    "scala.collection.",
    "java.lang.Appendable",
)


class _Held(NamedTuple):
    """An object in a method that is the holder, or leads to it.

    `level` is its index among the target's levels, and `calls` have handed it down to the method.
    """

    method: Method
    source: int
    level: int
    is_sure: bool = True
    calls: tuple[Site, ...] = ()


def traced_uses(program: Program, target: Target) -> list[Use]:
    """Return the steps that work on a target, or that assign its variables."""
    return _Tracer(program, target).run()


class _Tracer:
    def __init__(self, program: Program, target: Target) -> None:
        self._program, self._target, self._levels = program, target, target.levels
        self._waiting = deque[_Held]()
        self._seen = set[_Held]()
        self._uses: list[Use] = []
        self._puts: list[Site] = []
        self._given_holder = set[Site]()

    def run(self) -> list[Use]:
        for held in self._starts():
            self._follow(held)
        while self._waiting:
            held = self._waiting.popleft()
            for step, position in self._program.flow(held.method).users_of(held.source):
                self._visit(held, Site(held.method, step), position)
        assignments = Assignments(self._program, self._given_holder, is_chain=self._target.is_chain)
        return self._uses + [use for put in self._puts for use in assignments.uses(put)]

    def _starts(self) -> Iterator[_Held]:
        for name, level in self._target.fields.items():
            for site in self._program.accesses(name):
                if site.step.action == "put":
                    self._puts.append(site)
                else:
                    yield _Held(site.method, site.step.offset, level)
        if self._target.local_in:
            yield from self._locals(self._target.local_in)
        if self._target.captured:
            yield from self._captures(self._target.captured)

    def _locals(self, function: str) -> list[_Held]:
        """Return the objects in a method that may be the path's local, whose slot is unknown."""
        owner, _, name = function.rpartition(".")
        self._program.class_path.note_if_missing(owner)
        file = self._program.class_path.class_file(owner)
        made, declared = list[tuple[Method, int]](), list[tuple[Method, int]]()
        for method in (each for each in (file.methods if file else []) if each.name == name):
            flow = self._program.flow(method)
            parameters = [~position for position in range(len(parameter_types(method)))]
            results = [at for at, step in flow.steps.items() if step.action in ("new", "call")]
            for source in filter(flow.users_of, parameters + results):
                its_class = class_of(method, flow, source)
                if source >= 0 and flow.steps[source].action == "new":
                    made += [(method, source)] if its_class == self._levels[0].classes[0] else []
                elif self._may_be_first_level(its_class):
                    declared.append((method, source))
        found = made or declared
        return [_Held(method, source, 0, is_sure=len(found) == 1) for method, source in found]

    def _captures(self, capture: Capture) -> list[_Held]:
        """Return the variables that a class's lambdas capture, and that may lead to the holder."""
        file, found = self._program.class_path.class_file(capture.host), []
        for method in file.methods if file else []:
            flow = self._program.flow(method)
            lambdas = (step for step in flow.steps.values() if step.action == "lambda")
            for step in (each for each in lambdas if len(each.inputs) == capture.total):
                sources = step.inputs[min(capture.position, capture.total - 1)]
                for source in sources:
                    if self._may_be_first_level(class_of(method, flow, source)):
                        found.append((method, source))
        is_sure = len(set(found)) == 1
        return [_Held(method, source, 0, is_sure) for method, source in found]

    def _may_be_first_level(self, declared: str | None) -> bool:
        first = self._levels[0]
        if not declared or declared == "java.lang.Object":
            return False
        if declared in self._program.ancestors(first.classes[0]):
            return True
        # The heap does not say which interfaces a class of the JDK has.
        is_interface = len(self._program.superclasses(declared)) <= 2
        is_jdks = first.classes[0].startswith("java.")
        return is_jdks and is_interface and declared.startswith(_COLLECTION_TYPES)

    def _follow(self, held: _Held) -> None:
        if held not in self._seen and len(self._seen) < MOST_FOLLOWED:
            self._seen.add(held)
            self._waiting.append(held)

    def _visit(self, held: _Held, site: Site, position: int) -> None:
        """Follow or report a step that gets the holder as its input at `position`."""
        step = site.step
        self._given_holder.add(site)
        inner = self._levels[held.level + 1 :]
        result = held._replace(source=step.offset)
        match step.action:
            case "return":
                self._follow_result(held)
            case "get" if inner and inner[0].via == step.member.name:
                self._follow(result._replace(level=held.level + 1))
            case "put" if inner and inner[0].via == step.member.name and position == 0:
                self._puts.append(site)
            case "element" if inner:
                self._follow(result._replace(level=held.level + 1))
            case "store" if position == 0:
                makers = self._program.flow(site.method).makers_of(step.inputs[1])
                is_null = [each.action for each in makers] == ["null"]
                self._report(held, site, "removes" if is_null else "adds")
            case "store":
                self._visit_variable_arguments(held, site)
            case "call" | "lambda":
                self._visit_call(held, site, position)

    def _visit_variable_arguments(self, held: _Held, store: Site) -> None:
        """Report each known call that is given the holder in an array, as `anyOf` is."""
        flow, level = self._program.flow(store.method), self._levels[held.level]
        arrays = (each for each in flow.makers_of(store.step.inputs[0]) if each.action == "array")
        for step, _ in (user for array in arrays for user in flow.users_of(array.offset)):
            if kind := self._known_kind(step, level, is_receiver=False):
                self._report(held, Site(store.method, step), kind)

    def _visit_call(self, held: _Held, site: Site, position: int) -> None:
        step, level = site.step, self._levels[held.level]
        name, is_last = step.member.name, held.level == len(self._levels) - 1
        is_helper = not step.has_receiver and known.HELPER_CLASSES.fullmatch(step.member.owner)
        is_receiver = position == 0 and bool(step.has_receiver or is_helper)
        if is_receiver and name in known.VIEWING:
            self._follow(held._replace(source=step.offset))
        elif is_receiver and name in known.FETCHING and not is_last:
            self._follow(held._replace(source=step.offset, level=held.level + 1))
        if kind := self._known_kind(step, level, is_receiver=is_receiver):
            # Deep in a callee, what adds to an outer collection says little of the inner one.
            is_sure = held.is_sure and (is_last or not held.calls or not level.is_collection)
            self._report(held._replace(is_sure=is_sure), site, kind)
            return
        on = level.classes[0] if is_receiver and step.has_receiver else None
        callee = self._program.method(step.member, on=on)
        if callee and len(held.calls) < DEEPEST and not step.member.owner.startswith("kotlin."):
            self._follow(held._replace(method=callee, source=~position, calls=(*held.calls, site)))
        if is_receiver and known.MAY_ADD.fullmatch(name):
            self._report(held._replace(is_sure=False), site, "adds")
        elif is_receiver and known.MAY_REMOVE.fullmatch(name):
            self._report(held._replace(is_sure=False), site, "removes")
        elif not held.calls and name != CONSTRUCTOR and step.action == "call":
            self._report(held, site, "uses")

    def _known_kind(self, step: Step, level: Level, *, is_receiver: bool) -> LineKind | None:
        """Return what a call does to a level, if a table says so."""
        name = step.member.name
        if (holder := self._target.known) and not level.is_collection:
            # An executor or a future may be an argument, as of `supplyAsync` or `applyToEither`.
            owners = self._program.superclasses(step.member.owner)
            for kind, listed in holder.by_kind():
                if any(name in each.names and each.classes & {*owners} for each in listed):
                    return kind
        if not is_receiver or not (level.is_collection or level.classes == [known.THREAD_LOCAL]):
            return None
        is_loading = name in known.LOADING and known.LOADING_CACHES.fullmatch(level.classes[0])
        if name in known.ADDING or is_loading:
            return "adds"
        return "removes" if name in known.REMOVING else None

    def _follow_result(self, held: _Held) -> None:
        """Follow a returned holder into its caller; if that is unknown, into every caller."""
        callers = held.calls[-1:] or self._program.callers(held.method)
        for caller in (each for each in callers if each.step.action == "call"):
            source, calls = caller.step.offset, held.calls[:-1]
            self._follow(held._replace(method=caller.method, source=source, calls=calls))

    def _report(self, held: _Held, site: Site, kind: LineKind) -> None:
        """Record a step as a use, and likewise the call that passed the holder down to it."""
        handed = [call for call in held.calls if call.step.action == "call"][:1]
        is_plumbing = is_hidden(site.method) or not self._program.is_own(site.class_name)
        if not (handed and is_plumbing):
            self._uses.append(Use(site, kind, held.is_sure, callers=tuple(handed)))
        for call in handed:
            self._uses.append(Use(call, kind, held.is_sure, through=call.callee))
