"""One object in a few words. It comes as the JSON that `--json` prints."""

import json
from typing import Any

from ddms_server.cli.render.output import size

Json = dict[str, Any]

LONGEST_TEXT = 70


def mentioned(item: Json | None) -> str:
    """Return a plain value as it is, and an object as its description and its id."""
    if not item:
        return "null"
    if not item["id"] and item["text"] is None:
        return str(item["class"])
    return quoted(item) if item["text_role"] == "value" else f"{described(item)} {item['id']}"


def described(item: Json) -> str:
    """Return a string in quotes; or else a class, with any length and any text that adds to it."""
    if item["text_role"] == "string":
        return quoted(item)
    name = title(item)
    if item["length"] is not None:
        name += f" of {item['length']:,}"
    return f"{name} {quoted(item)}" if item["text_role"] else name


def title(item: Json) -> str:
    """Return the class of an object or of a path's step, in its language's words."""
    return str(item.get("title", item["class"]))


def quoted(item: Json, most: int = LONGEST_TEXT) -> str:
    """Return an item's text, in quotes unless it is a number, a name from the code or bytes."""
    text: str = item["text"]
    text = text if len(text) <= most else f"{text[:most]}..."
    is_delimited = len(text.split()) == 1 or text.startswith(("b'", 'b"'))
    needs_quotes = item["text_role"] == "string" or not is_delimited
    return json.dumps(text, ensure_ascii=False) if needs_quotes else text


def retained(item: Json) -> str:
    return size(item["retained_bytes"]) if item["reachable"] else "garbage"
