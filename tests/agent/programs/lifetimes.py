"""Threads that rely on objects dying at once, and note in LATE each time that one does not."""

import fcntl
import sys
import threading
import time
import weakref

from console import serve

LATE = set()
ROUNDS = {}
BALLAST = [[number] for number in range(50_000)]
SHARED = {}


class Holder:
    pass


class Finalized:
    def __init__(self, log):
        self.log = log

    def __del__(self):
        self.log.append(threading.get_ident())


def wait():
    time.sleep(0.001)


def in_local(thing):
    wait()


def in_attribute(thing):
    holder = Holder()
    holder.thing = thing
    wait()


def in_container(thing):
    SHARED[threading.get_ident()] = [thing]
    wait()
    del SHARED[threading.get_ident()]


def in_generator(thing):
    generator = (thing for _ in range(2))
    next(generator)
    wait()


def hold(thing):
    for place in (in_local, in_attribute, in_container, in_generator):
        place(thing)


def buffer_export():
    data = bytearray(8)
    hold(memoryview(data))
    data += b"more"


def finalizer():
    log = []
    hold(Finalized(log))
    assert log == [threading.get_ident()]


def weakref_callback():
    log, thing = [], Holder()
    reference = weakref.ref(thing, log.append)
    hold(thing)
    del thing
    assert log == [reference]


def file_lock():
    file = open("locked", "w")  # noqa: SIM115 (it is closed by its last reference)
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    hold(file)


def own_locals():
    first, second = 1, 2
    for name in locals():  # before 3.13, reading the frame's `f_locals` would add `name`
        wait()


def repeat(check):
    while True:
        try:
            check()
        except Exception as error:
            LATE.add(f"{check.__name__}: {error!r}")
        ROUNDS[check.__name__] += 1


sys.setswitchinterval(0.001)
for check in (buffer_export, finalizer, weakref_callback, file_lock, own_locals):
    ROUNDS[check.__name__] = 0
    threading.Thread(target=repeat, args=(check,), daemon=True).start()
serve(globals())
