"""The process's memory in each sample: its total anew, and its parts as they were last found."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ddms_server.local.accounting.survey import Survey
from ddms_server.local.activity import ProcessorTime, processor_time
from ddms_server.model.memory_account import MemoryAccount
from ddms_server.model.values import HeapFigures
from ddms_server.system.memory import Gauge


class Meter:
    """Adds the whole process's memory, and its parts, to each sample of a heap.

    `gauge` reads the total. It is None until the process is proven to be on this machine.
    """

    def __init__(self) -> None:
        self.gauge: Gauge | None = None
        self._account: MemoryAccount | None = None
        self._shared_bytes = 0  # which an account counts, and the gauge does not
        self._answering_seconds: float | None = None

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Count what the main thread does during the block as its answer to a question of ours."""
        before = self._main_thread_time()
        try:
            yield
        finally:
            if before and (after := self._main_thread_time()):
                self._answering_seconds = (self._answering_seconds or 0) + after.work_since(before)

    def remember(self, survey: Survey) -> None:
        self._account, self._shared_bytes = survey.account(), survey.shared_bytes

    def completed(self, figures: HeapFigures) -> HeapFigures:
        """Return the figures with what is known of the whole process."""
        if reading := self.gauge and self.gauge.read():
            figures = replace(
                figures,
                process_bytes=reading.private_bytes + self._shared_bytes,
                process_limit_bytes=reading.limit_bytes,
                cgroup_bytes=reading.cgroup_bytes,
                answering_seconds=self._answering_seconds,
            )
        if not (account := self._account):
            return figures
        total = figures.process_bytes or account.process_bytes
        return figures.with_account(account.at_total(total))

    def _main_thread_time(self) -> ProcessorTime | None:
        return processor_time(self.gauge.pid, main_thread_only=True) if self.gauge else None
