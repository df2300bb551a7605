"""The program that `ddms demo` watches: a shop that never forgets a visit.

It serves a batch of visitors for each line on stdin, and ends with stdin. Given `leaky` or `tidy`,
it serves a steady trickle by itself.
"""

import os
import sys
import threading
import time

TIDY_VISITS = 4_000  # after which a tidy shop forgets them
BUSY_VISITS = 30_000  # the demo's rules have fired by then, so visitors can come more slowly
MOST_VISITS = 150_000  # about 350 MB, after nearly an hour


class Visit:
    def __init__(self, number: int) -> None:
        self.visitor = f"visitor-{number}"
        self.browser = "Firefox" if number % 8 == 0 else "health-check"
        self.basket = [number, number + 1]
        self.page = os.urandom(2000)


class Shop:
    def __init__(self) -> None:
        self.recent_visits: list[Visit] = []

    def serve(self) -> None:
        self.recent_visits.append(Visit(len(self.recent_visits)))  # the leak: nothing trims it


def trickle(habit: str) -> None:
    """Serve visitors. A leaky shop leaks for as long as it lives, and dies as if out of memory."""
    while (visits := len(shop.recent_visits)) < MOST_VISITS:
        if habit == "tidy" and visits > TIDY_VISITS:
            shop.recent_visits.clear()
        for _ in range(40 if visits < BUSY_VISITS else 4):
            shop.serve()
        time.sleep(0.1)
    os._exit(1)


if __name__ == "__main__":
    shop = Shop()
    if sys.argv[1:]:
        threading.Thread(target=trickle, args=sys.argv[1:], daemon=True).start()
    for _ in sys.stdin:
        for _ in range(4000):
            shop.serve()
        print(len(shop.recent_visits), flush=True)
