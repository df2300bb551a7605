"""A process's parts, stacked for its chart."""

from ddms_server.model.memory_account import MemoryPart
from ddms_server.model.values import HeapFigures, now
from ddms_server.service.history.parts_outline import PartsOutline
from ddms_server.service.history.recent_parts import MOST_READINGS
from ddms_server.service.history.whole_memory import MemoryReading, stacked


def reading(heap_limit=None, **whole):
    parts = [MemoryPart("malloc", 30), MemoryPart("heap", 70)]
    heap = {"max_bytes": heap_limit, "size_bytes": 0, "allocated_bytes": 0, "objects": 0}
    return MemoryReading.of(HeapFigures(time=now(), parts=parts, **heap, **whole), 9000)


def test_rows_add_up_and_a_part_that_has_gone_is_not_carried_on():
    outline = PartsOutline()
    assert stacked(outline, None) is None
    steps = [{"other": 5, "heap": 10}, {"other": 5, "heap": 10, "unsorted": 40}, {"heap": 50}]
    for second, sizes in enumerate(steps):
        parts = [MemoryPart(name, size) for name, size in ({"other": 0} | sizes).items()]
        outline.add(1000 * second, sum(sizes.values()), parts)
    memory = stacked(PartsOutline.from_json(outline.to_json()), reading())
    assert memory["names"] == ["heap", "malloc", "other", "unsorted"]
    assert memory["rows"] == [
        [0, 10, 0, 5, 0],
        [1000, 10, 0, 5, 40],
        [2000, 50, 0, 0, 0],
        [9000, 70, 30, 0, 0],
    ]


def test_the_latest_readings_are_exact_however_long_the_life():
    outline, exact = PartsOutline(), []
    for step in range(5000):
        sizes = {"heap": 100 + step % 7} | ({"malloc": 50} if step == 4900 else {})
        outline.add(2000 * step, sum(sizes.values()), [MemoryPart(*each) for each in sizes.items()])
        exact.append([2000 * step, sizes["heap"], sizes.get("malloc", 0)])
    rows = stacked(outline, None)["rows"]
    assert rows[-MOST_READINGS:] == exact[-MOST_READINGS:]
    assert len(rows) < 2 * MOST_READINGS


def test_whose_limit_it_is():
    shared = reading(process_limit_bytes=500, cgroup_bytes=400)
    assert (shared.limit, shared.others_bytes, shared.is_machine_limit) == (500, 300, False)
    assert reading(heap_limit=200, process_limit_bytes=500).is_machine_limit
    assert not reading(heap_limit=500, process_limit_bytes=500).is_machine_limit
