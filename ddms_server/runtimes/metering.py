"""The process's memory in each sample: its total anew, and its parts as they were last found."""

from dataclasses import replace

from ddms_server.local.accounting.survey import Survey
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
            )
        if not (account := self._account):
            return figures
        total = figures.process_bytes or account.process_bytes
        return figures.with_account(account.at_total(total))
