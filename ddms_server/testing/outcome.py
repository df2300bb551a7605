"""What a check is given, and what it finds."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ddms_server.model.errors import InvalidRequest

# Enough for thousands of repeats of a quick test, and for a dozen of one that takes two seconds.
DEFAULT_SECONDS = 30.0


class Outcome(NamedTuple):
    """A check's verdict. `text` has the finding of a leak, or why the verdict is unknown."""

    verdict: Literal["growing", "steady", "unknown"]
    text: str = ""


class Terms(NamedTuple):
    """A check's settings.

    The repeats may take `seconds` in all. Holders that match `ignore` may grow. So may those that
    belong to the `runner_modules`, which are the test runner and its plugins.
    """

    ignore: list[str]
    seconds: float
    runner_modules: list[str]


def terms_of(
    *, ignore: str | Iterable[str], seconds: float, runner_modules: Iterable[str] = ()
) -> Terms:
    """Return the terms that a user has given. Raises `InvalidRequest` if they make no sense."""
    is_several = isinstance(ignore, Iterable) and not isinstance(ignore, str)
    patterns = list(ignore) if is_several else [ignore]
    for pattern in patterns:
        if not isinstance(pattern, str) or not any(map(str.isalnum, pattern)):
            raise InvalidRequest(f"cannot ignore {pattern!r}; give the name of a holder, as text")
    if not isinstance(seconds, int | float) or not seconds > 0:
        raise InvalidRequest(f"`seconds` must be a number above 0, and not {seconds!r}")
    return Terms(list(map(str, patterns)), seconds, list(runner_modules))
