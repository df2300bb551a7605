"""The leaks that a user knows of, and that are not to fail a gate."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from ddms_server.model.errors import InvalidRequest, cause_of

if TYPE_CHECKING:
    from ddms_server.heap.results import Held

LARGEST_BASELINE = 256 << 20

_COMMENT = re.compile(r"(^|\s)#.*")


class AcceptedLeaks:
    """A pattern is a leak's signature, class or holder, or a step of its path. `*` is any text."""

    def __init__(self, patterns: Iterable[str], baseline: str | None) -> None:
        given = [*patterns, *(_patterns_in(Path(baseline)) if baseline else ())]
        self._patterns = [_as_glob(each.strip()) for each in given if each.strip()]

    def __call__(self, leak: Held) -> bool:
        names = [leak.signature or "", leak.name, *leak.name.split(" in "), leak.short_path]
        names += [step.removeprefix("static ") for step in leak.short_path.split(" -> ")]
        names += [leak.class_, leak.class_.rpartition(".")[2]]
        return any(fnmatchcase(name, pattern) for pattern in self._patterns for name in names)


def _as_glob(pattern: str) -> str:
    return re.sub(r"[\[?]", r"[\g<0>]", pattern)  # which are part of names


def _patterns_in(baseline: Path) -> list[str]:
    """What `analyze --json` has printed, or a pattern on each line."""
    try:
        with baseline.open("rb") as file:
            data = file.read(LARGEST_BASELINE + 1)
        if len(data) > LARGEST_BASELINE:
            raise ValueError(f"it is over {LARGEST_BASELINE >> 20} MiB")
        text = data.decode(json.detect_encoding(data))
        if text.lstrip().startswith(("{", "[")):
            return [str(leak["signature"]) for leak in json.loads(text)["leaks"]]
        return [_COMMENT.sub("", line) for line in text.splitlines()]
    except OSError as error:
        raise InvalidRequest(f"cannot read the baseline {baseline}: {cause_of(error)}") from None
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InvalidRequest(
            f"cannot use the baseline {baseline}: {cause}; it takes the output of "
            "`ddms analyze --json`, or UTF-8 text with a pattern on each line"
        ) from None
