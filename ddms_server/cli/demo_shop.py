"""The program that `ddms demo` watches: a shop that never forgets a visit.

It serves a batch of visitors for each line on stdin, and ends with stdin.
"""

import os
import sys


class Visit:
    def __init__(self, number: int) -> None:
        self.visitor = f"visitor-{number}"
        self.basket = [number, number + 1]
        self.page = os.urandom(2000)


class Shop:
    def __init__(self) -> None:
        self.recent_visits: list[Visit] = []

    def serve(self) -> None:
        self.recent_visits.append(Visit(len(self.recent_visits)))  # the leak: nothing trims it


if __name__ == "__main__":
    shop = Shop()
    for _ in sys.stdin:
        for _ in range(4000):
            shop.serve()
        print(len(shop.recent_visits), flush=True)
