"""The plan for a heap snapshot."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from ddms_server.heap.arrays import Array, where
from ddms_server.heap.formats.v8.ids import IDS_PER_THREAD
from ddms_server.heap.holders.planner import Planner
from ddms_server.heap.holders.root_names import GLOBAL, MODULE
from ddms_server.heap.holders.thread_names import pattern_of
from ddms_server.heap.index.routes import Plan, Role, Tier, name_hash
from ddms_server.heap.languages.javascript import origins
from ddms_server.heap.languages.javascript.dom import DETACHED
from ddms_server.heap.languages.javascript.objects import CONSOLE, REGISTERS, JavaScriptObjects
from ddms_server.heap.languages.javascript.scripts import CONTEXT_CLASS, is_context
from ddms_server.heap.objects.snapshot.nodes import is_plain_object
from ddms_server.heap.objects.snapshot.objects import STACK_ROOTS

# The insides of V8, and those of Chromium between a page's objects and their callbacks.
_PART = re.compile(
    r"\((compiled code|object shape|internal|array|system)\)|system / .*"
    r"|blink::.*|InternalNode|ScheduledAction|V8(Function|EventListener|EventHandlerNonNull)"
)
_COLLECTIONS = ("Array", "Map", "Set", "WeakMap", "WeakSet")
_ROPE, _ROPE_PIECES = "(concatenated string)", ("(string)", "(sliced string)")
# Scripts of one name, or of names that differ only in numbers. So many are loaded by a loop.
MANY_COPIES, MANY_ALIKE = 4, 64


def javascript_plan(planner: Planner, objects: JavaScriptObjects) -> Plan:
    graph, names = objects.graph, objects.graph.kind_names
    planner.classify(lambda kind: _role(names[kind]), lambda kind: _identity(names[kind]))
    _tell_functions_apart(planner, objects)
    _tell_exports_apart(planner, objects)
    planner.start_at(_global_objects(objects), Tier.STATIC, GLOBAL)
    modules = _module_contexts(objects, planner.is_reachable)
    modules.sort(key=lambda each: (-origins.of_script(each[1]), each[1]))
    for context, script in modules:
        planner.identities[context] = name_hash(" ".join(script.split("/")[-2:]))
    planner.start_at((context for context, _ in modules), Tier.STATIC, MODULE)
    # These lead anywhere, by caches and feedback.
    planner.postpone(graph.edges_from(objects.nodes.of_type("code", "object shape")), Tier.INTERNAL)
    _reach_timers_by_their_lists(planner, objects)
    _prefer_names_to_registers(planner, objects)
    _tell_derived_promises_apart(planner, objects)
    root_tiers = dict.fromkeys(objects.tables.root_run_kinds, Tier.INTERNAL)
    root_tiers |= dict.fromkeys(STACK_ROOTS, Tier.OWN_LOCAL)
    root_tiers["Global handles"] = Tier.OTHER_ROOT
    root_tiers[CONSOLE] = Tier.PASSING
    return planner.finish(root_tiers, (objects.tables.native_nodes, objects.tables.native_sizes))


def _role(name: str) -> Role:
    if is_plain_object(name) or is_context(name):
        return Role.RECORD
    if _PART.fullmatch(name):
        return Role.PART
    if name == _ROPE:
        return Role.WRAPPER
    if name in _ROPE_PIECES:
        return Role.ARRAY
    return Role.COLLECTION if name in _COLLECTIONS else Role.PLAIN


def _identity(name: str) -> str:
    """Return a class's name without a plain object's shape or a context's id, which both vary."""
    if is_context(name):
        return CONTEXT_CLASS
    return "Object" if is_plain_object(name) else name


def _reach_timers_by_their_lists(planner: Planner, objects: JavaScriptObjects) -> None:
    """Let paths enter each of Node's rings of timers at its list, and go round one way.

    A variable that has one timer is not to blame for the others in the ring.
    """
    graph, nodes = objects.graph, objects.nodes
    ring = np.concatenate([graph.nodes_of_class(name) for name in ("TimersList", "Timeout")])
    following = nodes.follow(ring, "_idleNext")
    is_pending = _are(objects, following, lambda name: name in ("TimersList", "Timeout"))
    if not is_pending.any():
        return
    before = np.full(graph.root + 1, -1, np.int32)
    before[following[is_pending]] = ring[is_pending]
    edges = where(graph.targets[: graph.starts[graph.root]], lambda to: before.take(to) >= 0)
    sources, targets = graph.starts.searchsorted(edges + 1) - 1, graph.targets[edges]
    is_to_timer = _are(objects, targets, lambda name: name == "Timeout")
    is_late = np.where(is_to_timer, sources != before[targets], np.isin(sources, ring))
    planner.postpone((sources[is_late], edges[is_late]), Tier.THREAD)


def _prefer_names_to_registers(planner: Planner, objects: JavaScriptObjects) -> None:
    """Postpone the registers of suspended calls, since a variable may have the same by name."""
    placed = objects.tables.locations[:, 0]
    kinds, firsts = np.unique(objects.graph.kinds[placed], return_index=True)
    is_call = objects.nodes.inner_of_each(placed[firsts], REGISTERS) >= 0
    calls = objects.graph.nodes_of(kinds[is_call].tolist())
    registers = objects.nodes.inner_of_each(calls, REGISTERS)
    planner.postpone(objects.graph.edges_from(registers[registers >= 0]), Tier.THREAD_LOCAL)


def _tell_derived_promises_apart(planner: Planner, objects: JavaScriptObjects) -> None:
    """Keep the promises that `then` has returned off the route of the one that they wait for."""
    graph = objects.graph
    _, edges = graph.edges_from(objects.reactions())
    targets = graph.targets[edges]
    derived = targets[_are(objects, targets, lambda name: name == "Promise")]
    planner.identities[derived] = name_hash("derived Promise")


def _global_objects(objects: JavaScriptObjects) -> Array:
    """Return the global objects: roots in older V8, and found by native contexts in newer."""
    (roots, kinds), nodes = objects.roots(), objects.nodes
    of_contexts = nodes.inner_of_each(roots, "global_object")
    is_native_context = (of_contexts >= 0) & ~_are(objects, roots, _is_detached)
    is_given = np.array([kind == GLOBAL for kind in kinds], bool) & ~is_native_context
    # In a page the proxy also stands for Chromium's window, with its listeners and timers.
    proxies = nodes.inner_of_each(roots[is_native_context], "global_proxy_object")
    return np.concatenate([roots[is_given], of_contexts[is_native_context], proxies[proxies >= 0]])


def _are(objects: JavaScriptObjects, nodes: Array, is_meant: Callable[[str], bool]) -> Array:
    """Return whether each node has a class that `is_meant`. A node of -1 has none."""
    kinds, names = objects.graph.kinds[nodes], objects.graph.kind_names
    by_kind = np.zeros(len(names), bool)
    by_kind[kinds] = True
    present = np.flatnonzero(by_kind)
    by_kind[present] = [is_meant(names[kind]) for kind in present.data]
    return np.asarray((nodes >= 0) & by_kind[kinds])


def _is_detached(name: str) -> bool:
    return name.startswith(DETACHED)


def _tell_functions_apart(planner: Planner, objects: JavaScriptObjects) -> None:
    nodes, _, lines, columns = objects.scripts.function_locations().T
    planner.identities[nodes] = (lines * 1009 + columns) % 2**31


def _tell_exports_apart(planner: Planner, objects: JavaScriptObjects) -> None:
    """Give each exported object an identity by its variable, since its cell's edge has no name."""
    values = objects.nodes.inner_of_each(np.array(list(objects.exports), np.int64), "value")
    names = np.array([name_hash(export.name) for export in objects.exports.values()], np.int32)
    planner.identities[values[values >= 0]] ^= names[values >= 0]


def _module_contexts(objects: JavaScriptObjects, is_reachable: Array) -> list[tuple[int, str]]:
    """Return the contexts that have the top-level variables of scripts, each with its script.

    That is the outermost context of a script's functions. A script with no such variables has the
    contexts of its calls there instead, which are told by there being several for one scope.
    The scripts of a removed frame are left out, since what keeps that alive is to blame for them.
    """
    scripts, nodes = objects.scripts, objects.nodes
    functions, script_ids, _, _ = scripts.function_locations().T
    is_meant = is_reachable[functions]
    contexts = nodes.inner_of_each(functions[is_meant], "context")
    contexts, firsts = np.unique(contexts, return_index=True)
    script_ids, outermost = script_ids[is_meant][firsts], dict[int, int]()
    for _ in range(scripts.DEEPEST_SCOPE):
        is_inner = _are(objects, contexts, is_context)
        contexts, script_ids = contexts[is_inner], script_ids[is_inner]
        above = nodes.inner_of_each(contexts, "previous")
        is_top = ~_are(objects, above, is_context) & ~_are(objects, above, _is_detached)
        outermost.update(zip(contexts[is_top].tolist(), script_ids[is_top].tolist(), strict=True))
        contexts, firsts = np.unique(above, return_index=True)
        script_ids = script_ids[firsts]
    found = np.array(list(outermost), np.int64)
    _, which, counts = np.unique(
        nodes.inner_of_each(found, "scope_info"), return_inverse=True, return_counts=True
    )
    script_of = {context: outermost[context] for context in found[counts[which] == 1].tolist()}
    reloaded = _reloaded_scripts(objects, script_of)
    return [(each, scripts.names[own]) for each, own in script_of.items() if own not in reloaded]


def _reloaded_scripts(objects: JavaScriptObjects, script_of: dict[int, int]) -> set[int]:
    """Return the ids of scripts that a thread has loaded again and again. Something keeps those."""
    copies, alike = {}, {}
    for context, script in script_of.items():
        thread = int(objects.graph.ids[context]) // IDS_PER_THREAD
        file = objects.scripts.names[script].partition("?")[0]
        copies[script], alike[script] = (thread, file), (thread, pattern_of(file))
    copy_counts, alike_counts = Counter(copies.values()), Counter(alike.values())
    return {
        script
        for script in copies
        if copy_counts[copies[script]] >= MANY_COPIES or alike_counts[alike[script]] >= MANY_ALIKE
    }
