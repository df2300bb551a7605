"""What the methods of collections do, and which calls fill the holders inside the platform."""

from typing import NamedTuple

# Those of the language's own collections, and the names that libraries give to the same.
ADDING = {"push", "unshift", "add", "set", "splice", "getOrInsert", "getOrInsertComputed"}
ADDING |= {"enqueue", "append", "insert", "put", "offer", "write", "register", "appendChild"}
REMOVING = {"pop", "shift", "delete", "clear", "splice", "remove", "dequeue", "del", "reset"}
REMOVING |= {"unregister", "removeChild"}
GETTING = {"get", "at", "find", "peek", "getOrInsert", "getOrInsertComputed"}  # an entry
THINNING = {"filter", "slice", "substring", "substr"}  # each returns a copy with less in it
MERGING = {"Object.assign", "Object.defineProperty", "Reflect.set"}  # into the first argument
COMBINING = {"race", "any", "all", "allSettled"}  # each waits for a list of promises
CALLBACK_FIELDS = ("listener", "callback", "_onTimeout", "_onImmediate")  # of Node's wrappers
EMPTY_CLASSES = {"Map", "Set", "WeakMap", "WeakSet", "Array", "Object"}


class Habit(NamedTuple):
    """A holder inside the platform, known by one of its `marks`: a field or a class on the path.

    The program fills it by calling what `adds`. If it `takes_callbacks`, those pile up in it. If
    it `has_events`, the first argument is an event's name. If it `is_single`, there is one in
    the whole program, so that every such call is known to reach it.
    """

    marks: set[str]
    adds: tuple[str, ...]
    removes: tuple[str, ...] = ()
    takes_callbacks: bool = False
    has_events: bool = False
    is_single: bool = False


REACTIONS = Habit({"<reaction>"}, ("then", "catch", "finally"), takes_callbacks=True)
MODULES = Habit({"Module.children"}, ("require",))
# The marks that are fields of the program's own classes too, if those extend the platform's.
INHERITED_FIELDS = {"_events", "_writableState", "_readableState"}
_HABITS = [
    REACTIONS,
    MODULES,
    Habit(
        {"_events"},
        ("on", "once", "addListener", "prependListener", "prependOnceListener"),
        ("off", "removeListener", "removeAllListeners"),
        takes_callbacks=True,
        has_events=True,
    ),
    Habit(
        {"<symbol kEvents>", "EventListener"},
        ("addEventListener", "addListener", "on", "once", "addAbortListener"),
        ("removeEventListener", "removeListener", "off"),
        takes_callbacks=True,
        has_events=True,
    ),
    Habit(
        {"TimersList", "DOMTimer"},
        ("setInterval", "setTimeout"),
        ("clearInterval", "clearTimeout"),
        takes_callbacks=True,
    ),
    Habit({"ImmediateList"}, ("setImmediate",), ("clearImmediate",), takes_callbacks=True),
    Habit(
        {"<symbol kDependantSignals>", "gcPersistentSignals"},
        ("any", "timeout", "addEventListener"),
    ),
    Habit({"_writableState"}, ("write", "pipe", "pipeline"), ("end", "destroy")),
    Habit({"_readableState"}, ("push", "write", "pipe", "unshift"), ("read", "resume")),
    Habit({"<symbol kState>"}, ("enqueue", "write"), ("read", "cancel")),
    Habit({"storageList"}, ("AsyncLocalStorage",), ("disable",), is_single=True),
    Habit({"<symbol kResourceStore>", "AsyncContextFrame"}, ("enterWith", "run"), ("disable",)),
    Habit({"_subscribers"}, ("subscribe",), ("unsubscribe",), takes_callbacks=True),
    Habit({"markEntryBuffer", "markTimings"}, ("mark",), ("clearMarks",), is_single=True),
    Habit({"measureEntryBuffer"}, ("measure",), ("clearMeasures",), is_single=True),
    Habit(
        {"PerformanceObserver", "MutationObserver", "ResizeObserver", "IntersectionObserver"},
        ("observe", "PerformanceObserver", "MutationObserver", "ResizeObserver"),
        ("disconnect", "unobserve"),
        takes_callbacks=True,
    ),
    Habit({"FinalizationRegistry"}, ("register",), ("unregister",)),
    Habit({"ModuleJob", "ModuleWrap", "LoadCache"}, ("import",), is_single=True),
    Habit({"_cache", "_pathCache", "relativeResolveCache"}, ("require",)),
    Habit(
        {"ContextifyContext", "ContextifyScript", "Node / ContextifyContext", "Script"},
        ("createContext", "runInNewContext", "runInContext", "runInThisContext", "Script"),
    ),
    Habit({"Worker", "MessagePort"}, ("Worker", "MessageChannel", "postMessage"), ("terminate",)),
    Habit({"FSWatcher", "StatWatcher"}, ("watch", "watchFile"), ("unwatchFile",)),
    Habit({"Socket", "TLSSocket"}, ("connect", "createConnection", "request", "createSocket")),
    Habit({"ChildProcess"}, ("spawn", "exec", "execFile", "fork"), ("kill",)),
    Habit({"DevTools console"}, ("log", "error", "warn", "info", "debug")),
]


def habit_marked(marks: set[str]) -> Habit | None:
    return next((each for each in _HABITS if each.marks & marks), None)
