"""The threads, with their stacks and locals."""

from ddms_server.heap.answers.items import item
from ddms_server.heap.answers.paging import page_end
from ddms_server.heap.holders.places import Places
from ddms_server.heap.objects.interface import LiveThread, Objects, Variable
from ddms_server.heap.results import Frame, Local, Page, Thread, ThreadGroup

MOST_NAMED = 3  # of a group's other threads, which is enough to show what their names are like


def threads(
    objects: Objects, places: Places, *, grouped: bool, skip: int, top: int | None
) -> Page[Thread]:
    """Return a page of the threads: one that ran out of memory, and then the largest.

    If they are `grouped`, the largest of those that have one stack stands for them all.
    """
    found = sorted(objects.threads(), key=lambda each: _rank([each]))
    groups = sorted(_by_stack(found), key=_rank) if grouped else [[each] for each in found]
    wanted = groups[skip : page_end(len(groups), skip, top)]
    return Page((_described(objects, places, each) for each in wanted), len(groups))


def _rank(group: list[LiveThread]) -> tuple[bool, int]:
    return not group[0].threw_out_of_memory, -sum(each.retained_bytes for each in group)


def _by_stack(found: list[LiveThread]) -> list[list[LiveThread]]:
    """Return the threads that have each stack. One whose stack is unknown stays alone."""
    groups: dict[object, list[LiveThread]] = {}
    for number, thread in enumerate(found):
        stack = tuple((frame.function, frame.file, frame.line) for frame in thread.frames())
        is_known = any(file or line for _, file, line in stack)
        key = stack if is_known and not thread.threw_out_of_memory else number
        groups.setdefault(key, []).append(thread)
    return list(groups.values())


def _described(objects: Objects, places: Places, group: list[LiveThread]) -> Thread:
    thread, *others = group
    frames = []
    for frame in thread.frames():
        held = [_local(objects, variable) for variable in frame.locals]
        held.sort(key=lambda each: -each.held_bytes)
        frames.append(Frame(frame.function, frame.file, frame.line, held, places.of_frame(frame)))
    own_id = None if thread.node is None else hex(objects.id_of(thread.node))
    found = Thread(own_id, thread.name, thread.retained_bytes, thread.threw_out_of_memory, frames)
    if others:
        found.group = ThreadGroup(
            count=len(group),
            retained_bytes=sum(each.retained_bytes for each in group),
            other_names=[each.name for each in others[:MOST_NAMED]],
        )
    return found


def _local(objects: Objects, variable: Variable) -> Local:
    own = item(objects, variable.node)
    return Local(
        **vars(own), name=variable.name, held_bytes=max(own.retained_bytes, variable.share)
    )
