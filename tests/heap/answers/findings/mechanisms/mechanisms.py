"""Each mechanism of a leak, and after it something that only looks like it."""

import asyncio
import concurrent.futures
import contextlib
import functools
import io
import logging
import os
import pickle
import sys
import weakref

MANY = 300


class Parcel:
    def __init__(self, owner=None):
        self.data, self.owner = bytes(2000), owner

    def call(self, *_):
        pass


class ForkHook(Parcel):
    pass


class Key:
    pass


class StoppedLoop(asyncio.SelectorEventLoop):
    pass


class BusyLoop(asyncio.SelectorEventLoop):
    pass


class Handler(logging.NullHandler):
    def __init__(self):
        super().__init__()
        self.data = bytes(2000)


@functools.cache
def unbounded(number):
    return Parcel()


@functools.lru_cache(maxsize=MANY)
def bounded(number):
    return Parcel()


@functools.lru_cache(maxsize=1)
def bounded_with_a_dict():
    return {number: Parcel() for number in range(MANY)}


def fail(error, depth=0):
    parcel = Parcel()
    if depth:
        fail(error, depth - 1)
    raise error from parcel.owner


def catch(error, depth=0):
    with contextlib.suppress(ValueError):
        fail(error, depth)


async def wait(event):
    parcel = Parcel()
    await event.wait()
    return parcel


async def start_waiting():
    for _ in range(MANY):
        asyncio.ensure_future(wait(unset_event))  # noqa: RUF006
    await asyncio.sleep(0)


loop = asyncio.new_event_loop()
unset_event = asyncio.Event()
loop.run_until_complete(start_waiting())
cancelled_timers, live_timers = StoppedLoop(), BusyLoop()
pending_asyncio = loop.create_future()
pending, finished = concurrent.futures.Future(), concurrent.futures.Future()
key_in_value, key_weakly_in_value = weakref.WeakKeyDictionary(), weakref.WeakKeyDictionary()
keys = [Key() for _ in range(MANY)]
never_cleared, cleared = pickle.Pickler(io.BytesIO()), pickle.Pickler(io.BytesIO())
raised_again, raised_deep = ValueError(), ValueError()
never_initialised = pickle.Pickler.__new__(pickle.Pickler)
plain_callbacks = []
done_asyncio = loop.create_future()
done_asyncio.set_result([(Parcel(), number) for number in range(MANY)])
audit = logging.getLogger("audit")

for number in range(MANY):
    cancelled_timers.call_later(3600, Parcel().call).cancel()
    live_timers.call_later(3600, Parcel().call)
    pending_asyncio.add_done_callback(Parcel().call)
    pending.add_done_callback(Parcel().call)
    finished.add_done_callback(Parcel().call)
    key = Key()
    key_in_value[key] = Parcel([key])
    key_weakly_in_value[keys[number]] = Parcel(weakref.ref(keys[number]))
    never_cleared.dump([[] for _ in range(30)])
    cleared.dump([[] for _ in range(30)])
    cleared.clear_memo()
    plain_callbacks.append(Parcel().call)
    os.register_at_fork(before=ForkHook().call)
    audit.addHandler(Handler())
    logging.getLogger(f"connection{number}")
    unbounded(number)
    bounded(number)
    catch(raised_again)
finished.set_result(None)
bounded_with_a_dict()
catch(raised_deep, depth=MANY)

print(flush=True)
sys.stdin.read()
