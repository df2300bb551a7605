"""Shortening the names of C++ and Rust functions, without losing the function's own."""

import re
from functools import lru_cache

LONGEST_READ = 20_000

# Brackets that open nothing are whole tokens, so that they are not counted.
_TOKEN = re.compile(
    r"\(anonymous namespace\)|->"
    r"|operator(?:\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[-+*/%^&|~!=<>,]+| new\b| delete\b| (?=\w))"
    r"(?: (?=<))?|\w+|.",
    re.DOTALL,
)
_NOISE = re.compile(r"\[abi:\w+\]| \[clone [^]]*\]|(?<=std::)__(?:cxx11|1)::")
_QUALIFIERS = re.compile(r"( (const|volatile|&&?))+(?=$|::)")
_CLOSING = {"<": ">", "(": ")", "{": "}", "[": "]"}


@lru_cache(1 << 16)
def signature(function: str) -> str:
    """With no return type and no template arguments: `std::vector<…>::push_back(int const&)`."""
    return _shortened(function, keeps_parameters=True)


@lru_cache(1 << 16)
def title(function: str) -> str:
    """With no parameters either: `std::vector<…>::push_back`."""
    return _QUALIFIERS.sub("", _shortened(function, keeps_parameters=False))


def with_place(function: str, place: str) -> str:
    """A stripped frame has its library's name already."""
    return f"{function} ({place})" if place and not function.startswith(place) else function


def _shortened(function: str, *, keeps_parameters: bool) -> str:
    if "<" not in function and "::" not in function and not function.endswith(")"):
        return function
    kept: list[str] = []
    opened: list[tuple[str, int]] = []  # each closing bracket that is due, and where it opened
    has_parameters, name_start = False, 0
    for token in _TOKEN.findall(_NOISE.sub("", function[:LONGEST_READ])):
        if token in _CLOSING:
            opened.append((_CLOSING[token], len(kept)))
        elif opened and token == opened[-1][0]:
            start = opened.pop()[1]
            follows_name = start > 0 and kept[start - 1][-1] not in " <(&[."
            follows_name |= start > 0 and kept[start - 1].startswith("operator")
            if token == ">" and kept[start - 2 : start] == [":", ":"] and not _is_impl(kept, start):
                del kept[start - 2 :]  # Rust's `::<T>`
                continue
            if token == ">" and follows_name:
                kept[start:] = ["<…"]
            elif token == ")" and follows_name and not opened and kept[start - 1] != "decltype":
                has_parameters = True
                if not keeps_parameters:
                    del kept[start:]
                    continue
        elif token == " " and not opened and not has_parameters:
            name_start = len(kept) + 1  # what came before is a return type
        kept.append(token)
    is_plain = not has_parameters or any(each.startswith("operator ") for each in kept[:name_start])
    return "".join(kept if is_plain else kept[name_start:])


def _is_impl(tokens: list[str], bracket: int) -> bool:
    """Whether the bracket opens Rust's `<impl Trait for Type>`, which is part of a path."""
    return tokens[bracket + 1 : bracket + 2] == ["impl"]
