"""The plan for a heap snapshot."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.plans.planner import Planner
from ddms_server.heap.holders.root_names import GLOBAL, MODULE
from ddms_server.heap.index.routes import Plan, Role, Tier, name_hash
from ddms_server.heap.objects import origins
from ddms_server.heap.objects.v8.nodes import is_plain_object
from ddms_server.heap.objects.v8.objects import STACK_ROOTS, SnapshotObjects
from ddms_server.heap.objects.v8.scripts import CONTEXT_CLASS

_OF_THE_VM = ("(compiled code)", "(object shape)")  # they lead anywhere, by caches and feedback
_PARTS = (
    *_OF_THE_VM,
    "(internal)",
    "(array)",
    "(system)",
    "system / JSArrayBufferData",
    "system / ExternalStringData",
)
_COLLECTIONS = ("Array", "Map", "Set", "WeakMap", "WeakSet")
_ROPE = "(concatenated string)"


def javascript_plan(planner: Planner, objects: SnapshotObjects) -> Plan:
    graph, names = objects.graph, objects.graph.kind_names
    planner.classify(lambda kind: _role(names[kind]), lambda kind: _identity(names[kind]))
    _tell_functions_apart(planner, objects)
    roots, kinds = objects.roots()
    planner.start_at(roots[np.array([kind == GLOBAL for kind in kinds], bool)], Tier.STATIC, GLOBAL)
    modules = _module_contexts(objects, planner.is_reachable)
    modules.sort(key=lambda each: (-origins.of_script(each[1]), each[1]))
    for context, script in modules:
        planner.identities[context] = name_hash(" ".join(script.split("/")[-2:]))
    planner.start_at((context for context, _ in modules), Tier.STATIC, MODULE)
    planner.postpone(graph.edges_from(objects.nodes.of_type("code", "object shape")), Tier.INTERNAL)
    root_tiers = dict.fromkeys(objects.tables.root_run_kinds, Tier.INTERNAL)
    root_tiers |= dict.fromkeys(STACK_ROOTS, Tier.OWN_LOCAL)
    root_tiers["Global handles"] = Tier.OTHER_ROOT
    return planner.finish(root_tiers, (objects.tables.native_nodes, objects.tables.native_sizes))


def _role(name: str) -> Role:
    if name in _PARTS:
        return Role.PART
    if name == _ROPE:
        return Role.WRAPPER
    if name in _COLLECTIONS:
        return Role.COLLECTION
    return Role.RECORD if is_plain_object(name) or name == CONTEXT_CLASS else Role.PLAIN


def _identity(name: str) -> str:
    """Plain objects are named by their shapes, which differ from one dump to the next."""
    return "Object" if is_plain_object(name) else name


def _tell_functions_apart(planner: Planner, objects: SnapshotObjects) -> None:
    nodes, _, lines, columns = objects.scripts.function_locations().T
    planner.identities[nodes] = (lines * 1009 + columns) % 2**31


def _module_contexts(objects: SnapshotObjects, is_reachable: Array) -> list[tuple[int, str]]:
    """Where the top-level variables of the scripts are, each with its script.

    That is the outermost context of a script's functions. A script with no such variables has the
    contexts of its calls there instead, which are told by there being several for one scope.
    """
    scripts, nodes = objects.scripts, objects.nodes
    functions, script_ids, _, _ = scripts.function_locations().T
    is_meant = is_reachable[functions]
    contexts = nodes.inner_of_each(functions[is_meant], "context")
    contexts, firsts = np.unique(contexts, return_index=True)
    script_ids, outermost = script_ids[is_meant][firsts], dict[int, int]()
    is_context = np.array([name == CONTEXT_CLASS for name in objects.graph.kind_names])
    for _ in range(scripts.DEEPEST_SCOPE):
        is_inner = (contexts >= 0) & is_context[objects.graph.kinds[contexts]]
        contexts, script_ids = contexts[is_inner], script_ids[is_inner]
        above = nodes.inner_of_each(contexts, "previous")
        is_top = (above < 0) | ~is_context[objects.graph.kinds[above]]
        outermost.update(zip(contexts[is_top].tolist(), script_ids[is_top].tolist(), strict=True))
        contexts, firsts = np.unique(above, return_index=True)
        script_ids = script_ids[firsts]
    found = np.array(list(outermost), np.int64)
    _, which, counts = np.unique(
        nodes.inner_of_each(found, "scope_info"), return_inverse=True, return_counts=True
    )
    return [(each, scripts.names[outermost[each]]) for each in found[counts[which] == 1].tolist()]
