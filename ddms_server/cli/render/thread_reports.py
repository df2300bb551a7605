"""Threads and their stacks for a terminal."""

from ddms_server.cli.render.item_words import Json, mentioned
from ddms_server.cli.render.line_reports import short_address
from ddms_server.cli.render.output import line, size, table
from ddms_server.model.lines import Place

LOCALS_PER_FRAME = 5
FIRST_FRAMES = 12  # after these, only frames with a telling local are shown
TELLING_SHARE = 0.05  # of its thread


def threads(found: list[Json], with_stacks: int) -> None:
    for thread in found[:with_stacks]:
        own_id = f" {thread['id']}" if thread["id"] else ""
        threw = ", and threw OutOfMemoryError" if thread["out_of_memory"] else ""
        line(f'"{thread["name"]}"{own_id} retains {size(thread["retained_bytes"])}{threw}')
        if group := thread.get("group"):
            line(f"  {_group_in_words(group)}")
        _stack(thread)
        line("")
    if rest := found[with_stacks:]:
        table((">RETAINED", "THREAD", "AT"), [_row(each) for each in rest])


def largest_local(found: list[Json]) -> str | None:
    held = [each for thread in found for frame in thread["frames"] for each in frame["locals"]]
    return str(max(held, key=lambda each: each["held_bytes"])["id"]) if held else None


def _group_in_words(group: Json) -> str:
    names = ", ".join(f'"{name}"' for name in group["other_names"])
    rest = ", ..." if group["count"] > len(group["other_names"]) + 1 else ""
    return (
        f"the largest of {group['count']:,} threads with this stack, which retain "
        f"{size(group['retained_bytes'])}; --each also lists {names}{rest}"
    )


def _row(thread: Json) -> tuple[str, str, str | None]:
    group = thread.get("group")
    name = f"{thread['name']} ({group['count']:,} threads)" if group else thread["name"]
    function = thread["frames"][0]["function"] if thread["frames"] else None
    return size((group or thread)["retained_bytes"]), name, function


def _place_of(frame: Json) -> str:
    if frame.get("place"):
        return short_address(Place.from_json(frame["place"]))
    return ":".join(str(part) for part in (frame["file"], frame["line"]) if part)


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
        hidden, place = 0, _place_of(frame)
        line(f"  at {frame['function']} ({place})" if place else f"  at {frame['function']}")
        for each in new[:LOCALS_PER_FRAME]:
            name = f"{each['name']} = " if each["name"] else ""
            line(f"    {size(each['held_bytes']):>10}  {name}{mentioned(each)}")
        if new[LOCALS_PER_FRAME:]:
            line(f"    ... and {len(new) - LOCALS_PER_FRAME:,} smaller locals")
    if hidden:
        line(f"  ... {hidden:,} frames, which --json has")
