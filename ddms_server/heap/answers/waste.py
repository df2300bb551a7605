"""Memory that may not be needed: copies of the same data, and large bitmaps."""

from ddms_server.heap.answers.holdings import Holdings
from ddms_server.heap.objects.base import Objects
from ddms_server.heap.objects.java import android
from ddms_server.heap.objects.java.objects import JavaObjects
from ddms_server.heap.results import Bitmap, Duplicate

MOST_LISTED = 20
LONGEST_TEXT = 160


def duplicates(objects: Objects) -> list[Duplicate]:
    copies, found = objects.index.copies, []
    for node, count in zip(copies.samples.tolist(), copies.counts.tolist(), strict=True):
        text = objects.text_in(node, int(objects.index.paths.holders[node]), LONGEST_TEXT)
        if text is None or text.strip("\0"):  # else it was redacted
            wasted = (count - 1) * int(objects.graph.sizes[node])
            found.append(Duplicate(objects.label(node), text, count, wasted))
    return found[:MOST_LISTED]


def bitmaps(holdings: Holdings) -> list[Bitmap]:
    if not isinstance(holdings.objects, JavaObjects):
        return []
    found = [
        Bitmap(
            **vars(holdings.sized(place)),
            width=width,
            height=height,
            native_bytes=holdings.native_bytes(place),
        )
        for node, width, height in android.bitmaps(holdings.objects)
        if (place := holdings.tree.places[node]) > 0
    ]
    return sorted(found, key=lambda each: -each.retained_bytes - each.native_bytes)[:MOST_LISTED]
