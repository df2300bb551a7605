"""The ways in which Python programs are known to leak, and how a dump proves each."""

from collections import Counter
from itertools import pairwise

from ddms_server.heap.holders.mechanisms import (
    MANY,
    MechanismTable,
    Rule,
    Stop,
    are_most,
    first_entries,
    have_made_up_names,
    holds_strongly,
    is_crowded,
)
from ddms_server.heap.languages.python.held_by_c import STANDARD_FORK_HOOKS
from ddms_server.heap.languages.python.objects import FRAME_PREFIX, ITEMS, PythonObjects
from ddms_server.heap.objects.interface import Ref, Value
from ddms_server.model.mechanism import Mechanism

MOST_TRACEBACKS = 1000  # links are read: `MANY` raises, each through 50 calls
LONGEST_NAME = 100  # characters, which is more than any name that is looked for


def _classes_of(objects: PythonObjects, node: Ref) -> list[str]:
    return objects.base_names(int(objects.graph.kinds[node]))


def _text(objects: PythonObjects, value: Value) -> str | None:
    return objects.text(value, LONGEST_NAME) if type(value) is Ref else None


def _values(objects: PythonObjects, collection: Value) -> list[Ref]:
    return [value for _, value in first_entries(objects, collection)]


def _items(objects: PythonObjects, node: Value, *label_starts: str) -> list[Ref]:
    """Return the targets of a node's unnamed references whose labels have one of these prefixes."""
    array = objects.field(node, ITEMS)
    items = objects.graph.successors(array).tolist() if type(array) is Ref else []
    return [Ref(item) for item in items if objects.label(item).startswith(label_starts)]


def _has_cancelled_timers(objects: PythonObjects, loop: Stop) -> bool:
    """Return whether the scheduled handles have lost their callbacks, as cancelled ones do."""
    heap = loop.through("_scheduled")
    if not heap or not heap.below:
        return False
    return heap.below.is_pile_of(lambda n: _text(objects, objects.field(n, "_callback")) == "None")


def _is_pending_asyncio_future(objects: PythonObjects, future: Stop) -> bool:
    """Return whether it has many pairs of a callback and a context. A done future has none."""

    def is_callback(pair: Ref) -> bool:
        classes = [objects.class_name(each) for each in _values(objects, pair)]
        return classes[1:] == ["_contextvars.Context"]

    callbacks = future.through(ITEMS)
    if not callbacks or not is_crowded(callbacks):
        return False
    return are_most(map(is_callback, _values(objects, callbacks.node)))


def _is_pending_future(objects: PythonObjects, future: Stop) -> bool:
    state = _text(objects, objects.field(future.node, "_state"))
    return state in ("PENDING", "RUNNING") and is_crowded(future.through("_done_callbacks"))


def _is_awaited_event(objects: PythonObjects, event: Stop) -> bool:
    is_unset = _text(objects, objects.field(event.node, "_value")) == "False"
    return is_unset and is_crowded(event.through("_waiters"))


def _do_values_hold_keys(objects: PythonObjects, weak_dict: Stop) -> bool:
    data = weak_dict.through("data")
    entries = first_entries(objects, data.node) if data and is_crowded(data) else []
    return are_most(
        holds_strongly(objects, value=value, key=objects.referent(reference))
        for reference, value in entries
    )


def _has_full_memo(objects: PythonObjects, pickler: Stop) -> bool:
    """Return whether objects pile up in the memo, which in C is among the unnamed items."""
    items = pickler.through(ITEMS)
    return items.piles_up if items else is_crowded(pickler.through("memo"))


def _are_fork_hooks(objects: PythonObjects, hooks: Stop) -> bool:
    if len(objects.index.referrers.of(hooks.node)) or not is_crowded(hooks):
        return False
    names = {_text(objects, hook) for hook in _values(objects, hooks.node)}
    return not names.isdisjoint(STANDARD_FORK_HOOKS)


def _are_named_by_ids(objects: PythonObjects, loggers: Stop) -> bool:
    if not loggers.piles_up:
        return False
    return have_made_up_names(objects, (objects.field(each, "name") for each in loggers.sample))


def _is_unbounded_cache(objects: PythonObjects, wrapper: Stop) -> bool:
    """Return whether its dict has the results themselves. With a bound, it has a list's links."""
    if not is_crowded(wrapper.through(ITEMS)):
        return False
    dicts = _items(objects, wrapper.node, "builtins.dict[]")
    if len(dicts) != 1:  # the others are results, which only a bounded cache refers to itself
        return False
    classes = {objects.class_name(value) for value in _values(objects, dicts[0])}
    return bool(classes) and "functools._lru_list_elem" not in classes


def _was_raised_often(objects: PythonObjects, error: Stop) -> bool:
    """Return whether its traceback is many stacks end to end, and not one deep stack."""
    traceback = error.through(ITEMS)
    if not traceback or not traceback.piles_up:
        return False
    frames = _frames_of(objects, traceback.node)
    # One stack has a frame twice at most: where the error came in, and where it was raised on.
    repeats = sum(count - 2 for count in Counter(frames).values() if count > 2)
    restarts = 0
    for outer, inner in pairwise(frames):
        callers = _items(objects, inner, "builtins.frame", FRAME_PREFIX)
        restarts += outer != inner and bool(callers) and outer not in callers
    return max(repeats, restarts) >= MANY


def _frames_of(objects: PythonObjects, traceback: Ref) -> list[Ref]:
    """Return the first frames of a traceback, outermost first."""
    frames, links = list[Ref](), [traceback]
    while links and len(frames) < MOST_TRACEBACKS:
        frame = objects.field(links[0], "tb_frame")
        if type(frame) is not Ref:
            break
        frames.append(frame)
        links = _items(objects, links[0], "builtins.traceback")
    return frames


_RULES: list[Rule[PythonObjects]] = [
    Rule(
        at=["asyncio.base_events.BaseEventLoop"],
        proof=_has_cancelled_timers,
        mechanism=Mechanism(
            "cancelled-tasks",
            "Cancelled timers stay in an event loop's heap, which sheds them only while it runs.",
            cure="Let the loop run between calls of call_later, or close it.",
        ),
    ),
    Rule(
        at=["_asyncio.Future"],
        proof=_is_pending_asyncio_future,
        mechanism=Mechanism(
            "pending-callbacks",
            "Callbacks pile up on an asyncio future or task that is not done.",
            cure="Call remove_done_callback, or cancel what waits, when it is no longer needed.",
        ),
    ),
    Rule(
        at=["concurrent.futures._base.Future"],
        proof=_is_pending_future,
        mechanism=Mechanism(
            "pending-callbacks",
            "Callbacks pile up on a Future that is not done.",
            cure="Add one callback to a long-lived future, not one for each call.",
        ),
    ),
    Rule(
        at=["asyncio.locks.Event"],
        proof=_is_awaited_event,
        mechanism=Mechanism(
            "pending-callbacks",
            "Waiting tasks pile up on an asyncio.Event that is not set.",
            cure="Cancel a task that is no longer needed, such as the loser of asyncio.wait.",
        ),
    ),
    Rule(
        at=["weakref.WeakKeyDictionary"],
        proof=_do_values_hold_keys,
        mechanism=Mechanism(
            "weak-key-held-by-value",
            "The values of a WeakKeyDictionary hold their own keys, so those are never dropped.",
            cure="Let the value refer to its key by a weakref, or delete the entry when done.",
        ),
    ),
    Rule(
        at=["_pickle.Pickler", "pickle._Pickler"],
        proof=_has_full_memo,
        mechanism=Mechanism(
            "stream-not-reset",
            "A Pickler's memo keeps every object that it has written since it was last cleared.",
            cure="Call clear_memo() after each dump(), or make a Pickler for each.",
        ),
    ),
    Rule(
        at=["builtins.list"],
        proof=_are_fork_hooks,
        mechanism=Mechanism(
            "hooks-not-removed",
            "Hooks of os.register_at_fork pile up, and there is no way to remove one.",
            cure="Register one hook for all the objects, and let it find them in a WeakSet.",
        ),
    ),
    Rule(
        at=["logging.Logger"],
        proof=lambda _, logger: is_crowded(logger.through("handlers")),
        mechanism=Mechanism(
            "hooks-not-removed",
            "Handlers pile up on one logger.",
            cure="Add the handler once, or call removeHandler when the work is done.",
        ),
    ),
    Rule(
        at=["logging.Logger"],
        proof=_are_named_by_ids,
        mechanism=Mechanism(
            "loggers-by-name",
            "Many loggers have a number in their name, and logging keeps one for each name.",
            cure="Give loggers fixed names, and pass the id by a LoggerAdapter.",
        ),
    ),
    Rule(
        at=["functools._lru_cache_wrapper"],
        proof=_is_unbounded_cache,
        mechanism=Mechanism(
            "unbounded-memo",
            "A functools cache with no maxsize keeps every argument and result, self included.",
            cure="Use lru_cache with a maxsize, or keep the cache on the instance.",
        ),
    ),
    Rule(
        at=["builtins.BaseException"],
        proof=_was_raised_often,
        mechanism=Mechanism(
            "exception-raised-again",
            "One exception is raised again and again, and each time its traceback gains frames.",
            cure="Raise a new exception each time, or raise error.with_traceback(None).",
        ),
    ),
]

MECHANISMS = MechanismTable(_classes_of, _RULES)
