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
    """Set the heap and Metaspace apart, and find malloc's unused bytes. Raises a `DdmsError`."""
    heap_info = await vm.diagnostic("GC.heap_info")
    if addresses := hotspot.heap_addresses(heap_info):
        survey.claim_addresses(HEAP, *addresses)
    with suppress(ProtocolError):
        survey.note_in_use(HEAP, hotspot.heap_use(heap_info).used)
    if metaspace := hotspot.metaspace_use(heap_info) or await _metaspace(vm):
        survey.claim(CLASSES, metaspace.committed)
        survey.note_in_use(CLASSES, metaspace.used)
    survey.malloc = survey.malloc or await _malloc(vm, survey.span_of(MALLOC))
    survey.settle_malloc()


async def _metaspace(vm: HotSpot) -> hotspot.HeapUse | None:
    """Return Metaspace's figures from a JVM that no longer gives them with the heap's."""
    with suppress(RuntimeFailed):
        return hotspot.metaspace_use(await vm.diagnostic("VM.metaspace basic"))
    return None


async def _malloc(vm: HotSpot, arenas_span: int) -> MallocUse | None:
    """Return malloc's figures as the JVM gives them, for when we may not read its memory."""
    with suppress(RuntimeFailed):  # Java 8 has no such command
        if c_heap := hotspot.c_heap_use(await vm.diagnostic("VM.info")):
            in_arenas = min(c_heap.outstanding, max(arenas_span - c_heap.retained, 0))
            return MallocUse(in_arenas=in_arenas, mapped=c_heap.outstanding - in_arenas)
    return None
