"""A service stores its users' settings, and rejects those whose key is not text.

The store raises one and the same exception each time, whose traceback keeps every caller's frame.
"""

import collections
import sys
import tempfile
from pathlib import Path

import pickledb

DEFAULTS = {f"option-{number}": str(number) for number in range(20_000)}
rejections = collections.deque(maxlen=100)


class Settings:
    def __init__(self):
        path = Path(tempfile.gettempdir(), "never-written.db")
        self.store = pickledb.load(path, False, sig=False)

    def save(self, key, value):
        if sys.argv[1] == "fixed" and not isinstance(key, str):
            raise TypeError("A key must be text.")
        self.store.set(key, value)


settings = Settings()


def handle(request):
    try:
        settings.save(request["key"], request["value"])
    except TypeError as error:
        rejections.append(str(error))


def batch():
    for number in range(600):
        key = f"option-{number}" if number % 2 else number
        handle({"key": key, "value": DEFAULTS[f"option-{number}"] * 100})


def main():
    batch()
    print("ready", flush=True)
    for _ in sys.stdin:
        batch()
        print("done", flush=True)


main()
