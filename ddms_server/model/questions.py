"""The questions that a dump can be asked, as values that can be sent to whoever answers them."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Generic, Self, TypeVar

from ddms_server.model import serial
from ddms_server.model.errors import InvalidRequest
from ddms_server.model.sightings import Sightings
from ddms_server.model.text import parse_duration, parse_size

SQL_TIMEOUT = 60.0  # seconds: a query that takes longer is most often a mistaken join
SQL_MEMORY = 2 << 30  # bytes, which a laptop can spare
IS_OPEN = "answering"  # the stage that follows the opening of a dump
SQL_RUNS = "running the query"  # the stage from which its time counts
WAITS_FOR_CLUSTER = "waiting for the cluster"  # the start of a stage, which goes on to say why
SHOWN_AT_ONCE = 1000  # items of a list, so that a huge collection still gives a small answer
MOST_COMPARED = 50  # dumps

JsonObject = dict[str, Any]
Printed = TypeVar("Printed")

KINDS: dict[str, "type[Question[Any]]"] = {}  # by name


class Question(Generic[Printed]):
    """A subclass declares a question, and the type of what `--json` prints for it.

    `ShowQuestion` has the `name` "show", and so do its route and the method of `Heap` that answers
    it. Its fields are the parameters of that method and of the clients', and the keys of a query
    or a body. A field's metadata may give a `key`, and a function to `parse` it from a query.
    """

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = cls.__name__.removesuffix("Question").lower()
        KINDS[cls.name] = cls

    def to_json(self) -> JsonObject:
        data: JsonObject = {"question": self.name, **serial.to_json(self)}
        for each in serial.fields_of(type(self)):
            if each.types == (str, int):  # an id travels as text, as a user would type it
                data[each.key] = str(data[each.key])
        return data


@dataclass(frozen=True)
class HistogramQuestion(Question[JsonObject]):
    """Ask for the number and size of each class's objects."""


@dataclass(frozen=True)
class AnalyzeQuestion(Question[JsonObject]):
    """Ask what holds the memory."""

    tree: bool = False


@dataclass(frozen=True)
class DiffQuestion(Question[JsonObject]):
    """Ask what grew over two dumps or more, which are given earliest first.

    `repeats` says how often the same work was done from each dump to the next. With `probes`,
    each growing holder says how it can be watched.
    """

    repeats: int | None = None
    probes: bool = False


@dataclass(frozen=True)
class WhyQuestion(Question[list[JsonObject]]):
    """Ask what holds an object, or a class's instances."""

    what: str | int


@dataclass(frozen=True)
class ClassesQuestion(Question[list[str]]):
    """Ask for the full names of the classes that a name stands for."""

    class_name: str = field(metadata={"key": "class"})
    _: KW_ONLY
    subclasses: bool = False


@dataclass(frozen=True)
class ObjectsQuestion(Question[list[JsonObject]]):
    """Ask for a class's objects, largest first."""

    class_name: str = field(metadata={"key": "class"})
    _: KW_ONLY
    subclasses: bool = False
    skip: int = 0
    top: int | None = None


@dataclass(frozen=True)
class ShowQuestion(Question[JsonObject]):
    """Ask for one object's fields and contents."""

    what: str | int = field(metadata={"key": "object"})
    _: KW_ONLY
    skip: int = 0
    top: int | None = SHOWN_AT_ONCE


@dataclass(frozen=True)
class DominatorsQuestion(Question[JsonObject]):
    """Ask for the dominator tree below an object, or below the roots."""

    what: str | None = field(default=None, metadata={"key": "object"})
    _: KW_ONLY
    levels: int = 0
    skip: int = 0
    top: int | None = SHOWN_AT_ONCE


@dataclass(frozen=True, kw_only=True)
class ThreadsQuestion(Question[list[JsonObject]]):
    """Ask for the threads, with their stacks and locals. `grouped` lists each stack once."""

    grouped: bool = False
    skip: int = 0
    top: int | None = None


@dataclass(frozen=True)
class SqlQuestion(Question[list[JsonObject]]):
    """Ask for the rows of one SELECT. `timeout` is in seconds, and `memory` in bytes."""

    query: str
    _: KW_ONLY
    skip: int = 0
    top: int | None = None
    timeout: float = field(default=SQL_TIMEOUT, metadata={"parse": parse_duration})
    memory: int | None = field(default=None, metadata={"parse": parse_size})


@dataclass(frozen=True)
class LinesQuestion(Question[list[JsonObject]]):
    """Ask for the lines to show for what a watch has seen in the dump's program."""

    seen: list[Sightings]


@dataclass(frozen=True)
class Job:
    """A question, the dumps' files, and how to read them.

    With `redact`, a question about one dump is answered from a copy that has none of its data.
    """

    question: Question[Any]
    files: list[str]
    mapping: str | None = None
    metadata: str | None = None
    which: int = 1
    code: list[str] = field(default_factory=list)
    redact: bool = False

    def to_json(self) -> JsonObject:
        return vars(self) | {"question": self.question.to_json()}

    @classmethod
    def from_json(cls, data: JsonObject) -> Self:
        return serial.from_json(cls, data | {"question": question_in(data["question"])})


@dataclass(frozen=True)
class Answer:
    """`value` is what `--json` prints. If it is a page of a list, `total` is the list's length."""

    value: Any
    runtime: str
    partial: bool
    total: int | None = None
    columns: list[str] | None = None
    notes: list[str] | None = None
    id_columns: list[str] | None = None
    redacted: bool = False


def question_in(data: Any) -> Question[Any]:
    """Return the question that JSON from a user asks, or raise `InvalidRequest`."""
    if not isinstance(data, dict) or not (kind := KINDS.get(str(data.get("question")))):
        raise InvalidRequest(f"give an object whose `question` is one of {', '.join(KINDS)}")
    arguments = {key: value for key, value in data.items() if key != "question"}
    try:
        serial.check(kind, arguments, subject=f"the question {kind.name}")
    except ValueError as error:
        raise InvalidRequest(str(error)) from None
    return serial.from_json(kind, arguments)
