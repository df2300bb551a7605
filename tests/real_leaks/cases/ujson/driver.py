"""A tracker saves each vehicle's route to a journal, and counts the saves that fail as it is full.

The C extension never releases the encoded text when the file's `write` raises.
"""

import errno
import io
import sys
from collections import Counter

import ujson

STOPS = [{"stop": f"Stop {n}", "east": n * 0.25, "north": n * 0.5} for n in range(16_000)]
failures = Counter()


class Journal(io.StringIO):
    QUOTA = 100_000

    def write(self, text):
        if self.tell() + len(text) > self.QUOTA:
            raise OSError(errno.EDQUOT, "the journal is full")
        return super().write(text)


journal = Journal()


def save_routes(vehicles):
    for vehicle in range(vehicles):
        try:
            ujson.dump({"vehicle": vehicle, "route": STOPS[vehicle : vehicle + 140]}, journal)
        except OSError as error:
            failures[error.strerror] += 1


save_routes(60)
print("ready", flush=True)
for _ in sys.stdin:
    save_routes(800)
    print("done", flush=True)
