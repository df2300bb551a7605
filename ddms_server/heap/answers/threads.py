"""The threads, with their stacks and locals."""

from ddms_server.heap.answers.items import item
from ddms_server.heap.answers.paging import page_end
from ddms_server.heap.holders.places import Places
from ddms_server.heap.objects.interface import LiveThread, Objects, Variable
from ddms_server.heap.results import Frame, Local, Page, Thread


def threads(objects: Objects, places: Places, *, skip: int, top: int | None) -> Page[Thread]:
    """One that ran out of memory comes first, and then the largest."""
    found = objects.threads()
    found.sort(key=lambda each: (not each.threw_out_of_memory, -each.retained_bytes))
    wanted = found[skip : page_end(len(found), skip, top)]
    return Page((_described(objects, places, each) for each in wanted), len(found))


def _described(objects: Objects, places: Places, thread: LiveThread) -> Thread:
    frames = []
    for frame in thread.frames():
        held = [_local(objects, variable) for variable in frame.locals]
        held.sort(key=lambda each: -each.held_bytes)
        frames.append(Frame(frame.function, frame.file, frame.line, held, places.of_frame(frame)))
    own_id = None if thread.node is None else hex(objects.id_of(thread.node))
    return Thread(own_id, thread.name, thread.retained_bytes, thread.threw_out_of_memory, frames)


def _local(objects: Objects, variable: Variable) -> Local:
    own = item(objects, variable.node)
    return Local(
        **vars(own), name=variable.name, held_bytes=max(own.retained_bytes, variable.share)
    )
