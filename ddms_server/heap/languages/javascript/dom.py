"""The elements of a web page."""

import re

from ddms_server.heap.holders.language import Finished
from ddms_server.heap.objects.snapshot.objects import SnapshotObjects

# Chromium has named them by their tags since version 124, and by their classes before.
_ELEMENT = re.compile(r"<[a-z][\w-]*>|(HTML|SVG)\w*(Element|Document)\b")
DETACHED = "Detached "
# Pages keep an element to test features, parse URLs or clone from. jQuery's have under 500 bytes,
# and this allows a template of some thirty elements.
KEEPSAKE_BYTES = 4 << 10


def is_of_a_page(objects: SnapshotObjects) -> bool:
    return any(_ELEMENT.match(name.removeprefix(DETACHED)) for name in objects.graph.kind_names)


def detached_trees(objects: SnapshotObjects) -> list[Finished]:
    """Return the elements that are in no document, and the documents of no window."""
    kinds = [
        kind
        for kind, name in enumerate(objects.graph.kind_names)
        if name.startswith(DETACHED) and _ELEMENT.match(name, len(DETACHED))
    ]
    return [(node, "a detached DOM tree") for node in objects.graph.nodes_of(kinds).tolist()]
