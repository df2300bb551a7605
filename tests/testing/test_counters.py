"""The meter, on this process."""

import weakref

import pytest

from ddms_server.testing.counters import Meter, _slots_in_lists


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.mark.usefixtures("slow")
def test_garbage_that_a_finalizer_lets_go_of_is_freed_before_a_reading():
    kept = [Cycle()]
    inner, outer = weakref.ref(kept[0]), Cycle()
    weakref.finalize(outer, kept.clear)
    meter = Meter()
    del outer
    meter.read()
    assert inner() is None


def test_items_count_though_their_list_had_room_for_them():
    roomy = [None] * 5000
    del roomy[3000:]
    before = _slots_in_lists()
    roomy.extend([None] * 1500)
    assert 1400 < _slots_in_lists() - before < 1600  # other threads have lists too


def test_bytes_count_though_their_bytearray_had_room_for_them():
    logs = {"main": bytearray(100_000)}  # neither is tracked by the collector
    logs["main"] += b"."
    holder = [logs]
    meter = Meter()
    holder[0]["main"] += bytes(1000)
    meter.read()
    assert meter.gain.buffered_bytes >= 1000
