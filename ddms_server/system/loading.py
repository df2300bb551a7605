"""Loading large libraries quickly, in a process that is ours."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Collect no garbage in the block, and never look again at the objects that outlive it.

    Imports make many objects and little garbage. Python would go through them all several times
    while they load, and again as it exits.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
