"""A line of a program's source that bears on a holder, and how that is known."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from ddms_server.model.serial import Serializable

LineKind = Literal["adds", "removes", "uses", "allocates"]
# Read in the program's code; seen to run; or on the stack when the holder's objects were made.
Evidence = Literal["code", "watched", "sampled"]

FIRST_FEW = 3  # lines are all that most users read

_FINDINGS = ("suspects", "leaks", "holders", "levelled_off", "accepted")  # which have lines


@dataclass(frozen=True)
class Place(Serializable):
    """A line in a function. `file` is a path that opens, if the source is on this machine.

    Otherwise it is as the code names it, such as `com/acme/Shop.java`. Lines and columns count
    from 1, and a `column` is given only where a line alone would not do, as in minified code.
    A JVM's place `is_unverified` if the program has reported it, and no class file here has it.
    """

    file: str
    line: int
    function: str
    column: int | None = field(default=None, kw_only=True)
    is_unverified: bool | None = field(default=None, kw_only=True, metadata={"rare": True})

    @property
    def address(self) -> str:
        """Return the place in the form that terminals and editors open."""
        return f"{self.file}:{self.line}" + (f":{self.column}" if self.column else "")

    def as_line(
        self,
        kind: LineKind,
        *,
        evidence: Evidence = "code",
        count: int | None = None,
        through: str | None = None,
        callers: Iterable["Place"] = (),
        text: str | None = None,
    ) -> "Line":
        """Return the line at this place, with what it does to a holder."""
        return Line(
            self.file,
            self.line,
            self.function,
            column=self.column,
            kind=kind,
            evidence=evidence,
            count=count,
            through=through,
            callers=list(callers),
            text=text,
        )


@dataclass(frozen=True, kw_only=True)
class Line(Place):
    """What a line does to a holder. `text` is its source, unless that is unknown or withheld.

    If it was watched, it ran `count` times in so many `seconds`; if it was sampled, `count` of the
    samples had it. `callers` leads from a library's line out to the program's own, if that is
    known. A line that does its part `through` a library's function names that. One that was
    watched for only a part of the work `is_capped`, and may have run more often.
    """

    kind: LineKind
    evidence: Evidence = "code"
    count: int | None = None
    seconds: float | None = None
    is_capped: bool | None = field(default=None, metadata={"rare": True})
    through: str | None = None
    callers: list[Place] = field(default_factory=list)
    text: str | None = None


def watched_line(
    kind: str, count: int, stack: Iterable[tuple[str, int, str]], *, is_whole: bool
) -> Line:
    """Return a line that Python's agent has seen. Each frame is a file, a line and a function."""
    innermost, *callers = stack
    return Line(
        *innermost,
        kind="adds" if kind == "adds" else "removes",
        evidence="watched",
        count=count,
        is_capped=None if is_whole else True,
        callers=[Place(*each) for each in callers],
    )


def without_source(answer: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of an analysis or a comparison with no line's text, for it to be shared."""

    def stripped(finding: dict[str, Any]) -> dict[str, Any]:
        return finding | {"lines": [line | {"text": None} for line in finding.get("lines", [])]}

    listed = (key for key in _FINDINGS if key in answer)
    return answer | {key: list(map(stripped, answer[key])) for key in listed}
