"""What a benchmark reports, and how memory is read."""

import re
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20


@dataclass
class Figure:
    what: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def missed(self):
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)

    def __str__(self):
        target = ""
        if self.at_most is not None or self.at_least is not None:
            bound = f"<= {self.at_most:g}" if self.at_least is None else f">= {self.at_least:g}"
            target = f"target {bound}: {'MISSED' if self.missed else 'met'}"
        return f"{self.what:<52}{self.value:>10.2f} {self.unit:<6}{target}".rstrip()


def memory_mib(pid, field="VmRSS"):
    """VmHWM is the kernel's own record of the peak, which no sampling can miss."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) / 1024
