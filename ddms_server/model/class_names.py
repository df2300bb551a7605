"""How the words that a user types pick a class."""

import fnmatch
import re
from collections.abc import Collection

MOST_NEAR = 5
LONGEST_WORD = 80


def classes_meant(wanted: str, names: Collection[str]) -> list[str]:
    """The class of that name, or else those whose name it is without the package.

    A `*` stands for any text. Python's containers, such as `builtins.list[]`, need no brackets.
    """
    if wanted in names:
        return [wanted]
    if "*" in wanted:
        pattern = wanted.replace("[", "[[]").replace("?", "[?]")  # which are part of names
        whole, ending = (re.compile(fnmatch.translate(p)) for p in (pattern, f"*[.$]{pattern}"))
        return [name for name in names if whole.match(name) or ending.match(name)]
    found = [name for name in names if name.endswith((f".{wanted}", f"${wanted}"))]
    containers = (f"{wanted}[]", f"builtins.{wanted}[]", f"collections.{wanted}[]")
    is_python = "ddms.PythonHeap" in names or "builtins.dict[]" in names
    return found or [name for name in containers if is_python and name in names]


def near_names(wanted: str, names: Collection[str]) -> str:
    """The end of a message: the names that a misspelt one may mean, if there are any."""
    from difflib import get_close_matches

    def last_word(name: str) -> str:
        return re.split(r"[.$]", name)[-1].lower()[:LONGEST_WORD]

    by_word: dict[str, list[str]] = {}
    for name in dict.fromkeys(filter(None, names)):
        by_word.setdefault(last_word(name), []).append(name)
    words = get_close_matches(last_word(wanted), by_word, cutoff=0.7)
    words += [word for word in by_word if len(wanted) > 3 and last_word(wanted) in word]
    near = [name[:200] for word in dict.fromkeys(words) for name in by_word[word]][:MOST_NEAR]
    return f"; did you mean {', '.join(near)}?" if near else ""
