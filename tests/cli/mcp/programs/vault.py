"""It reads a secret word and a secret number, and then leaks them for each further line."""

import sys
import threading
import time

word, number = sys.stdin.readline().split()
Made = type(word, (), {})
TENANTS = {word: [], "other": []}


class Session:
    def __init__(self, count):
        self.token, self.pin, self.made = f"{word}-{count}" * 20, int(number), Made()
        self.raw = self.token.encode()


threading.Thread(target=time.sleep, args=[600], name=word, daemon=True).start()
print("running", flush=True)
for _ in sys.stdin:
    for count in range(2000):
        TENANTS[word].append(Session(count))  # leaks
    print("done", flush=True)
