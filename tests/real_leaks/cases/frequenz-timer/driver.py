"""A controller samples a battery at each tick of a periodic timer.

Each wait for a tick leaves behind a task that waits for the timer to be reset.
"""

import asyncio
import collections
import sys
from datetime import timedelta

from frequenz.channels.timer import SkipMissedAndResync, Timer

TARIFFS = {quarter_hour: 0.2 + quarter_hour % 96 / 1000 for quarter_hour in range(35_040)}
recent_samples = collections.deque(maxlen=100)


async def batch(timer, count):
    for tick in range(count):
        drift = await timer.receive()
        recent_samples.append({"drift": drift, "tariff": TARIFFS[tick]})


async def main():
    timer = Timer(timedelta(milliseconds=3), SkipMissedAndResync())
    await batch(timer, 100)
    print("ready", flush=True)
    while await asyncio.to_thread(sys.stdin.readline):
        await batch(timer, 200)
        print("done", flush=True)


asyncio.run(main())
