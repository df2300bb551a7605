"""The ways in which JavaScript programs are known to leak, and how a V8 snapshot proves each."""

from ddms_server.heap.holders.mechanisms import (
    MechanismTable,
    Rule,
    Stop,
    is_crowded,
    is_long_chain,
)
from ddms_server.heap.languages.javascript.objects import WHOLE_TEXT, JavaScriptObjects
from ddms_server.heap.objects.interface import Ref
from ddms_server.model.mechanism import Mechanism

LEAST_LOADS = 4  # of each file, on average; a module is otherwise loaded only once

_REACTION = "system / PromiseReaction"


def _classes_of(objects: JavaScriptObjects, node: Ref) -> list[str]:
    is_object = objects.nodes.type_name(node) == "object"
    return objects.nodes.constructors(node) if is_object else []


def _type_of(objects: JavaScriptObjects, node: Ref, field: str) -> str | None:
    """Return V8's type of a property's value; None if it is missing, or a small integer."""
    value = objects.nodes.property(node, field)
    return objects.nodes.type_name(value) if value else None


def _is_pending_promise(objects: JavaScriptObjects, promise: Stop) -> bool:
    """Return whether it has many reactions. A settled promise has its result in their place."""

    def reaction_of(node: Ref) -> Ref | None:
        targets = objects.graph.successors(node).tolist()
        return next((Ref(n) for n in targets if objects.nodes.name(n) == _REACTION), None)

    piles_up = promise.piles_up or (promise.below is not None and promise.below.piles_up)
    return piles_up and is_long_chain(reaction_of(promise.node), reaction_of)


def _has_many_listeners(objects: JavaScriptObjects, emitter: Stop) -> bool:
    events = emitter.through("_events")
    return events is not None and is_crowded(events.below)


def _has_long_listener_list(objects: JavaScriptObjects, target: Stop) -> bool:
    """Return whether one event of a Node `EventTarget` has many listeners."""
    events = target.through("<symbol kEvents>")
    listeners = events.below.through("next") if events and events.below else None
    if not listeners or not listeners.piles_up:
        return False
    return is_long_chain(listeners.node, lambda each: objects.nodes.property(each, "next"))


def _are_running_intervals(objects: JavaScriptObjects, timers: Stop) -> bool:
    """Return whether they repeat, unlike a timeout, and have the callback that clearing drops."""

    def is_running_interval(timer: Ref) -> bool:
        repeats = _type_of(objects, timer, "_repeat") in (None, "number")
        return repeats and _type_of(objects, timer, "_onTimeout") == "closure"

    return timers.is_pile_of(is_running_interval)


def _has_reloaded_children(objects: JavaScriptObjects, module: Stop) -> bool:
    children = module.through("children")
    if not children or not children.below or not is_crowded(children):
        return False
    names = [objects.nodes.property(each, "filename") for each in children.below.sample]
    files = {objects.text(name, WHOLE_TEXT) if name else None for name in names}
    return None not in files and len(names) >= LEAST_LOADS * len(files)


_RULES: list[Rule[JavaScriptObjects]] = [
    Rule(
        at=["Promise"],
        proof=_is_pending_promise,
        mechanism=Mechanism(
            "pending-callbacks",
            "Reactions pile up on a promise that has not settled, one for each then or race.",
            cure="Do not chain to or race a long-lived promise; use a listener that you remove.",
        ),
    ),
    Rule(
        at=["*"],  # emitters have many classes, and some are mixed in
        proof=_has_many_listeners,
        mechanism=Mechanism(
            "hooks-not-removed",
            "Listeners for one event pile up on an emitter.",
            cure="Remove each with off() when its work is done, or add one listener for all.",
        ),
    ),
    Rule(
        at=["AbortSignal"],
        proof=_has_long_listener_list,
        mechanism=Mechanism(
            "hooks-not-removed",
            "Listeners pile up on an AbortSignal.",
            cure="Call removeEventListener when the work is done; once: true waits for an abort.",
        ),
    ),
    Rule(
        at=["EventTarget"],
        proof=_has_long_listener_list,
        mechanism=Mechanism(
            "hooks-not-removed",
            "Listeners for one event pile up on an EventTarget.",
            cure="Call removeEventListener when the work is done.",
        ),
    ),
    Rule(
        at=["Timeout"],
        proof=_are_running_intervals,
        mechanism=Mechanism(
            "intervals-not-cleared",
            "Many intervals have not been cleared, and each keeps what its callback refers to.",
            cure="Call clearInterval when the work is done, and before starting another.",
        ),
    ),
    Rule(
        at=["Module"],
        proof=_has_reloaded_children,
        mechanism=Mechanism(
            "modules-reloaded",
            "The same files were loaded many times, and the parent module keeps every copy.",
            cure="Remove a module from its parent's children as well as from require.cache.",
        ),
    ),
]

MECHANISMS = MechanismTable(_classes_of, _RULES)
