"""One object in a few words. It comes as the JSON that `--json` prints."""

import json
from typing import Any

from ddms_server.cli.render.output import size

Json = dict[str, Any]

LONGEST_TEXT = 70

_STRINGS = ("java.lang.String", "builtins.str", "(string)", "(concatenated string)", "String")
_SELF_EVIDENT = ("number", "boolean", "builtins.bool", "builtins.NoneType", "system / Oddball")


def mentioned(item: Json | None) -> str:
    if not item:
        return "null"
    if not item["id"] and item["text"] is None:
        return str(item["class"])
    is_bare = not item["id"] or (item["text"] is not None and item["class"] in _SELF_EVIDENT)
    return quoted(item) if is_bare else f"{described(item)} {item['id']}"


def described(item: Json) -> str:
    name, text, length = item["class"], item["text"], item["length"]
    if text is not None and name in _STRINGS:
        return quoted(item)
    if length is not None:
        name += f" of {length:,}"
    is_in_the_name = text in name.split() or name.startswith(
        f"{text}.<"
    )  # as a class's or a module's
    return name if text is None or is_in_the_name else f"{name} {quoted(item)}"


def quoted(item: Json, most: int = LONGEST_TEXT) -> str:
    """Text has quotes; a number, or a name from the code, has none."""
    text: str = item["text"]
    text = text if len(text) <= most else f"{text[:most]}..."
    is_one_word = text and len(text.split()) == 1 and item["class"] not in _STRINGS
    is_bytes = text.startswith(("b'", 'b"')) and item["class"] not in _STRINGS
    return text if is_one_word or is_bytes else json.dumps(text, ensure_ascii=False)


def retained(item: Json) -> str:
    return size(item["retained_bytes"]) if item["reachable"] else "garbage"
