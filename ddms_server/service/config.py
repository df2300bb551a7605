"""The TOML settings file. Every mistake is reported with its key and a way to mend it."""

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Iterable
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from ddms_server.model.errors import InvalidRequest, cause_of
from ddms_server.model.filters import label_texts, parse_host_name, parse_labels
from ddms_server.model.fleet import S3Url, parse_dask_address
from ddms_server.model.targets import require_target
from ddms_server.model.text import (
    Address,
    Threshold,
    parse_duration,
    parse_pace,
    parse_size,
    parse_timeline_size,
)
from ddms_server.service.settings import Rule
from ddms_server.store.retention import Retention
from ddms_server.system.users import parse_user

LARGEST_FILE = 1 << 20
SMALLEST_BARE_SIZE = 10_000
PLACEHOLDERS = ("path", "id", "report", "rule", "pid")
PLACEHOLDER = re.compile(r"(?<![$%])\{(\w+)\}")  # ${NAME} is a shell's, and %{name} is curl's

Reader = Callable[[Any], Any]


def read_config(path: Path) -> dict[str, Any]:
    """The file's settings, as arguments for `Settings`."""
    try:
        found = _table(_parse(path), _TOP, _ELSEWHERE)
    except InvalidRequest as error:
        raise InvalidRequest(f"{path}: {error}") from None
    if "log_file" in found:
        found["log_file"] = path.absolute().parent / found["log_file"]
    if "watch" in found:
        found["watch"] = tuple(path.absolute().parent / each for each in found["watch"])
    return {"rules" if key == "rule" else key: value for key, value in found.items()}


def _parse(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_FILE + 1)
        if len(text) > LARGEST_FILE:
            raise InvalidRequest("it is over 1 MiB; is it the settings file?")
        return tomllib.loads(text)
    except OSError as error:
        raise InvalidRequest(cause_of(error)) from None
    except UnicodeError:
        raise InvalidRequest("it is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InvalidRequest("its lists are nested too deeply") from None
    except ValueError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else text.rpartition("\n")[2]
        raise InvalidRequest(f"{error}: {line.strip()[:100]!r}; {_advice(line)}") from None


def _advice(line: str) -> str:
    if line.strip().startswith("["):
        return "write [[rule]] above each rule, and [retention] once"
    if "\\" in line:
        return "put text with backslashes in single quotes"
    return 'give each key once, with text, sizes and durations in straight quotes: above = "300MB"'


def _table(given: Any, readers: dict[str, Reader], elsewhere: dict[str, str]) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InvalidRequest(f"it must be a table with keys such as {next(iter(readers))}")
    found = {}
    for spelling, value in given.items():
        key = spelling.replace("-", "_")
        if key in found:
            raise InvalidRequest(f"`{key}` is given twice; keep one")
        if key not in readers:
            advice = elsewhere.get(key) or _nearest(key, readers)
            raise InvalidRequest(f"unknown key `{spelling}`; {advice}")
        try:
            found[key] = readers[key](value)
        except (InvalidRequest, ValueError) as error:
            where = "" if key == "rule" else f"`{spelling}`: "
            raise InvalidRequest(f"{where}{error}") from None
    return found


def _nearest(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), 1)
    return f"did you mean `{close[0]}`?" if close else f"use one of {', '.join(known)}"


def _typed(parse: Callable[[str], Any], *, zero: bool = False) -> Reader:
    """What would be typed after a flag, or a bare number."""

    def read(value: Any) -> Any:
        if isinstance(value, list | dict):
            raise InvalidRequest("it takes one value, not a list or a table")
        if not (parsed := parse(str(value))) and not zero:
            raise InvalidRequest("it must be more than 0; leave the key out for the default")
        return parsed

    return read


def _heap_size(text: str) -> int:
    if (size := parse_size(text)) < SMALLEST_BARE_SIZE and text.strip()[-1].isdigit():
        raise InvalidRequest(f'{text} would be bytes; give a unit, as in "{text.strip()}MB"')
    return size


def _age(text: str) -> float:
    """A wrong guess here would delete dumps."""
    seconds = parse_duration(text)
    if text.strip()[-1] in "0123456789M":
        raise InvalidRequest(f'the unit of {text!r} is not clear; write "30min", "12h" or "7d"')
    return seconds


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise InvalidRequest(f"it must be some text in quotes, not {value!r}")
    return value


def _path(value: Any) -> Path:
    return Path(os.path.expanduser(_text(value)))  # noqa: PTH111  (never raises)


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise InvalidRequest(f"it must be true or false, with no quotes, not {value!r}")
    return value


def _count(value: Any) -> int:
    if not str(value).isdecimal() or not int(value):
        raise InvalidRequest(f"it must be a whole number from 1, not {value!r}")
    return int(value)


def _one_of(*choices: str) -> Reader:
    def read(value: Any) -> Any:
        if value not in choices:
            raise InvalidRequest(f"it must be {' or '.join(map(repr, choices))}, not {value!r}")
        return value

    return read


def _several(read: Reader) -> Reader:
    return lambda value: tuple(map(read, value if isinstance(value, list) else [value]))


def _labels(value: Any) -> dict[str, str]:
    if not isinstance(value, dict) or not all(type(each) in (str, int) for each in value.values()):
        raise InvalidRequest('write a table of texts, as { team = "shop", "app.version" = "1.10" }')
    return parse_labels(label_texts(value))


def _command(value: Any) -> tuple[str, ...]:
    if not (isinstance(value, list) and value and all(isinstance(word, str) for word in value)):
        raise InvalidRequest('no shell is used: write a list of texts, as ["cp", "{path}", "/mnt"]')
    if len(value) == 1 and " " in value[0] and not os.path.exists(value[0]):  # noqa: PTH110
        raise InvalidRequest(
            'no shell is used: give each argument apart, as ["cp", "{path}", "/mnt"]'
        )
    for name in PLACEHOLDER.findall(" ".join(map(_text, filter(None, value)))):
        if name in ("process", "name"):
            raise InvalidRequest(
                f"a peer chooses its name, so there is no {{{name}}}; read DDMS_PROCESS"
            )
        is_alike = difflib.get_close_matches(name, (*PLACEHOLDERS, "file", "dump"), cutoff=0.7)
        if name not in PLACEHOLDERS and is_alike:
            raise InvalidRequest(f"unknown placeholder {{{name}}}; {_nearest(name, PLACEHOLDERS)}")
    return tuple(value)


def _rules(value: Any) -> tuple[Rule, ...]:
    rules = []
    for number, given in enumerate(value if isinstance(value, list) else [value], 1):
        try:
            rules.append(_rule(_table(given, _RULE, _ABOVE_TABLES), number))
        except InvalidRequest as error:
            raise InvalidRequest(f"rule {number}: {error}") from None
    return tuple(rules)


def _rule(found: dict[str, Any], number: int) -> Rule:
    triggers = [key for key in ("above", "growth", "every") if key in found]
    if not triggers:
        raise InvalidRequest('it needs one of `above`, `growth` and `every`, such as above = "75%"')
    if len(triggers) > 1:
        raise InvalidRequest(
            f"it has `{triggers[0]}` and `{triggers[1]}`; give each its own [[rule]]"
        )
    if "over" in found and "growth" not in found:
        raise InvalidRequest("`over` is the time that `growth` takes; add that, or remove it")
    if "measure" in found and "every" in found:
        raise InvalidRequest("`measure` is for `above` or `growth`; with `every`, remove it")
    if "{report}" in "".join(found.get("command", ())) and not found.get("analyze"):
        raise InvalidRequest("`command` uses {report}, which needs analyze = true")
    found.setdefault("name", f"rule {number}")
    return Rule(**found)


_SIZE, _HEAP_SIZE, _SECONDS = _typed(parse_size), _typed(_heap_size), _typed(parse_duration)
_RULE: dict[str, Reader] = {
    "process": _text,
    "name": _text,
    "above": _typed(Threshold.parse),
    "growth": _HEAP_SIZE,
    "over": _SECONDS,
    "measure": _one_of("heap", "process"),
    "every": _SECONDS,
    "cooldown": _typed(parse_duration, zero=True),
    "max_dumps": _count,
    "redact": _flag,
    "analyze": _flag,
    "compress": _flag,
    "command": _command,
    "command_timeout": _SECONDS,
    "labels": _labels,
}
_RETENTION: dict[str, Reader] = {
    "max_bytes": _HEAP_SIZE,
    "max_count": _count,
    "max_age": _typed(_age),
}
_TOP: dict[str, Reader] = {
    "listen": _typed(Address.parse),
    "allow": _several(lambda value: ip_network(_text(value), strict=False)),
    "allow_user": _several(_typed(parse_user, zero=True)),
    "api": _typed(Address.parse),
    "api_host": _several(_text),
    "host_name": lambda value: parse_host_name(_text(value)),
    "labels": _labels,
    "redact": _flag,
    "archive": lambda value: S3Url.parse(_text(value)),
    "dask": lambda value: parse_dask_address(_text(value)),
    "adb": _flag,
    "attach": _several(lambda value: require_target(_text(value))),
    "assume_ddm": _flag,
    "watch": _several(_path),
    "watch_remove": _flag,
    "max_dump": _SIZE,
    "max_connections": _count,
    "max_frozen": _count,
    "analysis_memory": _SIZE,
    "stall_timeout": _SECONDS,
    "stop_timeout": _SECONDS,
    "sample_every": _typed(parse_pace, zero=True),
    "dump_above": _typed(Threshold.parse),
    "timeline_size": _typed(parse_timeline_size),
    "timeline_mode": _one_of("ring", "startup"),
    "log_file": _path,
    "log_format": _one_of("text", "json"),
    "rule": _rules,
    "retention": lambda value: Retention(**_table(value, _RETENTION, _ABOVE_TABLES)),
}
_ABOVE_TABLES: dict[str, str] = dict.fromkeys(_TOP, "move it above the first [table]") | {
    "max_dump": "a rule has `max_dumps`; the daemon's `max_dump` goes above the first [table]"
}
_ELSEWHERE = (
    dict.fromkeys(_RULE, "put it under [[rule]]")
    | dict.fromkeys(_RETENTION, "put it under [retention]")
    | {
        "data_dir": "every command needs it, so use --data-dir or DDMS_DATA_DIR",
        "token": "give it as DDMS_TOKEN",
        "read_token": "give it as DDMS_READ_TOKEN",
    }
)
