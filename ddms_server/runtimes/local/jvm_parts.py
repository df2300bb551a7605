"""What a JVM's diagnostic commands add to a survey of its memory.

None of them stops the JVM at a safepoint or runs Java code. None tells of direct buffers either,
so those count under `malloc`, from which they come.
"""

from contextlib import suppress

from ddms_server.local.accounting.glibc import MallocUse
from ddms_server.local.accounting.survey import Survey
from ddms_server.local.hotspot import HotSpot
from ddms_server.model.errors import RuntimeFailed
from ddms_server.model.memory_account import CLASSES, HEAP, MALLOC
from protocol import ProtocolError, hotspot


async def refine(survey: Survey, vm: HotSpot) -> None:
    """Fill in the survey's `heap` and `classes`, and malloc's unused bytes.

    Raises a `DdmsError` if the JVM does not answer.
    """
    if survey.areas and not survey.malloc:
        await _ask_about_malloc(survey, vm)
    heap_info = await vm.diagnostic("GC.heap_info")
    if addresses := hotspot.heap_addresses(heap_info):
        survey.claim_addresses(HEAP, *addresses)
    with suppress(ProtocolError):
        heap = hotspot.heap_use(heap_info)
        if not survey.areas:  # so which of its pages are resident is not known
            survey.claim(HEAP, heap.used)
        survey.note_in_use(HEAP, heap.used)
    if metaspace := await vm.metaspace_use(heap_info):
        survey.claim(CLASSES, metaspace.committed)
        survey.note_in_use(CLASSES, metaspace.used)
    survey.settle_malloc()


async def _ask_about_malloc(survey: Survey, vm: HotSpot) -> None:
    """Take malloc's figures from the JVM, for when we may not read its memory.

    The first time, the JVM loads 4 MB of symbols for its answer. So the survey is made again.
    """
    with suppress(RuntimeFailed):  # Java 8 has no such command
        if c_heap := hotspot.c_heap_use(await vm.diagnostic("VM.info")):
            await survey.read_anew(vm.process)
            arenas_less_free = max(survey.span_of(MALLOC) - c_heap.retained, 0)
            in_arenas = min(c_heap.outstanding, arenas_less_free)
            survey.malloc = MallocUse(in_arenas=in_arenas, mapped=c_heap.outstanding - in_arenas)
