"""The file of --baseline: the JSON of `analyze` or `leaks`, or a pattern on each line."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from ddms_server.model.errors import InvalidRequest, cause_of
from ddms_server.model.text import cut_to

LARGEST = 256 << 20
LONGEST_QUOTED = 60

_COMMENT = re.compile(r"(^|\s)#.*")
_LINE_OF_JSON = re.compile(r'\s*(\{\s*("|$)|\[\s*([{\]]|$)|"\w+"\s*:)')
# The lines that belong in neither form, and what each shows.
_FLAWS = {
    re.compile(r"(<{7}|={7}|>{7}|\|{7})( |$)"): "is the marker of a merge conflict",
    re.compile(r".*\x00"): "is no text",
    re.compile(r" +signature [0-9a-f]{12}$"): "is of a report that was saved without --json",
}


class Baseline(NamedTuple):
    """`holders` are the names and identities of an earlier report's largest findings."""

    patterns: list[str]
    holders: list[str]


def read_baseline(path: Path) -> Baseline:
    """Return what the file accepts. Raises `InvalidRequest`, which says what is wrong with it."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST + 1)
        if len(data) > LARGEST:
            raise ValueError(f"it is over {LARGEST >> 20} MiB")
        return _parse(re.split(r"\r\n?|\n", data.decode(json.detect_encoding(data))))
    except OSError as error:
        raise InvalidRequest(f"cannot read the baseline {path}: {cause_of(error)}") from None
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(
            f"cannot use the baseline {path}: {error}; it takes the stdout of "
            "`ddms analyze --json` or `ddms leaks --json` alone, "
            "or UTF-8 text with a pattern on each line"
        ) from None


def _parse(lines: list[str]) -> Baseline:
    for number, line in enumerate(lines, 1):
        for sign, flaw in _FLAWS.items():
            if sign.match(line):
                raise ValueError(f"{_quoted(lines, number)} {flaw}")
    if not any(map(_LINE_OF_JSON.match, lines)):
        return Baseline([_COMMENT.sub("", line) for line in lines], [])
    text = "\n".join(lines).rstrip()
    try:
        return _of_report(json.loads(text))
    except json.JSONDecodeError as error:
        if error.pos >= len(text):
            raise ValueError(f"its JSON is cut off at line {error.lineno}") from None
        raise ValueError(f"it has JSON, which {_quoted(lines, error.lineno)} breaks") from None


def _of_report(report: object) -> Baseline:
    if not isinstance(report, dict) or not (
        isinstance(report.get("leaks"), list) or "verdict" in report
    ):
        raise ValueError("its JSON has no list of 'leaks', so it is not a report")
    try:
        if "verdict" in report:
            return Baseline([], _growing_in(report))
        signatures = [str(leak["signature"]) for leak in report["leaks"]]
        suspects = report.get("suspects", ())
        holders = [each.get(key) for each in suspects for key in ("name", "identity")]
        return Baseline(signatures, [str(each) for each in holders if each])
    except KeyError as error:
        raise ValueError(f"it lacks {error}") from None
    except (TypeError, AttributeError):
        raise ValueError("its findings are not as in a report") from None


def _growing_in(comparison: dict[str, Any]) -> list[str]:
    """Return what grew in the JSON of `leaks` or `diff`, with what was accepted then."""
    holders = comparison["holders"] + comparison["accepted"]
    parts = comparison["outside_heap"] + comparison["accepted_outside_heap"]
    # A part that only the holders made grow would accept any later leak in C.
    unexplained = [each for each in parts if each["unexplained_bytes"] or each["garbage_bytes"]]
    return [str(each["identity"]) for each in holders] + [str(each["name"]) for each in unexplained]


def _quoted(lines: list[str], number: int) -> str:
    return f"line {number} ({cut_to(LONGEST_QUOTED, lines[number - 1].strip())!r})"
