"""`ddms mcp`, through the SDK's own client."""

import json
import sys
import time
from collections import defaultdict
from contextlib import closing
from statistics import median

import trio

from tests.benchmarks.analysis import big_heap
from tests.benchmarks.figures import Figure
from tests.support.child import Child
from tests.support.daemon import DDMS, environment

ROUNDS = 9
MOST_ROWS = {"top": 200}  # all that a tool allows, for its longest answer
LEAKING = """
import os, time
SEEN = []
print("running", flush=True)
while True:
    SEEN.append(os.urandom(5000))
    time.sleep(0.01)
"""


def mcp(folder):
    """The length of each tool's answers, and later questions about a dump of 100 MB."""
    dump = big_heap(folder, 0.1)
    (folder / "shop.py").write_text(LEAKING)
    yield Figure("the dump", dump.stat().st_size / 1e6, "MB")
    longest, times = trio.run(converse, folder, str(dump))
    for tool, length in longest.items():
        yield Figure(f"the longest answer of {tool}", length, "chars", at_most=8000)
    for tool, taken in times.items():
        yield Figure(f"a later {tool}, the median", median(taken), "ms", at_most=200)
        yield Figure("the slowest", max(taken), "ms", at_most=200)


async def converse(folder, dump):
    """Return by tool the length of its longest answer, and the milliseconds of later questions."""
    from mcp import Client, StdioServerParameters  # an extra, which other benchmarks do without

    longest, times = defaultdict(int), defaultdict(list)
    server = StdioServerParameters(command=DDMS, args=["mcp"], env=environment(folder / "data"))

    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        text = result.content[0].text
        assert not result.is_error, text
        longest[tool] = max(longest[tool], len(text))
        return text

    async with Client(server) as client:
        with closing(Child(sys.executable, folder / "shop.py").wait_until_running()) as program:
            await call("ps")
            await call("leaks", target=program.target, every=1)
            replies = [await call("dump", target=program.target) for _ in range(3)]
        await call("diff", dumps=[reply.split()[2] for reply in replies], **MOST_ROWS)

        analysis = await call("analyze", dump=dump)
        holder = json.loads(analysis.rpartition("Next: show ")[2])["object"]
        by_class = "select class, count(*) from objects group by 1 order by 2 desc"
        for tool, arguments in (
            ("show", {"object": holder}),
            ("why", {"what": "Leg"}),
            ("sql", {"query": by_class}),
            ("threads", {}),
        ):
            await call(tool, dump=dump, **arguments, **MOST_ROWS)  # the first, which is not timed
            for _ in range(ROUNDS):
                start = time.perf_counter()
                await call(tool, dump=dump, **arguments)
                times[tool].append((time.perf_counter() - start) * 1000)
    return longest, times


BENCHMARKS = [mcp]
