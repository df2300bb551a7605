"""How long a dump is likely to pause a program."""

import sys

from ddms_server.model.text import format_duration
from ddms_server.model.values import HeapFigures, RuntimeKind

MB = 1e6
# By runtime, as the benchmarks measure them: the seconds of any dump, and the bytes in each second
# more. Python is paused only while it forks, and `ddms native` has its profile at hand.
_COSTS: dict[RuntimeKind | None, tuple[float, float]] = {
    "jvm": (0.1, 150 * MB),
    "android": (0.5, 30 * MB),
    "node": (0.3, 20 * MB),
    "python": (0.01, 20_000 * MB),
    "native": (0.0, float("inf")),
}


def pause_words(figures: HeapFigures) -> str:
    """Return what a dump costs, in words that follow "each dump"."""
    has_no_fork = figures.runtime == "python" and sys.platform != "linux"
    if has_no_fork or figures.runtime not in _COSTS or figures.allocated_bytes is None:
        return "may pause it until the dump is stored"
    fixed, pace = _COSTS[figures.runtime]
    seconds = fixed + figures.allocated_bytes / pace
    if not seconds:
        return "leaves it running"
    return f"pauses it for about {format_duration(float(f'{seconds:.1g}'))}"
