"""Objects, threads and rows for a terminal. They come as the JSON that `--json` prints."""

import json
from typing import Any

from ddms_server.cli.output import line, size, table
from ddms_server.cli.reports import path_lines

Json = dict[str, Any]

LONGEST_TEXT = 70
MOST_TEXT_SHOWN = 2000  # of the object that is asked for
LOCALS_PER_FRAME = 5
FIRST_FRAMES = 12  # after these, only frames with a telling local are shown
TELLING_SHARE = 0.05  # of its thread

_STRINGS = ("java.lang.String", "builtins.str", "(string)", "(concatenated string)", "String")
_SELF_EVIDENT = ("number", "boolean", "builtins.bool", "builtins.NoneType", "system / Oddball")


def items(found: list[Json]) -> None:
    rows = [
        (_retained(each), size(each["shallow_bytes"]), each["id"], _described(each))
        for each in found
    ]
    table((">RETAINED", ">SIZE", "ID", "OBJECT"), rows, widest=200)


def left_out(total: int, skip: int, count: int, noun: str) -> None:
    if (rest := total - skip - count) > 0:
        line(f"... and {rest:,} more, of {total:,}; see them with --skip {skip + count} or --top N")
    elif not count:
        line(f"No {noun}s." if not total else f"There are only {total:,}.")


def shown(found: Json, top: int) -> None:
    native = f", and {size(found['native_bytes'])} native" * bool(found["native_bytes"])
    holds = f"retains {size(found['retained_bytes'])}{native}"
    state = holds if found["reachable"] else "is not held strongly"
    line(f"{found['class']} {found['id']} is {size(found['shallow_bytes'])}, and {state}")
    if (text := found["text"]) is not None:
        line(f"  {_quoted(found, MOST_TEXT_SHOWN)}")
        if len(text) > MOST_TEXT_SHOWN:
            line("  ... --json has more of it")
    if found["holds"]:
        line("  in " + ", ".join(f"{row['instances']:,} {row['name']}" for row in found["holds"]))
    skip = found["skip"]
    fields = [f"{field['name']} = {_value(field)}" for field in found["fields"]]
    _section("Fields", fields, found["field_count"], skip)
    if found["entries"] is not None:
        entries = [_entry(entry, found["has_keys"]) for entry in found["entries"][:top]]
        _section("Entries", entries, found["length"], skip)
    if not found["entries"] or not _is_array(found):
        parts = [f"{_retained(each):>10}  {_mentioned(each)}" for each in found["dominates"][:top]]
        _section(
            "Dominates",
            parts[: min(top, 5) if found["entries"] else top],
            found["dominated_count"],
            skip,
        )
    referrers = [
        f"{_mentioned(each)} by {each['name']}{' (weak)' * each['weak']}"
        for each in found["referrers"][:top]
    ]
    _section("Referrers", referrers, found["referrer_count"], skip)
    if found["path"] and not skip:
        line("Path")
        for text in path_lines([(s["via"], s["class"], s["count"]) for s in found["path"]]):
            line(f"  {text}")
    for note in found["notes"]:
        line(note)


def next_object(found: Json) -> str:
    """The id of its largest part, or else of what holds it."""
    values = [entry["value"] for entry in found["entries"] or ()]
    parts = [each for each in values or found["dominates"] if each and each["id"]]
    if parts and found["text"] is None:
        return str(max(parts, key=lambda each: each["retained_bytes"])["id"])
    return str(next(iter([*found["referrers"], *parts, found]))["id"])


def threads(found: list[Json], with_stacks: int) -> None:
    for thread in found[:with_stacks]:
        own_id = f" {thread['id']}" if thread["id"] else ""
        threw = ", and threw OutOfMemoryError" * thread["out_of_memory"]
        line(f'"{thread["name"]}"{own_id} retains {size(thread["retained_bytes"])}{threw}')
        _stack(thread)
        line("")
    if rest := found[with_stacks:]:
        rows = [(size(each["retained_bytes"]), each["name"], _top_function(each)) for each in rest]
        table((">RETAINED", "THREAD", "AT"), rows)


def largest_local(found: list[Json]) -> str | None:
    held = [each for thread in found for frame in thread["frames"] for each in frame["locals"]]
    return str(max(held, key=lambda each: each["held_bytes"])["id"]) if held else None


def rows(columns: list[str], found: list[Json]) -> None:
    def is_numeric(column: str) -> bool:
        return all(type(row[column]) in (int, float) for row in found if row[column] is not None)

    headings = [f">{name}" if is_numeric(name) else name.lstrip(">") for name in columns]
    table(headings, [[None if v is None else cell(v) for v in row.values()] for row in found])


def cell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _top_function(thread: Json) -> str | None:
    return thread["frames"][0]["function"] if thread["frames"] else None


def _stack(thread: Json) -> None:
    """An unnamed local is shown once, in the frame where it holds most."""
    least, hidden = max(thread["retained_bytes"] * TELLING_SHARE, 1), 0
    by_size = sorted(
        (each for frame in thread["frames"] for each in frame["locals"]),
        key=lambda each: -each["held_bytes"],
    )
    chosen = {each["id"]: each for each in reversed(by_size)}
    for depth, frame in enumerate(thread["frames"]):
        new = [each for each in frame["locals"] if each["name"] or chosen[each["id"]] is each]
        if depth >= FIRST_FRAMES and all(each["held_bytes"] < least for each in new):
            hidden += 1
            continue
        if hidden:
            line(f"  ... {hidden:,} frames, which --json has")
        hidden, place = 0, ":".join(str(part) for part in (frame["file"], frame["line"]) if part)
        line(f"  at {frame['function']}{f' ({place})' * bool(place)}")
        for each in new[:LOCALS_PER_FRAME]:
            name = f"{each['name']} = " if each["name"] else ""
            line(f"    {size(each['held_bytes']):>10}  {name}{_mentioned(each)}")
        if new[LOCALS_PER_FRAME:]:
            line(f"    ... and {len(new) - LOCALS_PER_FRAME:,} smaller locals")
    if hidden:
        line(f"  ... {hidden:,} frames, which --json has")


def _section(title: str, lines: list[str], total: int, skip: int) -> None:
    if total:
        line(f"{title} ({total:,})")
        for text in lines:
            line(f"  {text}")
        if (rest := total - skip - len(lines)) > 0:
            line(f"  ... and {rest:,} more; see them with --skip {skip + len(lines)} or --top N")


def _is_array(item: Json) -> bool:
    return bool(item["class"].endswith("[]") or item["class"] == "Array")


def _entry(entry: Json, has_keys: bool) -> str:
    if not has_keys:
        return f"[{entry['index']}] {_value(entry['value'])}"
    key = entry["key"]
    is_plain = key and key["text"] is not None and len(key["text"]) <= LONGEST_TEXT
    return f"{_quoted(key) if is_plain else _mentioned(key)} -> {_value(entry['value'])}"


def _value(item: Json | None) -> str:
    """Of a field or an entry."""
    if item and "class" not in item:
        return json.dumps(item["value"], ensure_ascii=False)
    if not item or not item["id"]:
        return _mentioned(item)
    retained = f", {size(item['retained_bytes'])}" if item["retained_bytes"] else ""
    return f"{_mentioned(item)}{retained}{' (weak)' * item.get('weak', False)}"


def _mentioned(item: Json | None) -> str:
    if not item:
        return "null"
    if not item["id"] and item["text"] is None:
        return str(item["class"])
    is_bare = not item["id"] or (item["text"] is not None and item["class"] in _SELF_EVIDENT)
    return _quoted(item) if is_bare else f"{_described(item)} {item['id']}"


def _described(item: Json) -> str:
    name, text, length = item["class"], item["text"], item["length"]
    if text is not None and name in _STRINGS:
        return _quoted(item)
    if length is not None:
        name += f" of {length:,}"
    return (
        name
        if text is None or text in name.split() or name.startswith(f"{text}.<")
        else f"{name} {_quoted(item)}"
    )


def _quoted(item: Json, most: int = LONGEST_TEXT) -> str:
    """Text has quotes; a number, or a name from the code, has none."""
    text: str = item["text"]
    text = text if len(text) <= most else f"{text[:most]}..."
    is_one_word = text and len(text.split()) == 1 and item["class"] not in _STRINGS
    return (
        text
        if is_one_word or text.startswith(("b'", 'b"'))
        else json.dumps(text, ensure_ascii=False)
    )


def _retained(item: Json) -> str:
    return size(item["retained_bytes"]) if item["reachable"] else "garbage"
