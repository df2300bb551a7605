"""What a method does with objects, found by following them through its stack and its locals.

A *step* is an instruction that makes, fetches, stores or passes an object. A *source* tells where
an object came from: it is the offset of a step, or the complement of a parameter's position, where
`this` is the first. A *value* is all the sources that an operand may have.
"""

from dataclasses import dataclass, field
from functools import cached_property
from heapq import heappop, heappush
from typing import Literal, NamedTuple

from protocol.errors import ProtocolError
from protocol.java_code import instructions as op
from protocol.java_code.classes import Handle, Member, Method, refusing_damage, types_in

MOST_WORK = 1_000_000  # instructions and slots are visited in one method, in about a second

Value = frozenset[int]
Action = Literal[
    "get",  # a field
    "put",
    "element",  # of an array
    "store",
    "call",
    "return",
    "new",
    "array",
    "lambda",
    "text",
    "constant",
    "null",
]

_UNKNOWN: Value = frozenset()
_NOTHING = Member("", "", "")
_LAMBDAS, _CONCATENATION = "java.lang.invoke.LambdaMetafactory", "makeConcatWithConstants"


class Step(NamedTuple):
    """An instruction that makes, fetches, stores or passes an object.

    `inputs` begin with the receiver if it `has_receiver`, and end with what is stored.
    A `lambda` has the method that it will call, and the inputs that it captures. A `text` is a
    literal or a concatenation, whose fixed parts are the member's name.
    """

    offset: int
    action: Action
    member: Member = _NOTHING
    inputs: tuple[Value, ...] = ()
    has_receiver: bool = False

    @property
    def arguments(self) -> tuple[Value, ...]:
        return self.inputs[self.has_receiver :]


@dataclass
class Flow:
    """A method's steps by offset, and the first and last offset of each of its loops."""

    steps: dict[int, Step] = field(default_factory=dict)
    loops: list[tuple[int, int]] = field(default_factory=list)

    def is_in_loop(self, step: Step) -> bool:
        return any(first <= step.offset <= last for first, last in self.loops)

    def makers_of(self, value: Value) -> list[Step]:
        """Return the steps that a value may come from. A parameter comes from none."""
        return [self.steps[source] for source in sorted(value) if source >= 0]

    def users_of(self, source: int) -> list[tuple[Step, int]]:
        """Return each step that is given an object, and at which position."""
        return self._users.get(source, [])

    @cached_property
    def _users(self) -> dict[int, list[tuple[Step, int]]]:
        found: dict[int, list[tuple[Step, int]]] = {}
        for step in self.steps.values():
            for position, value in enumerate(step.inputs):
                for source in value:
                    found.setdefault(source, []).append((step, position))
        return found


def parameter_types(method: Method) -> tuple[str, ...]:
    """Return the descriptor of each parameter, with `this` first if there is one."""
    declared, _ = types_in(method.member.type)
    return declared if method.is_static else (f"L{method.file.name};", *declared)


def flow_of(method: Method) -> Flow:
    """Return what a method does. Raises `ProtocolError` if its code is damaged or too tangled."""
    with refusing_damage():
        return _Follower(method).run() if method.body.code else Flow()


def _slots(descriptor: str) -> int:
    return {"V": 0, "J": 2, "D": 2}.get(descriptor, 1)


class _State(NamedTuple):
    stack: list[Value]
    locals: dict[int, Value]


class _Follower:
    """Simulates a method with sources in place of objects, until nothing new is found."""

    def __init__(self, method: Method) -> None:
        self._method, self._file = method, method.file
        self._code = op.instructions_in(method.body.code)
        self._steps: dict[int, Step] = {}
        self._states: dict[int, _State] = {}
        self._waiting: list[int] = []
        self._work_left = MOST_WORK
        self._stack: list[Value] = []
        self._locals: dict[int, Value] = {}

    def run(self) -> Flow:
        jumps = [(at, target) for at, each in self._code.items() for target in each.jumps]
        handlers = self._method.body.handlers
        joins = {target for _, target in jumps}
        joins |= {offset for each in handlers for offset in (each.start, each.target)}
        self._begin()
        while self._waiting:
            at: int | None = (start := heappop(self._waiting))
            stack, local_values = self._states[start]
            self._stack, self._locals = [*stack], {**local_values}
            while at is not None and (at == start or at not in joins):
                instruction = self._code[at]
                if at == start or instruction.opcode == op.ASTORE:
                    self._reach_handlers(at)
                self._execute(at, instruction)
                for target in instruction.jumps:
                    self._reach(target, self._stack)
                self._spend(1)
                at = instruction.following
            if at is not None:
                self._reach(at, self._stack)
        loops = [(target, at) for at, target in jumps if target <= at]
        return Flow(dict(sorted(self._steps.items())), loops)

    def _begin(self) -> None:
        slot = 0
        for position, descriptor in enumerate(parameter_types(self._method)):
            self._locals[slot] = frozenset([~position])
            slot += _slots(descriptor)
        self._reach(0, [])

    def _spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise ProtocolError("a method is too tangled")

    def _reach_handlers(self, at: int) -> None:
        self._spend(len(self._method.body.handlers))
        for handler in self._method.body.handlers:
            if handler.start <= at < handler.end:
                self._reach(handler.target, [_UNKNOWN])

    def _reach(self, target: int, stack: list[Value]) -> None:
        """Merge the present state into a target's, and have it run again if that has grown."""
        self._spend(1 + len(stack) + len(self._locals))
        merged = _State([*stack], {**self._locals})
        if known := self._states.get(target):
            stack = [one | other for one, other in zip(known.stack, stack, strict=False)]
            merged = _State(stack, {**known.locals})
            for slot, value in self._locals.items():
                merged.locals[slot] = value | known.locals.get(slot, _UNKNOWN)
        if merged != known:
            self._states[target] = merged
            if target not in self._waiting:
                heappush(self._waiting, target)

    def _execute(self, at: int, instruction: op.Instruction) -> None:
        opcode, operand = instruction.opcode, instruction.operand
        if opcode == op.ALOAD:
            self._stack.append(self._locals.get(operand, _UNKNOWN))
        elif opcode == op.ASTORE:
            self._locals[operand] = self._stack.pop()
        elif op.GETSTATIC <= opcode <= op.PUTFIELD:
            self._access_field(at, opcode, self._file.member(operand))
        elif op.INVOKEVIRTUAL <= opcode <= op.INVOKEINTERFACE:
            member, has_receiver = self._file.member(operand), opcode != op.INVOKESTATIC
            parameters, result = types_in(member.type)
            inputs = self._take(("L",) * has_receiver + parameters)
            self._record(Step(at, "call", member, inputs, has_receiver), gives=_slots(result))
        elif opcode == op.INVOKEDYNAMIC:
            self._call_dynamically(at, operand)
        elif opcode in op.SHUFFLES:
            count, order = op.SHUFFLES[opcode]
            taken = self._pop(count)
            self._stack += [taken[each] for each in order]
        else:
            taken = self._pop(operand if opcode == op.MULTIANEWARRAY else op.SLOTS_TAKEN[opcode])
            if step := self._plain_step(at, instruction, taken):
                self._record(step, gives=op.SLOTS_GIVEN[opcode])
            else:
                self._stack += [_UNKNOWN] * op.SLOTS_GIVEN[opcode]

    def _plain_step(self, at: int, instruction: op.Instruction, taken: list[Value]) -> Step | None:
        match instruction.opcode:
            case op.NEW:
                return Step(at, "new", Member(self._file.class_name(instruction.operand), "", ""))
            case op.ANEWARRAY:
                return Step(at, "array")
            case op.ACONST_NULL:
                return Step(at, "null")
            case op.LDC | op.LDC_W:
                if isinstance(text := self._file.constant(instruction.operand), str):
                    return Step(at, "text", Member("", text, ""))
                return Step(at, "constant")
            case op.AALOAD:
                return Step(at, "element", inputs=(taken[0],), has_receiver=True)
            case op.ARETURN:
                return Step(at, "return", inputs=(taken[0],))
            case opcode if opcode in op.ARRAY_STORES:
                return Step(at, "store", inputs=(taken[0], taken[2]), has_receiver=True)
        return None

    def _access_field(self, at: int, opcode: int, member: Member) -> None:
        has_receiver = opcode in (op.GETFIELD, op.PUTFIELD)
        is_put = opcode in (op.PUTSTATIC, op.PUTFIELD)
        inputs = self._take(("L",) * has_receiver + (member.type,) * is_put)
        step = Step(at, "put" if is_put else "get", member, inputs, has_receiver)
        self._record(step, gives=0 if is_put else _slots(member.type))

    def _call_dynamically(self, at: int, index: int) -> None:
        member, arguments = self._file.dynamic_call(index)
        parameters, result = types_in(member.type)
        step = Step(at, "call", member, self._take(parameters))
        handle = next((each for each in arguments if isinstance(each, Handle)), None)
        if member.owner == _LAMBDAS and handle:
            is_bound = handle.has_receiver and bool(step.inputs)
            step = Step(at, "lambda", handle.member, step.inputs, is_bound)
        elif member.name == _CONCATENATION and arguments:
            step = Step(at, "text", Member("", str(arguments[0]), ""), step.inputs)
        self._record(step, gives=_slots(result))

    def _record(self, step: Step, *, gives: int) -> None:
        self._steps[step.offset] = step
        self._stack += [frozenset([step.offset])] * gives

    def _take(self, descriptors: tuple[str, ...]) -> tuple[Value, ...]:
        """Return one value for each of these types, from the top of the stack."""
        values = [self._pop(_slots(each) or 1)[0] for each in reversed(descriptors)]
        return tuple(reversed(values))

    def _pop(self, count: int) -> list[Value]:
        return [self._stack.pop() for _ in range(count)][::-1]
