"""The daemon's state, for Prometheus."""

from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ddms_server.model.text import printable
from ddms_server.model.values import Process
from ddms_server.service.core import Service
from ddms_server.store.catalog import Usage

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
LONGEST_LABEL = 200

# By a metric's name: the field of a sample, or of one of its parts, and what that means.
_FIGURES = {
    "heap_max_bytes": ("max_bytes", "The most that the heap may grow to."),
    "heap_size_bytes": ("size_bytes", "The heap's size."),
    "heap_allocated_bytes": ("allocated_bytes", "The part of the heap that is in use."),
    "heap_objects": ("objects", "Objects or allocations in the heap."),
    "process_bytes": ("process_bytes", "All of the process's private memory."),
    "process_limit_bytes": ("process_limit_bytes", "Its cgroup's limit, or the machine's memory."),
    "cgroup_bytes": ("cgroup_bytes", "What its cgroup holds, but for cached files."),
}
_PART_FIGURES = {
    "part_bytes": ("bytes", "One part of the process's memory."),
    "part_unused_bytes": ("unused_bytes", "What an allocator merely keeps of that part."),
}
_PROCESS_LABELS = ["id", "process", "pid", "runtime"]
# What each of the journal's totals counts, its label, and the values to show from the start.
_TOTALS: dict[str, tuple[str, str | None, tuple[str, ...]]] = {
    "connections": ("Processes that were listed.", None, ("",)),
    "samples": ("Heap samples taken.", None, ("",)),
    "received_bytes": ("Bytes of the dumps that have ended.", None, ("",)),
    "dumps": ("Dumps that have ended.", "state", ("complete", "partial", "refused")),
    "archived_dumps": ("Dumps uploaded to the archive.", None, ()),
    "removed_dumps": ("Dumps deleted.", "by", ("request", "retention")),
    "rule_firings": ("Dumps that rules asked for.", "rule", ()),
    "failed_follow_ups": ("Failures after a dump.", "step", ("analyze", "compress", "command")),
}


async def exposition(service: Service) -> bytes:
    families = _Snapshot(service, await service.stored.lookup.usage()).families()
    texts = (generate_latest(_OneFamily(family)) for family in families)
    async with aclosing(service.stored.pacer.each(texts)) as paced:
        return b"".join([text async for text in paced])


@dataclass
class _OneFamily:
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


@dataclass
class _Snapshot:
    service: Service
    stored: Usage

    def families(self) -> Iterator[Metric]:
        status = self.service.status()
        yield GaugeMetricFamily("ddms_processes", "Processes listed.", status.processes)
        yield GaugeMetricFamily("ddms_receiving_dumps", "Dumps under way.", status.receiving)
        yield GaugeMetricFamily("ddms_stored_dumps", "Dump files in the store.", self.stored.files)
        yield GaugeMetricFamily("ddms_stored_bytes", "Their size.", self.stored.bytes)
        if archive := status.archive:
            for name, meaning, value in (
                ("waiting_dumps", "Dumps that wait for the archive.", archive["waiting"]),
                ("waiting_bytes", "Their size.", archive["waiting_bytes"]),
                ("failing", "1 while the archive fails.", int(bool(archive["error"]))),
            ):
                yield GaugeMetricFamily(f"ddms_archive_{name}", meaning, value)
        for name, count in status.counters.items():
            yield CounterMetricFamily(
                f"ddms_{name}", f"{name.replace('_', ' ')}.".capitalize(), count
            )
        yield from self._totals()
        yield from self._figures()
        yield from self._parts()
        yield from ProcessCollector(registry=None).collect()

    def _totals(self) -> Iterator[Metric]:
        totals = self.service.journal.totals
        for name, (meaning, label, usual) in _TOTALS.items():
            family = CounterMetricFamily(f"ddms_{name}", meaning, labels=[label] if label else [])
            for value in sorted({*usual, *(value for metric, value in totals if metric == name)}):
                family.add_metric([value], totals[name, value])
            yield family

    def _figures(self) -> Iterator[Metric]:
        for name, (field, meaning) in _FIGURES.items():
            family = GaugeMetricFamily(f"ddms_{name}", meaning, labels=_PROCESS_LABELS)
            for entry in self.service.registry.entries():
                if (value := getattr(entry.figures, field, None)) is not None:
                    family.add_metric(_labels_of(entry.process), value)
            yield family

    def _parts(self) -> Iterator[Metric]:
        for name, (field, meaning) in _PART_FIGURES.items():
            family = GaugeMetricFamily(f"ddms_{name}", meaning, labels=[*_PROCESS_LABELS, "part"])
            for entry in self.service.registry.entries():
                for part in (entry.figures and entry.figures.parts) or []:
                    if (value := getattr(part, field)) is not None:
                        family.add_metric([*_labels_of(entry.process), part.name], value)
            yield family


def _labels_of(process: Process) -> list[str]:
    name = printable(process.name[:LONGEST_LABEL])
    return [process.id, name, str(process.pid or ""), process.runtime]
