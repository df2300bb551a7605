"""Objects and rows for a terminal. They come as the JSON that `--json` prints."""

import json
from typing import Any

from ddms_server.cli.render.item_words import (
    LONGEST_TEXT,
    Json,
    described,
    mentioned,
    quoted,
    retained,
    title,
)
from ddms_server.cli.render.line_reports import place_rows
from ddms_server.cli.render.output import line, size, table
from ddms_server.cli.render.reports import path_lines
from ddms_server.model.class_names import class_title
from ddms_server.model.lines import Place

PARTS_BESIDE_ENTRIES = 5
MOST_TEXT_SHOWN = 2000  # of the object that is asked for

_PLACES = ("place", "class_place")


def items(found: list[Json]) -> None:
    rows = [
        (retained(each), size(each["shallow_bytes"]), each["id"], described(each)) for each in found
    ]
    table((">RETAINED", ">SIZE", "ID", "OBJECT"), rows, widest=200)


def left_out(total: int, skip: int, count: int, noun: str) -> None:
    if (rest := total - skip - count) > 0:
        line(f"... and {rest:,} more, of {total:,}; see them with --skip {skip + count} or --top N")
    elif not count:
        line(f"No {noun}s." if not total else f"There are only {total:,}.")


def shown(found: Json, top: int) -> None:
    native = f", and {size(found['native_bytes'])} native" if found["native_bytes"] else ""
    holds = f"retains {size(found['retained_bytes'])}{native}"
    state = holds if found["reachable"] else "is not held strongly"
    line(f"{title(found)} {found['id']} is {size(found['shallow_bytes'])}, and {state}")
    if (text := found["text"]) is not None:
        line(f"  {quoted(found, MOST_TEXT_SHOWN)}")
        if len(text) > MOST_TEXT_SHOWN:
            line("  ... --json has more of it")
    own, of_class = (each and Place.from_json(each) for each in map(found.get, _PLACES))
    for row in place_rows(own, of_class=of_class):
        line(f"  {row}")
    if found["holds"]:
        titles = found["part_titles"]
        held = (
            f"{row['instances']:,} {class_title(row['name'], titles)}" for row in found["holds"]
        )
        line(f"  in {', '.join(held)}")
    skip = found["skip"]
    fields = [f"{field['name']} = {_value(field)}" for field in found["fields"]]
    _section("Fields", fields, found["field_count"], skip)
    if found["entries"] is not None:
        entries = [_entry(entry, found["has_keys"]) for entry in found["entries"][:top]]
        heading = "Recorded entries" if found["length"] is None else "Entries"
        _section(heading, entries, found["entry_count"], skip)
    if not found["entries"] or not _is_array(found):
        parts = [f"{retained(each):>10}  {mentioned(each)}" for each in found["dominates"][:top]]
        _section(
            "Dominates",
            parts[: min(top, PARTS_BESIDE_ENTRIES) if found["entries"] else top],
            found["dominated_count"],
            skip,
        )
    referrers = [
        f"{mentioned(each)} by {each['name']}{_weak_mark(each)}"
        for each in found["referrers"][:top]
    ]
    _section("Referrers", referrers, found["referrer_count"], skip)
    if found["path"] and not skip:
        line("Path")
        for text in path_lines(found["path"]):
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


def rows(columns: list[str], found: list[Json]) -> None:
    def is_numeric(column: str) -> bool:
        return all(type(row[column]) in (int, float) for row in found if row[column] is not None)

    headings = [f">{name}" if is_numeric(name) else name.lstrip(">") for name in columns]
    table(headings, [[None if v is None else cell(v) for v in row.values()] for row in found])


def cell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _section(heading: str, lines: list[str], total: int, skip: int) -> None:
    if total:
        line(f"{heading} ({total:,})")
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
    return f"{quoted(key) if is_plain else mentioned(key)} -> {_value(entry['value'])}"


def _value(item: Json | None) -> str:
    """Of a field or an entry."""
    if item and item.get("redacted"):
        return "(redacted)"
    if item and item.get("missing"):
        return "(missing)"
    if item and "class" not in item:
        return json.dumps(item["value"], ensure_ascii=False)
    if not item or not item["id"]:
        return mentioned(item)
    held = f", {size(item['retained_bytes'])}" if item["retained_bytes"] else ""
    return f"{mentioned(item)}{held}{_weak_mark(item)}"


def _weak_mark(item: Json) -> str:
    return " (weak)" if item.get("weak") else ""
