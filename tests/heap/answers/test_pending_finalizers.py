"""A Python is dumped without a collection, so entries that finalizers would remove are no leak."""

import sys

import pytest

from tests.support.child import needs_linux

# For each line it makes that many cycles, whose entries go when they are collected, or never.
PROGRAM = """
import gc, sys, weakref
gc.disable()
ENTRIES = {}
class Page:
    def __init__(self):
        self.me, self.text = self, bytes(20_000)
        ENTRIES[id(self)] = bytes(2000)
        weakref.finalize(self, ENTRIES.pop, id(self))
PAGES = []
print("running", flush=True)
for line in sys.stdin:
    for _ in range(int(line)):
        PAGES.append(Page()) if sys.argv[1] == "kept" else Page()
    print("done", flush=True)
"""


@pytest.mark.parametrize(("pages", "grows"), [("dropped", False), ("kept", True)])
def test_a_sudden_gain_beside_new_garbage_is_no_leak(ddms, daemon, child, pages, grows):
    needs_linux()
    program = child(sys.executable, "-c", PROGRAM, pages).wait_until_running()
    dumps = []
    for count in (10, 10, 40):
        assert program.ask(str(count)) == "done"
        dumps.append(daemon.client.dump(program.target).id)
    holders = ddms.json("diff", *dumps)["holders"]
    assert any("ENTRIES" in each["name"] for each in holders) == grows
