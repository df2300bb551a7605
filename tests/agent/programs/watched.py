"""Has the agent's watch see some work, and prints the result. Arguments: its folder, and a case.

A line that a test expects is marked by a comment, which is printed in its place.
"""

import asyncio
import json
import linecache
import os
import queue
import runpy
import signal
import sys
import threading
import time
import weakref

agent_module = runpy.run_path(os.path.join(sys.argv[1], "isolation.py"))["agent_module"]
threads = agent_module("interpreter.threads", sys.argv[1])
watching = agent_module("watching.watch", sys.argv[1])
credit = agent_module("watching.credit", sys.argv[1])
credit.GLANCE = 0

CACHE = {"first": "text"}  # which the collector does not track


class Counted(list):
    def __len__(self):
        raise AssertionError("the program's code was run")


def remember(table, key):
    table[key] = "text"  # alias


def expire():
    CACHE.clear()  # expire


def start(container, marked=(), seconds=60, events=10**9):
    """Return a watch, or why there is none. `marked` has the kinds of lines, by their marks.

    The program can afford so many `events`, whatever the machine's load.
    """
    credit.FIRST_AT_REST = credit.FIRST_IF_BUSY = events
    credit.PER_SECOND, credit._share_of_a_processor = 0, lambda: 1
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
    notes = [note.split()[0] for note in seen.notes]
    return {"lines": lines, "notes": notes, "is_whole": seen.is_whole}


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


def then_a_call():
    items = []
    watch = start(items)
    for key in range(5):
        remember({}, items.append(key))  # inner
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
    watch = start(items, {"add": "adds"})
    go.set()
    early.join()
    late = threading.Thread(target=add)
    late.start()
    late.join()
    return told(watch)


def bystander():
    """A thread that is not heard adds, while a line here waits and then adds to another list."""
    items, others, asked, answered = [], [], queue.SimpleQueue(), queue.SimpleQueue()

    def add():
        sys.settrace(lambda *_: None)  # for before 3.12; from then on, a long loop goes unheard
        answered.put("ready")
        asked.get()
        for left in reversed(range(3000)):
            _ = left or (items.append(1), answered.put("added"), asked.get())

    thread = threading.Thread(target=add)
    thread.start()
    answered.get()
    watch = start(items)
    others.append(asked.put("add") or answered.get())
    result = told(watch)
    asked.put("end")
    thread.join()
    return result


def sliced():
    watch = start(CACHE, {"alias": "adds", "expire": "removes"}, events=2000)
    for key in range(1000, 3000):
        remember(CACHE, key)
    return told(watch)


def after_slices():
    """What one watch has switched off has not run again when the next begins."""

    def fill(items, count):
        for _ in range(3000):
            items.extend([1] * count)  # fill

    items = []
    watch = start(items)
    fill([], 0)
    watch.end()
    watch = start(items)
    fill(items, 1)
    return told(watch)


def dropped():
    global LOG
    LOG = [threading.Event()]
    entry = weakref.ref(LOG[0])
    watch = start(LOG, {"expire": "removes"})
    LOG.append(1)  # log
    LOG = []
    is_freed = entry() is None
    return dict(told(watch), is_freed=is_freed)


def deep():
    def depth():
        try:
            return depth() + 1
        except RecursionError:
            return 0

    sys.setrecursionlimit(200)
    unwatched = depth()
    watch = start(CACHE)
    lost = unwatched - depth()
    watch.end()
    return {"lost": lost}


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


def debugged_later():
    items = []
    watch = start(items)
    items.append(1)
    sys.settrace(lambda *_: None)
    items.append(2)
    items.pop()
    threads.run_apart(watch.end)
    sys.settrace(None)
    return told(watch)


def timed_out():
    start(CACHE, seconds=0.01)
    while sys._ddms_watches:
        time.sleep(0.01)
    return {}


def forked():
    watch = start(CACHE)
    watch._lock.acquire()  # as its own thread does, now and then
    if (pid := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        watch.end()
        os._exit(0 if is_clean() else 1)
    watch._lock.release()
    watch.end()
    return {"status": os.waitpid(pid, 0)[1]}


def twice():
    watch, second = start(CACHE), start(CACHE)
    watch.end()
    return {"second": second}


def audited():
    """This must come last, since a hook cannot be taken out."""
    start(CACHE, seconds=200)
    sys.addaudithook(lambda *_: None)
    deadline = time.monotonic() + 20
    while sys._ddms_watches and time.monotonic() < deadline:
        time.sleep(0.01)
    return {"has_ended": not sys._ddms_watches, "next": str(start(CACHE))}


results = {}
for case in sys.argv[2:]:
    results[case] = globals()[case]()
    assert is_clean(), case
print(json.dumps(results))
