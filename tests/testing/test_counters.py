"""The meter, on this process."""

import weakref

from ddms_server.testing.counters import Meter


class Cycle:
    def __init__(self):
        self.itself = self


def test_garbage_that_a_finalizer_lets_go_of_is_freed_before_a_reading():
    kept = [Cycle()]
    inner, outer = weakref.ref(kept[0]), Cycle()
    weakref.finalize(outer, kept.clear)
    meter = Meter()
    del outer
    meter.read()
    assert inner() is None
