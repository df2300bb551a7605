"""Has the agent's watch see some work, and prints the result. Arguments: its folder, and a case.

A line that a test expects is marked by a comment, which is printed in its place.
"""

import asyncio
import json
import linecache
import os
import runpy
import signal
import sys
import threading
import time
import weakref

agent_module = runpy.run_path(os.path.join(sys.argv[1], "isolation.py"))["agent_module"]
threads = agent_module("interpreter.threads", sys.argv[1])
watching = agent_module("watching.watch", sys.argv[1])

CACHE = {"first": "text"}  # which the collector does not track


class Counted(list):
    def __len__(self):
        raise AssertionError("the program's code was run")


def remember(table, key):
    table[key] = "text"  # alias


def expire():
    CACHE.clear()  # expire


def start(container, marked=(), seconds=60):
    """Return a watch, or why there is none. `marked` has the kinds of lines, by their marks."""
    numbers = {mark_of(__file__, n): n for n in range(len(linecache.getlines(__file__)))}
    lines = [(kind, __file__, numbers[mark], "") for mark, kind in dict(marked).items()]
    holder = watching.Holder([id(container)], [id(sys.modules["__main__"])], lines)
    made = []

    def make():
        try:
            made.append(watching.Watch([holder], seconds))
        except watching.AgentError as error:
            made.append(str(error))

    threads.run_apart(make)
    return made[0]


def mark_of(file, number):
    return linecache.getline(file, number).partition("  # ")[2].strip() or os.path.basename(file)


def told(watch):
    [seen] = watch.results()
    lines = [[kind, n, *(mark_of(*at[:2]) for at in stack)] for kind, n, stack in seen.lines]
    return {"lines": lines, "notes": [note.split()[0] for note in seen.notes]}


def is_clean():
    tools = list(map(sys.monitoring.get_tool, range(6))) if hasattr(sys, "monitoring") else []
    return not (sys.gettrace() or threading._trace_hook or any(tools))


def aliases():
    watch = start(CACHE, {"expire": "removes"})
    for key in range(30):
        remember(CACHE, key)
        remember({}, key)
        if key % 3 == 0:
            CACHE[-key - 1] = str(key)  # direct
    del CACHE[0]  # delete
    return told(watch)


def library():
    table, kept = weakref.WeakKeyDictionary(), [threading.Event() for _ in range(6)]
    table[kept[0]] = kept  # so that the collector knows of its dict
    watch = start(table.data)
    for each in kept[1:]:
        table[each] = 1  # call
    return told(watch)


def task():
    async def main():
        event = asyncio.Event()
        watch = start(event._waiters)
        asyncio.ensure_future(event.wait())
        await asyncio.sleep(0)
        return told(watch)

    return asyncio.run(main())


def subclass():
    items = Counted()
    watch = start(items)
    items.append(1)
    return told(watch)


def other_threads():
    """A thread that is there already and a new one add, while this one waits."""
    items, go = [], threading.Event()

    def add():
        go.wait()
        for _ in range(10):
            items.append(1)  # add

    early = threading.Thread(target=add)
    early.start()
    watch = start(items)
    go.set()
    early.join()
    late = threading.Thread(target=add)
    late.start()
    late.join()
    return told(watch)


def not_found():
    watch = start(object(), {"alias": "adds", "expire": "removes"})
    for key in range(4):
        remember(CACHE, key)
    return told(watch)


def unharmed():
    def arguments(a, b):
        given = locals()
        other = 1
        return sorted(given) if other else None

    def interrupt(*_):
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    watch, caught = start(CACHE), 0
    names = arguments(1, 2)
    for _ in range(20):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.0002)
            deadline = time.monotonic() + 10
            while time.monotonic() < deadline:
                pass
        except KeyboardInterrupt:
            caught += 1
    watch.end()
    return {"names": names, "caught": caught}


def debugged():
    events = []

    def tracer(frame, event, _):
        if frame.f_code is remember.__code__:
            events.append(event)
        return tracer

    sys.settrace(tracer)
    watch = start(CACHE)
    remember(CACHE, 1)
    watch.end()
    remember(CACHE, 2)
    is_kept = sys.gettrace() is tracer
    sys.settrace(None)
    return {"events": events, "is_kept": is_kept}


def timed_out():
    start(CACHE, seconds=0.01)
    while sys._ddms_watches:
        time.sleep(0.01)
    return {}


def forked():
    watch = start(CACHE)
    if (pid := os.fork()) == 0:
        os._exit(0 if is_clean() else 1)
    watch.end()
    return {"status": os.waitpid(pid, 0)[1]}


def twice():
    watch, second = start(CACHE), start(CACHE)
    watch.end()
    return {"second": second}


results = {}
for case in sys.argv[2:]:
    results[case] = globals()[case]()
    assert is_clean(), case
print(json.dumps(results))
