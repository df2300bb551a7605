"""What the analysis may ask about the heap of a JVM or an Android app."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.language import Finished, Language
from ddms_server.heap.holders.leads import CodeReader
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.planner import Planner
from ddms_server.heap.holders.words import Link
from ddms_server.heap.index.routes import Plan, Tier
from ddms_server.heap.languages.java import loaders, waste
from ddms_server.heap.languages.java.android import components, framework_leaks
from ddms_server.heap.languages.java.bounds import fill_of
from ddms_server.heap.languages.java.columns import JavaColumns
from ddms_server.heap.languages.java.mechanisms import MECHANISMS
from ddms_server.heap.languages.java.memory_habits import HABITS
from ddms_server.heap.languages.java.names import JavaWords
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.languages.java.places import JavaPlaces
from ddms_server.heap.languages.java.spare_room import spare_room

if TYPE_CHECKING:  # these load LLVM
    from ddms_server.heap.redaction.hprof.plan import HprofRules


def _plan(planner: Planner, objects: JavaObjects) -> Plan:
    from ddms_server.heap.languages.java.roots import java_plan  # which only a build needs

    return java_plan(planner, objects)


def _leak_rules(objects: JavaObjects) -> list[str]:
    """Return the names of the rules that apply to this dump."""
    applies = {
        "Android's components": components.is_app(objects),
        "class loaders": loaders.has_own(objects),
    }
    return [rule for rule in applies if applies[rule]]


def _finished(objects: JavaObjects, is_held: Callable[[int], bool]) -> Iterable[Finished]:
    """Yield the Android components and class loaders whose life has ended."""
    yield from components.finished_components(objects)
    yield from loaders.finished(objects, is_held)


def _known_leak(objects: JavaObjects, path: Sequence[Link]) -> str | None:
    routes = objects.index.routes
    if routes.tiers[routes.route_of(path[-1].node)] != Tier.KNOWN_LEAK:
        return None
    names = [framework_leaks.known_as(objects, path[0].node, field=None)]
    for link in path[1:]:
        holder = int(routes.holders[link.node])
        names.append(framework_leaks.known_as(objects, holder, field=link.via))
    return next(filter(None, names), None)


def _code_reader(owners: Owners, files: CodeFiles) -> CodeReader:
    from ddms_server.heap.languages.java.lines.reader import JavaCodeReader  # few answers need it

    return JavaCodeReader(owners, files)


def _hprof_redaction() -> "HprofRules":
    from ddms_server.heap.languages.java.redaction import RULES

    return RULES


JAVA = Language(
    objects=JavaObjects,
    columns=JavaColumns,
    plan=_plan,
    words=JavaWords,
    leak_rules=_leak_rules,
    needs_mapping=components.hides_components,
    finished=_finished,
    finished_parts=components.finished_parts,
    pinned_bytes=lambda objects, path: loaders.pinned_bytes(objects, [link.node for link in path]),
    known_leak=_known_leak,
    mechanisms=MECHANISMS,
    code_reader=_code_reader,
    places=JavaPlaces,
    fill_of=fill_of,
    unused_capacity=waste.unused_capacity,
    spare_room=spare_room,
    bitmaps=components.bitmaps,
    memory_habits=HABITS,
    age=lambda objects: objects.time_ms,
    hprof_redaction=_hprof_redaction,
)
