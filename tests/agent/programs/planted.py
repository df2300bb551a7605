"""A heap with one of everything."""

import collections
import contextvars
import ctypes
import gc
import os
import sys
import threading

from console import serve

CALLS = []


def trap(*_):
    CALLS.append(sys._getframe(1).f_code.co_name)
    os.close(os.open("user-code-ran", os.O_CREAT))  # a forked child has no other way to tell
    raise AttributeError


class Order:
    def __init__(self, number):
        self.number = number
        self.note = f"order {number}"
        self.twin = self


class Slotted:
    __slots__ = ("filled", "empty", "__private")

    def __init__(self):
        self.filled, self.__private = 1.5, b"\0\xff"


class Tagged(dict):
    pass


class TrappedType(type):
    armed = False

    def __getattribute__(cls, name):
        return trap() if TrappedType.armed else super().__getattribute__(name)

    __hash__ = __eq__ = __instancecheck__ = __subclasscheck__ = __repr__ = trap


class Trapped(metaclass=TrappedType):
    __getattr__ = __getattribute__ = __len__ = __sizeof__ = __iter__ = __bool__ = trap
    __hash__ = __eq__ = __repr__ = trap
    __dict__ = __class__ = secret = property(trap)


class TrappedList(list):
    __len__ = __iter__ = __getitem__ = __sizeof__ = __getattribute__ = trap


class TrappedDict(dict):
    __len__ = __iter__ = keys = items = values = __sizeof__ = __getattribute__ = trap


class TrappedText(str):
    __len__ = encode = isascii = __getitem__ = __sizeof__ = trap


class TrappedModule(type(sys)):
    __getattribute__ = trap


class Finalized:
    def __del__(self):
        if os.getpid() != PID:
            trap()


class Garbage(Finalized):
    pass


class OfThread(Finalized):
    pass


class OfContext(Finalized):
    pass


class OfFrame:
    pass


class OfC:
    pass


def parked():
    in_frame = OfFrame()
    LOCAL.value = OfThread()
    TEXT_LOCAL.value = "only a thread " + str(PID)
    VARIABLE.set(OfContext())
    PARKED.set()
    threading.Event().wait()
    return in_frame


gc.disable()
PID = os.getpid()
ORDERS = [Order(number) for number in range(1000)]
SLOTTED = Slotted()
VALUES = [
    "plain",
    "caf\xe9 \U0001f600",
    "lone \ud800",
    "",
    b"\0bytes",
    bytearray(b"array"),
    -7,
    2.5,
]
NESTED = ({"key": [1, (2, 3)]}, {4}, frozenset([5]), collections.deque([6, 7]))
LARGE = {"text": "\xe9" * 100_000, "bytes": os.urandom(100_000), "list": list(range(100_000))}
TAGGED = Tagged(inside="item")
TAGGED.label = "attribute"
TRAPS = [Trapped(), Trapped(), TrappedList([1]), TrappedDict(a=1), TrappedText("text")]
for each in TRAPS[:2]:
    object.__setattr__(each, "inner", "found")
sys.modules["trapped"] = TrappedModule("trapped")
sys.modules["absent"] = None
TrappedType.armed = True

each = Garbage()
each.cycle = (each,)
each = OfC()
ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))
del each

LOCAL, TEXT_LOCAL = threading.local(), threading.local()
VARIABLE, PARKED = contextvars.ContextVar("variable"), threading.Event()
threading.Thread(target=parked, daemon=True).start()
PARKED.wait()

serve(globals())
os._exit(0)  # the interpreter's own shutdown would spring the traps
