"""How the words that a user types pick a class."""

import fnmatch
import re
from collections.abc import Collection, Mapping

MOST_NEAR = 5
LONGEST_WORD = 80

# Our agent stores the insides of Python's objects, and its containers, as Java's arrays.
PYTHON_PARTS = {
    "byte[]": "(contents of str and bytes)",
    "char[]": "(contents of str beyond ASCII)",
    "java.lang.Object[]": "(buffers and items of other objects)",
}
_PYTHON_CONTAINER = re.compile(
    r"((?:class )?(?:builtins\.\w+|collections\.deque|ddms\.NativeBuffer))\[]"
)


def class_title(name: str, part_titles: Mapping[str, str]) -> str:
    """Return what to call a class before a reader: `builtins.list` for `builtins.list[]`."""
    container = _PYTHON_CONTAINER.fullmatch(name)
    return container[1] if container else part_titles.get(name, name)


def classes_meant(wanted: str, names: Collection[str]) -> list[str]:
    """The class of that name, or else those whose name it is without the package.

    A `*` stands for any text. Python's containers, such as `builtins.list[]`, need no brackets,
    and its parts are also known by their titles. Spaces round a name, as V8 has after `global /`,
    do not count.
    """
    if wanted in names:
        return [wanted]
    wanted = wanted.strip()
    if unspaced := [name for name in names if name.strip() == wanted]:
        return unspaced
    if "*" in wanted:
        pattern = wanted.replace("[", "[[]").replace("?", "[?]")  # which are part of names
        whole, ending = (re.compile(fnmatch.translate(p)) for p in (pattern, f"*[.$]{pattern}"))
        return [name for name in names if whole.match(name) or ending.match(name)]
    found = [name for name in names if name.endswith((f".{wanted}", f"${wanted}"))]
    containers = [f"{wanted}[]", f"builtins.{wanted}[]", f"collections.{wanted}[]"]
    parts = [name for name, title in PYTHON_PARTS.items() if title == wanted]
    is_python = "ddms.PythonHeap" in names or "builtins.dict[]" in names
    return found or [name for name in containers + parts if is_python and name in names]


def near_names(wanted: str, names: Collection[str]) -> str:
    """The end of a message: the names that a misspelt one may mean, if there are any."""
    from difflib import get_close_matches

    def last_word(name: str) -> str:
        return name.replace("$", ".").rpartition(".")[2].lower()[:LONGEST_WORD]

    by_word: dict[str, list[str]] = {}
    for name in dict.fromkeys(filter(None, names)):
        by_word.setdefault(last_word(name), []).append(name)
    words = get_close_matches(last_word(wanted), by_word, cutoff=0.7)
    words += [word for word in by_word if len(wanted) > 3 and last_word(wanted) in word]
    near = [name[:200] for word in dict.fromkeys(words) for name in by_word[word]][:MOST_NEAR]
    return f"; did you mean {', '.join(near)}?" if near else ""
