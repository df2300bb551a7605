"""Threads that change everything that a dump looks at, and check that they still work."""

import itertools
import sys
import threading

from console import serve


class One:
    pass


class Other:
    pass


BALLAST = [[number] for number in range(20_000)]
SHARED = {"list": [], "dict": {}, "set": set(), "bytes": bytearray(), "object": One()}
ROUNDS = [0, 0, 0]


def slowly(count):
    for number in range(count):
        yield [number]


def churn(worker):
    for turn in itertools.count():
        SHARED["list"][:] = [One() for _ in range(turn % 300)]
        SHARED["dict"][turn % 500] = str(turn)
        SHARED["dict"].pop((turn + 250) % 500, None)
        SHARED["set"] ^= {turn % 100}
        SHARED["bytes"][:] = bytes(turn % 1000)
        setattr(SHARED["object"], f"name{turn % 300}", turn)
        SHARED["object"].__class__ = Other if turn % 2 else One
        assert len(tuple(slowly(2000))) == 2000  # a tuple that is resized as it fills
        ROUNDS[worker] += 1


sys.setswitchinterval(0.0005)
for worker in range(len(ROUNDS)):
    threading.Thread(target=churn, args=(worker,), daemon=True).start()
serve(globals())
