"""A program that leaks in many ways at once, a little more for each line of its input."""

import abc
import asyncio
import atexit
import codecs
import collections
import dataclasses
import enum
import functools
import gc
import itertools
import logging
import os
import queue
import signal
import sys
import threading
import weakref

BATCH = 40
numbers = itertools.count()
row_types, colour_types, settings, sessions = [], [], [], []
notes = weakref.WeakKeyDictionary()
by_name = weakref.WeakValueDictionary()
owners = weakref.WeakKeyDictionary()
visits = collections.defaultdict(list)
nested = {}
CLOSED = OSError("closed")


class Plugin(abc.ABC):  # noqa: B024
    pass


class Session:
    def __init__(self):
        self.buffer = bytearray(200)

    def after_fork(self):
        pass

    def at_exit(self):
        pass

    def on_collection(self, phase, details):
        pass

    def find_codec(self, name):
        pass

    def on_reload(self, future):
        pass


@functools.lru_cache(None)
def plugin_for(number):
    return type(f"Plugin{number}", (Plugin,), {})


def make_classes(number):
    row_types.append(collections.namedtuple("Row", "key value"))
    colour_types.append(enum.Enum(f"Colour{number}", "RED GREEN"))
    settings.append(dataclasses.make_dataclass("Settings", ["size"])(number))
    isinstance(plugin_for(number)(), Plugin)
    type("Forgotten", (Plugin,), {"padding": bytearray(2000)})


def add_hooks():
    os.register_at_fork(after_in_child=Session().after_fork)
    atexit.register(Session().at_exit)
    gc.callbacks.append(Session().on_collection)
    codecs.register(Session().find_codec)
    earlier, session = signal.getsignal(signal.SIGUSR2), Session()

    def on_signal(*arguments):
        return earlier, session

    signal.signal(signal.SIGUSR2, on_signal)


def fill_weak_maps():
    sessions.append(Session())
    notes[sessions[-1]] = bytearray(2000)
    key = Session()
    owners[key] = [key]
    garbage = Session()
    garbage.cycle = garbage
    notes[garbage] = bytearray(2000)
    by_name[f"garbage {len(sessions):200}"] = garbage
    by_name[f"session {len(sessions):200}"] = sessions[-1]


def write():
    try:
        raise CLOSED
    except OSError:
        pass


def watch(stop):
    stop.wait()


def serve(jobs):
    finished = []
    while True:
        finished.append(bytearray(jobs.get()))
        jobs.task_done()


async def wait_for_reset(reset):
    await reset.wait()


async def poll():
    await asyncio.sleep(3600)


class Service:
    def __init__(self):
        self.reset = asyncio.Event()
        self.reloaded = asyncio.get_running_loop().create_future()

    def handle(self):
        asyncio.ensure_future(wait_for_reset(self.reset))  # noqa: RUF006
        asyncio.ensure_future(poll())  # noqa: RUF006
        self.reloaded.add_done_callback(Session().on_reload)


async def main():
    service = Service()
    queues = [queue.Queue() for _ in range(4)]
    for number, jobs in enumerate(queues):
        threading.Thread(target=serve, args=[jobs], name=f"server-{number}", daemon=True).start()
    gc.disable()  # so that the forgotten classes and the garbage are still there
    while True:
        for number in itertools.islice(numbers, BATCH):
            make_classes(number)
            add_hooks()
            fill_weak_maps()
            write()
            nested[number, (number, Session())] = [[number]]
            visits[number].append(bytearray(100))
            logging.getLogger(f"job-{number}")
            service.handle()
            (jobs := queues[number % len(queues)]).put(2000)
            jobs.join()
        for _ in range(4):
            threading.Thread(target=watch, args=[threading.Event()], daemon=True).start()
        await asyncio.sleep(0)
        print("done", flush=True)
        if not sys.stdin.readline():
            return


asyncio.run(main())
