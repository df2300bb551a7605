"""Objects whose life is over, and that are still strongly held."""

from dataclasses import replace

from ddms_server.heap.answers.holdings import Holdings
from ddms_server.heap.objects.java import android
from ddms_server.heap.objects.java.objects import JavaObjects
from ddms_server.heap.results import Held


def leaks(holdings: Holdings) -> list[Held]:
    if not isinstance(holdings.objects, JavaObjects):
        return []
    found = [
        replace(holdings.of_one(place), reason=reason)
        for node, reason in dict(android.finished_objects(holdings.objects)).items()
        if (place := holdings.tree.places[node]) > 0
    ]
    return sorted(found, key=lambda leak: -leak.retained_bytes)
