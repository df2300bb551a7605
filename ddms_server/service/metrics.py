"""The daemon's state, for Prometheus."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ddms_server.model.text import printable
from ddms_server.model.values import Dump
from ddms_server.service.core import Service

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
LONGEST_LABEL = 200

_HEAP = {
    "max_bytes": "The most that the heap may grow to.",
    "size_bytes": "The heap's size.",
    "allocated_bytes": "The part of the heap that is in use.",
    "objects": "Objects or allocations in the heap.",
}
# What each of the journal's totals counts, its label, and the values to show from the start.
_TOTALS: dict[str, tuple[str, str | None, tuple[str, ...]]] = {
    "connections": ("Processes that were listed.", None, ("",)),
    "samples": ("Heap samples taken.", None, ("",)),
    "received_bytes": ("Bytes of the dumps that have ended.", None, ("",)),
    "dumps": ("Dumps that have ended.", "state", ("complete", "partial", "refused")),
    "removed_dumps": ("Dumps deleted.", "by", ("request", "retention")),
    "rule_firings": ("Dumps that rules asked for.", "rule", ()),
    "failed_follow_ups": ("Failures after a dump.", "step", ("analyze", "compress", "command")),
}


async def exposition(service: Service) -> bytes:
    return generate_latest(_Snapshot(service, await service.shelf.dumps()))


@dataclass
class _Snapshot:
    service: Service
    dumps: list[Dump]

    def collect(self) -> Iterator[Metric]:
        status, stored = self.service.status(), [dump for dump in self.dumps if dump.path]
        size = sum(dump.file_bytes for dump in stored)
        yield GaugeMetricFamily("ddms_processes", "Processes listed.", status.processes)
        yield GaugeMetricFamily("ddms_receiving_dumps", "Dumps under way.", status.receiving)
        yield GaugeMetricFamily("ddms_stored_dumps", "Dump files in the store.", len(stored))
        yield GaugeMetricFamily("ddms_stored_bytes", "Their size.", size)
        for name, count in status.counters.items():
            yield CounterMetricFamily(
                f"ddms_{name}", f"{name.replace('_', ' ')}.".capitalize(), count
            )
        yield from self._totals()
        yield from self._heaps()
        yield from ProcessCollector(registry=None).collect()

    def _totals(self) -> Iterator[Metric]:
        totals = self.service.journal.totals
        for name, (meaning, label, usual) in _TOTALS.items():
            family = CounterMetricFamily(f"ddms_{name}", meaning, labels=[label] if label else [])
            for value in sorted({*usual, *(value for metric, value in totals if metric == name)}):
                family.add_metric([value], totals[name, value])
            yield family

    def _heaps(self) -> Iterator[Metric]:
        for name, meaning in _HEAP.items():
            labels = ["id", "process", "pid", "runtime"]
            family = GaugeMetricFamily(f"ddms_heap_{name}", meaning, labels=labels)
            for entry in self.service.registry.entries():
                if (value := getattr(entry.figures, name, None)) is not None:
                    who = entry.process
                    shown = printable(who.name[:LONGEST_LABEL])
                    family.add_metric([who.id, shown, str(who.pid or ""), who.runtime], value)
            yield family
