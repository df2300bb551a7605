"""Finding the program's name among the arguments of `java`, `node` or `python`."""

import re
from collections.abc import Sequence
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


def name_in(arguments: Sequence[str], kind: Kind) -> str | None:
    """The script, module, jar or class. Later arguments are left out: they may hold secrets."""
    words = iter(arguments[1:])
    for word in words:
        if _INLINE_CODE[kind].fullmatch(word):
            return None
        if word in _TAKE_A_VALUE[kind]:
            next(words, None)
        elif word and not word.startswith("-"):
            return PurePosixPath(word).name
    return None
