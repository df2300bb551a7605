"""Finding a function that sees a context, which is all that a snapshot says of its scope."""

import re
from collections import deque
from collections.abc import Sequence, Set
from typing import NamedTuple

from ddms_server.heap.formats.v8.edges import CONTEXT
from ddms_server.heap.languages.javascript.objects import JavaScriptObjects
from ddms_server.heap.languages.javascript.scripts import ScriptPlace, is_context

MOST_REFERRERS, MOST_CONTEXTS = 32, 32  # are looked at, to find one function that sees a context

# V8's own variables, and the parameters with which Node calls a CommonJS module.
_UNDECLARED = re.compile(r"[.#<].*|this|arguments|exports|require|module|__filename|__dirname")


class Capture(NamedTuple):
    """A `function` that sees a context, at its `place`.

    `contexts` has the names of the variables in the function's own context, and in each further
    out, as far as that one.
    """

    function: int
    place: ScriptPlace
    contexts: Sequence[Set[str]]


def capture_of(objects: JavaScriptObjects, context: int) -> Capture | None:
    """Return the nearest function that was made in a context, or in one within it."""
    ways = deque([[context]])
    for _ in range(MOST_CONTEXTS):
        way = ways.popleft()
        referrers = objects.index.referrers.of(way[0])[:MOST_REFERRERS]
        for each in referrers[referrers < objects.graph.root].tolist():
            if place := objects.scripts.location_of(each):
                return Capture(each, place, [_names_in(objects, inner) for inner in way])
            if is_context(objects.class_name(each)):
                ways.append([each, *way])
        if not ways:
            break
    return None


def _names_in(objects: JavaScriptObjects, context: int) -> set[str]:
    types, names, _ = objects.nodes.edges(context)
    spelt = map(objects.nodes.string, names[types == CONTEXT].tolist())
    return {name for name in spelt if not _UNDECLARED.fullmatch(name)}
