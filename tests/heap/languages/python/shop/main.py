"""Leaks in many ways at once. Each leaks bytes of a length that its name gives.

A comment says what a line does to which leak. A line marked `spares` only looks as if it added.
"""

import asyncio
import atexit
import bisect
import collections
import contextlib
import contextvars
import functools
import heapq
import logging
import os
import queue
import sys
import threading
import weakref
import zlib
from unittest import mock

FOLDER = os.path.dirname(os.path.abspath(__file__))
sys.path += [os.path.join(FOLDER, "site-packages"), os.path.join(FOLDER, "plugins.zip")]

import accents
import store
import vendor
import zipped
from store import INVOICES as bills


def load(name):
    return bytes(1000 + zlib.crc32(name.encode()) % 4000)


class Cart:
    def __init__(self):
        self.items = []
        self.__notes = {}
        self._visits = {}

    def __attrs_post_init__(self):
        self.items = []

    def prepare(self):
        if self.items is None:
            self.items = []

    def add(self):
        self.items.append(load("attribute"))  # adds: attribute

    def empty(self):
        self.items = []  # removes: attribute

    def note(self, number):
        self.__notes[number] = load("private")  # adds: private

    @property
    def visits(self):
        return self._visits


class Menu:
    def __init__(self):
        self.items = []

    def add(self):
        self.items.append(None)  # spares: attribute


class Metric:
    """The parent and its children share this class, and only the parent has `_children`."""

    def __init__(self, is_parent):
        if is_parent:
            self._children = {}
        else:
            self._buckets = [load("children") for _ in range(20)]

    def labelled(self, label):
        self._children[label] = Metric(is_parent=False)  # adds: children


class Link:
    def __init__(self, data, rest):
        self.data, self.rest = data, rest


class Audit(logging.NullHandler):
    def __init__(self):
        super().__init__()
        self.data = load("handler")


class Job:
    def __init__(self, name):
        self.data = load(name)

    def close(self):
        pass


class Index(dict):
    def enter(self, number):
        self[number] = load("heir")  # adds: heir


class Journal:
    def __init__(self):
        self.first = self.last = Link(None, None)

    def write(self):
        self.last.rest = Link(load("tail"), None)  # adds: tail
        self.last = self.last.rest


def refuse(data):
    raise CLOSED  # adds: raised


def refuse_again():
    raise CLOSED


CLOSED, index, journal = OSError("closed"), Index(), Journal()
history = contextvars.ContextVar("history", default=())
cart, menu = Cart(), Menu()
by_customer, aliased, lent, joined = {}, [], [], ()
made_on_reading = collections.defaultdict(lambda: load("read"))
by_urgency, by_price, inbox = [], [], queue.Queue()
saved, loaded = vendor.Signal(), vendor.Signal()
per_thread, spans = threading.local(), contextvars.ContextVar("spans")
send = mock.Mock()
head = None


def fill_globals(number):
    global joined, head
    store.ORDERS.append(load("module"))  # adds: module
    bills[number] = load("renamed")  # adds: renamed
    by_customer.setdefault(number % 5, []).append(load("nested"))  # adds: nested
    made_on_reading[number]  # adds: read
    joined += (load("joined"),)  # adds: joined
    head = Link(load("chain"), head)  # adds: chain
    heapq.heappush(by_urgency, (number, load("heap")))  # adds: heap
    bisect.insort(by_price, (number, load("sorted")))  # adds: sorted
    inbox.put(load("queue"))  # adds: queue
    cart.visits[number] = load("property")  # adds: property
    per_thread.rows.append(load("thread"))  # adds: thread
    spans.get().append(load("context"))  # adds: context
    fill_globals.calls.append(load("function"))  # adds: function
    send(load("mock"))  # adds: mock
    history.set((*history.get(), load("history")))  # adds: history
    index.enter(number)
    journal.write()
    with contextlib.suppress(OSError):
        refuse(load("raised"))


def drain():
    inbox.get()  # removes: queue
    heapq.heappop(by_urgency)  # removes: heap


def fill_alias():
    rows = aliased
    add = rows.append
    add(load("alias"))  # adds: alias


def shadow():
    aliased = []
    aliased.append(None)  # spares: alias


def fill_argument(target):
    target.append(load("argument"))  # adds: argument


def fill_default(*, seen=[]):
    seen.append(load("default"))  # adds: default


def make_counter():
    counted = []

    def count():
        counted.append(load("closure"))  # adds: closure

    return count


@functools.lru_cache(maxsize=None)  # adds: cached
def thumbnail(number):
    return load("cached")


class Parcel:
    @property
    @functools.cache  # noqa: B019  # adds: cached_property
    def stamps(self):
        return load("cached_property")


class Office:
    def stamps(self):
        return []


def label(parcel, office):
    office.stamps()  # spares: cached_property
    return parcel.stamps  # adds: cached_property


remembered = functools.lru_cache(maxsize=None)


@remembered  # adds: renamed_cache
def preview(number):
    return load("renamed_cache")


@vendor.memoize
def price(number):
    return load("memoized")


@vendor.memoize
def tax(number):
    return 0


def use_library(number):
    saved.connect(load("signal"))  # adds: signal
    loaded.connect(None)  # spares: signal
    price(number)  # adds: memoized
    tax(number)  # spares: memoized

    class Row(vendor.Model):  # adds: metaclass
        data = load("metaclass")


async def retry(data):
    await asyncio.sleep(3600)


async def watch(data):
    await cart.changed.wait()  # adds: waiting


def serve(data):
    threading.Event().wait()


def use_platform(number):
    asyncio.ensure_future(watch(load("waiting")))
    worker = threading.Thread(target=serve, args=[load("worker")])  # adds: worker
    worker.start()  # adds: worker
    thumbnail(number)  # adds: cached
    preview(number)
    atexit.register(Job("exit").close)  # adds: exit
    logging.getLogger().addHandler(Audit())  # adds: handler
    logging.getLogger(f"job-{number}").data = load("logger")  # adds: logger
    logging.getLogger(__name__)  # spares: logger
    weakref.finalize(cart, print, load("finalize"))  # adds: finalize
    asyncio.ensure_future(retry(load("task")))  # adds: task


def set_up():
    atexit.register(print)  # spares: exit
    fill_globals.calls, per_thread.rows = [], []
    spans.set([])
    cart.changed = asyncio.Event()


async def main():
    set_up()
    local = []
    for number in range(40):
        local.append(load("local"))  # adds: local
        cart.add()
        cart.note(number)
        latency.labelled(number)
        fill_globals(number)
        fill_alias()
        fill_argument(lent)
        fill_default()
        count()
        label(Parcel(), Office())
        use_library(number)
        use_platform(number)
        accents.keep(load("encoded"))
        zipped.keep(load("zipped"))
    await asyncio.sleep(0)
    print("ready", flush=True)
    sys.stdin.read()
    os._exit(0)


count = make_counter()
latency = Metric(is_parent=True)
at_top = []
for _ in range(40):
    at_top.append(load("top"))  # adds: top
asyncio.run(main())
