"""A kernel's Python, as LLVM's assembly. `jit.py` says which part of the language that can be.

A call is replaced by the code of its function. So only numbers exist as the kernel runs: tuples,
modules and the layouts of arrays are known, and taken apart, while it is translated.
"""

import ast
import builtins
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from ddms_server.heap.kernels.arguments import Type, holds_integers
from ddms_server.heap.kernels.assembly import ERRORS, ArrayValue, Assembly, ListValue, Number
from ddms_server.heap.kernels.primitives import NumberReader, prefetch

_OPERATIONS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl", ast.RShift: "ashr",
}  # fmt: skip
_COMPARISONS = {
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge",
}  # fmt: skip


class Unsupported(Exception):
    """A kernel uses what cannot be compiled. The notes say where."""


class Source:
    """A function and its syntax, which is read at once: an upgrade may replace the file later."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.syntax = _functions_of(function.__module__)[function.__code__.co_firstlineno]


@cache
def _functions_of(module: str) -> dict[int, ast.FunctionDef]:
    """Return a module's top-level functions, by their first lines."""
    statements = ast.parse(inspect.getsource(sys.modules[module])).body
    functions = [each for each in statements if isinstance(each, ast.FunctionDef)]
    return {_first_line(each): each for each in functions}


def _first_line(function: ast.FunctionDef) -> int:
    return function.decorator_list[0].lineno if function.decorator_list else function.lineno


def translate(source: Source, types: Iterable[Type], result_count: int) -> str:
    """Return the assembly of a kernel for arguments of these types. Raises `Unsupported`."""
    code = Assembly()
    results = _numbers(_Call(code, source).write([code.argument(each) for each in types]))
    if len(results) != result_count:
        raise Unsupported(f"{source.syntax.name} does not return what its annotation says")
    code.give_results(results)
    return code.text()


@dataclass(frozen=True)
class _Sequence:
    """What a loop goes over. `item_at` takes a position, which counts from 0."""

    length: Number
    item_at: Callable[[Number], Any]


class _Loop(NamedTuple):
    """The labels that `continue` and `break` jump to."""

    again: str
    end: str


class _Outcome:
    """A number or a tuple of numbers that several branches each give."""

    def __init__(self, code: Assembly) -> None:
        self._code = code
        self._variables: list[str] = []

    def give(self, value: Any) -> None:
        numbers = _numbers(value)
        self._variables = self._variables or [self._code.variable() for _ in numbers]
        for address, number in zip(self._variables, numbers, strict=True):
            self._code.store(address, number)

    def value(self) -> Any:
        numbers = tuple(map(self._code.load, self._variables))
        return numbers[0] if len(numbers) == 1 else numbers


class _Call:
    """Writes the code of one call of a function."""

    def __init__(self, code: Assembly, source: Source) -> None:
        self._code, self._source = code, source
        self._variables: dict[str, str] = {}  # the addresses of those that hold numbers
        self._fixed: dict[str, Any] = {}  # the names of all else, which are assigned only once
        self._loops: list[_Loop] = []
        self._returned, self._end = _Outcome(code), code.label()

    def write(self, arguments: list[Any]) -> Any:
        """Write the function's body, and return what it returns."""
        for parameter, argument in zip(self._source.syntax.args.args, arguments, strict=True):
            self._bind(parameter.arg, argument)
        self._block(self._source.syntax.body)
        self._code.begin(self._end)
        return self._returned.value()

    # Statements

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            try:
                self._statement(statement)
            except Exception as error:
                error.add_note(f"in {self._source.syntax.name}, line {statement.lineno}")
                raise

    def _statement(self, statement: ast.stmt) -> None:
        code = self._code
        match statement:
            case ast.Assign(targets, expression):
                value = self._value(expression)
                for target in targets:
                    self._assign(target, value)
            case ast.AugAssign(target, operator, expression) if type(operator) in _OPERATIONS:
                self._update(target, _OPERATIONS[type(operator)], expression)
            case ast.If(test, body, otherwise):
                self._either(test, lambda: self._block(body), lambda: self._block(otherwise))
            case ast.While(test, body, []):
                loop = _Loop(again=code.label(), end=code.label())
                code.begin(loop.again)
                code.jump_unless(self._number(test), loop.end)
                self._repeat(loop, body)
            case ast.For(target, sequence, body, []):
                loop, item = self._begin_loop(self._sequence(self._value(sequence)))
                self._assign(target, item)
                self._repeat(loop, body)
            case ast.Continue():
                code.jump(self._loops[-1].again)
            case ast.Break():
                code.jump(self._loops[-1].end)
            case ast.Return(returned):
                self._returned.give(self._value(returned) if returned else ())
                code.jump(self._end)
            case ast.Raise(ast.Name(name)) if getattr(builtins, name, None) in ERRORS:
                code.jump(name)
            case ast.Expr(ast.Constant()):
                pass  # a docstring
            case ast.Expr(expression):
                self._value(expression)
            case _:
                raise Unsupported(ast.unparse(statement))

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._bind(name, value)
            case ast.Tuple(targets) if isinstance(value, tuple):
                for each, item in zip(targets, value, strict=True):
                    self._assign(each, item)
            case ast.Subscript():
                self._code.store_item(*self._writable_item(target), _as_number(value))
            case _:
                raise Unsupported(f"assigning to {ast.unparse(target)}")

    def _update(self, target: ast.expr, operation: str, expression: ast.expr) -> None:
        code = self._code
        if isinstance(target, ast.Subscript):
            item = self._writable_item(target)
            updated = code.operate(operation, code.load_item(*item), self._number(expression))
            code.store_item(*item, updated)
        else:
            updated = code.operate(operation, self._number(target), self._number(expression))
            self._assign(target, updated)

    def _writable_item(self, target: ast.Subscript) -> tuple[str, np.dtype[Any]]:
        """Return the address and the type of an array's item."""
        array = self._value(target.value)
        if not (isinstance(array, ArrayValue) and array.is_writable):
            raise Unsupported(f"{ast.unparse(target.value)} cannot be written")
        return self._code.item_address(array, _numbers(self._value(target.slice))), array.dtype

    def _bind(self, name: str, value: Any) -> None:
        is_number = isinstance(value, Number)
        if name in self._fixed or (name in self._variables and not is_number):
            raise Unsupported(f"{name} is assigned again, which only a number can be")
        if is_number:
            self._code.store(self._variable(name), value)
        else:
            self._fixed[name] = value

    def _variable(self, name: str) -> str:
        if name not in self._variables:
            self._variables[name] = self._code.variable()
        return self._variables[name]

    def _either(
        self, test: ast.expr, if_true: Callable[[], None], if_false: Callable[[], None]
    ) -> None:
        end = self._code.label()
        with self._code.when(self._number(test)):
            if_true()
            self._code.jump(end)
        if_false()
        self._code.begin(end)

    # Loops

    def _begin_loop(self, sequence: _Sequence) -> tuple[_Loop, Any]:
        """Write the head of a loop, and return its labels and the current item."""
        code = self._code
        loop, counter = _Loop(again=code.label(), end=code.label()), code.variable()
        code.store(counter, 0)
        code.begin(loop.again)
        position = code.load(counter)
        code.jump_unless(code.compare("slt", position, sequence.length), loop.end)
        code.store(counter, code.operate("add", position, 1))
        return loop, sequence.item_at(position)

    def _repeat(self, loop: _Loop, body: list[ast.stmt]) -> None:
        self._loops.append(loop)
        self._block(body)
        self._loops.pop()
        self._code.jump(loop.again)
        self._code.begin(loop.end)

    def _sequence(self, value: Any) -> _Sequence:
        if isinstance(value, _Sequence):
            return value
        return _Sequence(_length(value), lambda position: self._item(value, position))

    def _range(self, start: Number, stop: Number, step: Number = 1) -> _Sequence:
        code = self._code
        length = code.operate("sub", stop, start)
        if step != 1:
            code.require("ne", step, 0, ValueError)
            negated = code.operate("floordiv", code.operate("sub", start, stop), step)
            length = code.operate("sub", 0, negated)  # so it is rounded up
        return _Sequence(
            length, lambda position: code.operate("add", start, code.operate("mul", position, step))
        )

    # Expressions

    def _number(self, expression: ast.expr) -> Number:
        return _as_number(self._value(expression))

    def _value(self, expression: ast.expr) -> Any:
        code = self._code
        match expression:
            case ast.Name(name):
                return self._named(name)
            case ast.Subscript(container, index):
                return self._item(self._value(container), self._value(index))
            case ast.Constant(constant):
                return self._constant(constant)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATIONS:
                operation = _OPERATIONS[type(operator)]
                return code.operate(operation, self._number(left), self._number(right))
            case ast.Call(ast.Attribute(owner, "append"), [number], []):
                return self._append(self._value(owner), self._number(number))
            case ast.Call(function, arguments, []):
                return self._call(self._value(function), [self._value(each) for each in arguments])
            case ast.Tuple(items):
                return tuple(self._value(item) for item in items)
            case ast.Attribute(owner, name):
                return self._attribute(self._value(owner), name)
            case ast.Compare():
                return self._short_circuit(self._comparisons(expression), stop_at="eq")
            case ast.BoolOp(operator, operands):
                stop_at = "eq" if isinstance(operator, ast.And) else "ne"
                return self._short_circuit(map(self._number, operands), stop_at)
            case ast.UnaryOp(ast.Not(), operand):
                return code.compare("eq", self._number(operand), 0)
            case ast.UnaryOp(ast.USub(), operand):
                return code.operate("sub", 0, self._number(operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return code.operate("xor", self._number(operand), -1)
            case ast.IfExp(test, if_true, if_false):
                chosen = _Outcome(code)
                self._either(
                    test,
                    if_true=lambda: chosen.give(self._value(if_true)),
                    if_false=lambda: chosen.give(self._value(if_false)),
                )
                return chosen.value()
        raise Unsupported(ast.unparse(expression))

    def _named(self, name: str) -> Any:
        function = self._source.function
        if name in self._fixed:
            return self._fixed[name]
        if name in function.__code__.co_varnames:
            return self._code.load(self._variable(name))
        if name in function.__globals__:
            return self._constant(function.__globals__[name])
        return getattr(builtins, name)

    def _attribute(self, owner: Any, name: str) -> Any:
        value = getattr(owner, name)
        return self._constant(value) if inspect.ismodule(owner) or inspect.isclass(owner) else value

    def _constant(self, value: Any) -> Any:
        if isinstance(value, int | np.integer):
            return int(value)
        if isinstance(value, tuple):
            return tuple(map(self._constant, value))
        if isinstance(value, np.ndarray) and holds_integers(value):
            return self._code.table(value)
        if callable(value) or inspect.ismodule(value):
            return value
        raise Unsupported(repr(value))

    def _item(self, container: Any, index: Any) -> Any:
        code = self._code
        if isinstance(container, ArrayValue):
            return code.load_item(code.item_address(container, _numbers(index)), container.dtype)
        if not isinstance(container, tuple):
            raise Unsupported("only arrays and tuples have items")
        if isinstance(index, int):
            return container[index]
        index = code.checked_index(_as_number(index), len(container))
        item: Number = 0
        for position, number in enumerate(_numbers(container)):
            item = code.choose(code.compare("eq", index, position), number, item)
        return item

    def _short_circuit(self, operands: Iterable[Number], stop_at: str) -> Number:
        """Return the first operand that compares so with 0, or else the last.

        The iterable must write the code of each only when it is asked for it.
        """
        code = self._code
        result, end = code.variable(), code.label()
        for operand in operands:
            code.store(result, operand)
            with code.when(code.compare(stop_at, operand, 0)):
                code.jump(end)
        code.begin(end)
        return code.load(result)

    def _comparisons(self, chain: ast.Compare) -> Iterator[Number]:
        left = self._number(chain.left)
        for operator, operand in zip(chain.ops, chain.comparators, strict=True):
            right = self._value(operand)
            if isinstance(operator, ast.In):
                yield self._contains(right, left)
            elif isinstance(operator, ast.NotIn):
                yield self._code.compare("eq", self._contains(right, left), 0)
            else:
                yield self._code.compare(_COMPARISONS[type(operator)], left, _as_number(right))
            left = right

    def _contains(self, container: Any, wanted: Number) -> Number:
        code = self._code
        if not isinstance(container, ArrayValue):
            matches = (code.compare("eq", wanted, each) for each in _numbers(container))
            return self._short_circuit(matches, stop_at="ne")
        is_found = code.variable()
        code.store(is_found, 0)
        loop, item = self._begin_loop(self._sequence(container))
        code.jump_unless(code.compare("eq", wanted, item), loop.again)
        code.store(is_found, 1)
        code.begin(loop.end)
        return code.load(is_found)

    # Calls

    def _call(self, function: Any, arguments: list[Any]) -> Any:
        code = self._code
        match function, arguments:
            case Source(), _:
                return _Call(code, function).write(arguments)
            case NumberReader(dtype), [ArrayValue() as data, at]:
                return code.read_bytes(data, _as_number(at), dtype)
            case builtins.len, [container]:
                return _length(container)
            case builtins.range, [stop]:
                return self._range(0, _as_number(stop))
            case builtins.range, _:
                return self._range(*map(_as_number, arguments))
            case builtins.enumerate, [container]:
                items = self._sequence(container)
                return _Sequence(items.length, lambda position: (position, items.item_at(position)))
            case builtins.min | builtins.max, [_, _, *_]:
                wins = "slt" if function is min else "sgt"
                numbers = map(_as_number, arguments)
                return reduce(lambda a, b: code.choose(code.compare(wins, a, b), a, b), numbers)
            case builtins.int, [number]:
                return _as_number(number)
            case _, [ArrayValue() as array, index] if function is prefetch:
                return code.prefetch(array, _as_number(index))
        raise Unsupported(f"this call of {function}")

    def _append(self, numbers: Any, number: Number) -> None:
        if not isinstance(numbers, ListValue):
            raise Unsupported("only a NumberList can be appended to")
        self._code.append(numbers, number)


def _as_number(value: Any) -> Number:
    if not isinstance(value, Number):
        raise Unsupported(f"a number is needed, and not {type(value).__name__}")
    return value


def _numbers(value: Any) -> list[Number]:
    """Return the numbers of a tuple, or a single number in a list."""
    return [_as_number(each) for each in (value if isinstance(value, tuple) else [value])]


def _length(container: Any) -> Number:
    if isinstance(container, ArrayValue):
        return container.shape[0]
    if isinstance(container, tuple):
        return len(container)
    raise Unsupported("only arrays and tuples have a length")
