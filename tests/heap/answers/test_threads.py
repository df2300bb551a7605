"""Threads that have the same stack, in a made-up dump."""

import struct

from ddms_server import heap
from tests.support.art import Art

WORKERS = 12


def pool_heap(path):
    """Threads 1 to 12 have one stack of 60 frames, 13 to 23 one frame each, and two have none."""
    art = Art()
    art.define("java.lang.Thread", data="L")
    art.define("shop.Settings", statics={"RETRIES": ("I", 7)})
    run, file = art.string("run"), art.string("Pool.java")
    for line in range(1, 61):
        art.record(4, struct.pack(">6I", line, run, run, file, 0, line))
    stacks = [range(1, 61)] * WORKERS + [[line] for line in range(1, 12)] + [[], []]
    for serial, frames in enumerate(stacks, 1):
        art.record(5, struct.pack(f">3I{len(frames)}I", serial, serial, len(frames), *frames))
        thread = art.new("java.lang.Thread", data=art.bytes(bytes(100 * serial)))
        art.sub_record(struct.pack(">B3I", 0x08, thread, serial, serial))
    return art.save(path)


def test_one_stack_is_listed_once(tmp_path, ddms):
    dump = heap.Heap(path := pool_heap(tmp_path / "a.hprof"))
    each, grouped = dump.threads(), dump.threads(grouped=True)
    assert (each.total, grouped.total) == (25, 14)
    pool, *others = grouped
    workers = [thread for thread in each if len(thread.frames) == 60]
    assert (pool.name, pool.group.count) == ("thread 12", WORKERS)
    assert pool.group.retained_bytes == sum(thread.retained_bytes for thread in workers)
    assert not any(thread.group for thread in others)

    text = ddms("threads", path).stdout
    assert "the largest of 12 threads with this stack" in text and "thread 5" not in text
    assert "thread 5" in ddms("threads", path, "--each").stdout
