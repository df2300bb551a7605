"""What may be shown of the arguments of `java`, `node` or `python`, which can hold secrets."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Literal

Kind = Literal["jvm", "node", "python"]

# The options of each launcher that take the next word, which is thus not the program.
_TAKE_A_VALUE: dict[Kind, set[str]] = {
    "jvm": {"-cp", "-classpath", "--class-path", "-p", "--module-path", "--source"}
    | {"--add-modules", "--add-opens", "--add-exports", "--add-reads", "--patch-module"}
    | {"--enable-native-access", "--upgrade-module-path", "--limit-modules"},
    "node": {"-r", "--require", "--import", "--loader", "--experimental-loader", "--env-file"}
    | {"-C", "--conditions", "--title", "--inspect-port"},
    "python": {"-W", "-X", "--check-hash-based-pycs"},
}
_INLINE_CODE: dict[Kind, re.Pattern[str]] = {
    "jvm": re.compile(r"@.*"),  # a file of arguments, which hides what follows
    "node": re.compile(r"-|-e|-pe?|--(eval|print)(=.*)?", re.DOTALL),
    "python": re.compile(r"-|-[bBdEiIOPqsSuv]*c.*", re.DOTALL),
}

HIDDEN = "…"
LONGEST_SHOWN = 300  # characters: two or three lines of a table

# An option's name, and the value that may be joined to it.
_OPTION = re.compile(
    r"""( --[a-z][a-z0-9._-]* (?==|$)
        | -(?:D|XX:)[\w.+-]+ (?==|$)
        | -[a-zA-Z]
    ) (=?) (.*)""",
    re.DOTALL | re.VERBOSE,
)
_PLAIN_OPTION = re.compile(r"-(jar|cp|classpath|server|ea|Xm[sx]\d+[kmgKMG]?)|--")
_PLAIN_VALUE = re.compile(r"[\w./,+-]+")
# Options whose values tell two runs of a program apart. No other value is shown.
_TELLING_OPTION = re.compile(
    r"(--|-D)(.*[._-])?(port|workers|queues?|config|profiles\.active)|--name"
)
_SECRET_OPTION = re.compile(
    r"-[^=]*(pass|pwd|secret|token|key|auth|credential)[^=]*", re.IGNORECASE
)


def name_in(arguments: Sequence[str], kind: Kind) -> str | None:
    """Return the name of the script, module, jar or class, or None if there is none."""
    place = _place_of_program(arguments, kind)
    return PurePosixPath(arguments[place]).name if place else None


def without_secrets(arguments: Sequence[str], kind: Kind) -> str:
    """Return a command line with its launcher, its program and the names of its options.

    A secret cannot be told by its looks, so all else is hidden unless it is known to be harmless.
    """
    launcher, *title = arguments[0].split(" ")  # a program may write a title over its arguments
    shown = [PurePosixPath(launcher).name, *(HIDDEN for _ in title)]
    program_place = _place_of_program(arguments, kind)
    for place, (previous, word) in enumerate(pairwise(arguments), start=1):
        if _SECRET_OPTION.fullmatch(previous):
            shown.append(HIDDEN)
        elif word.startswith("-"):
            shown.append(_option_without_secrets(word))
        elif place == program_place:
            shown.append(word if _PLAIN_VALUE.fullmatch(word) else PurePosixPath(word).name)
        else:
            shown.append(word if _is_harmless(option=previous, value=word) else HIDDEN)
    line = re.sub(f"( {HIDDEN})+", f" {HIDDEN}", " ".join(shown))
    return line if len(line) <= LONGEST_SHOWN else line[:LONGEST_SHOWN] + HIDDEN


def _option_without_secrets(word: str) -> str:
    if _PLAIN_OPTION.fullmatch(word):
        return word
    if not (option := _OPTION.fullmatch(word)):
        return HIDDEN
    name, equals, value = option.groups()
    if not value or _is_harmless(option=name, value=value):
        return word
    return f"{name}{equals}{HIDDEN}"


def _is_harmless(*, option: str, value: str) -> bool:
    if _SECRET_OPTION.fullmatch(option):
        return False
    return bool(_TELLING_OPTION.fullmatch(option) and _PLAIN_VALUE.fullmatch(value))


def _place_of_program(arguments: Sequence[str], kind: Kind) -> int | None:
    words = enumerate(arguments[1:], start=1)
    for place, word in words:
        if _INLINE_CODE[kind].fullmatch(word):
            return None
        if word in _TAKE_A_VALUE[kind]:
            next(words, None)
        elif word and not word.startswith("-"):
            return place
    return None
