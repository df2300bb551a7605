"""For the benchmarks: a heap of a given size, a pause meter, and steady work."""

import sys
import threading
import time

from console import serve


class Order:
    def __init__(self, number):
        self.number = number + 1000
        self.note = f"order {number}"
        self.lines = [number + 0.5]


HEAP = []
LONGEST_GAP = [0.0]


def grow(objects):
    HEAP.extend(Order(number) for number in range(objects // 5))


def tick():
    while True:
        before = time.perf_counter()
        time.sleep(0.001)
        LONGEST_GAP[0] = max(LONGEST_GAP[0], time.perf_counter() - before)


def meter():
    threading.Thread(target=tick, daemon=True).start()


def work():
    start = time.perf_counter()
    for _ in range(10):
        kept = {order.note: order for order in map(Order, range(5000))}
    return time.perf_counter() - start if kept else sys.exit(1)


serve(globals())
