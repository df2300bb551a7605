"""A percentage rule's watch on the process's cgroup, whose limit is what kills."""

import math

from ddms_server.model.text import Threshold, format_size
from ddms_server.model.values import HeapFigures

LEAST_SHARE = 0.01  # of what a cgroup holds: the dump of a smaller bystander would explain nothing


class CgroupWatch:
    """Tells when a process's cgroup passes a rule's percentage of its limit.

    It is armed separately from the heap's trigger, so that a cgroup that stays full hides no leak
    in the heap. `seconds_left` is the time to the threshold at the latest rate of growth.
    """

    def __init__(self, rearm_below: float) -> None:
        self.is_armed = True
        self.seconds_left = math.inf
        self._rearm_below = rearm_below
        self._earlier: tuple[float, int] | None = None

    def check(self, now: float, figures: HeapFigures, above: Threshold) -> str | None:
        """Take in a sample, and return the reason to dump if there is one."""
        held, limit = figures.cgroup_bytes, figures.process_limit_bytes
        self.seconds_left = math.inf
        if not (above.is_percent and held and limit and (threshold := above.in_bytes(limit))):
            return None
        self.is_armed |= held < threshold * self._rearm_below
        earlier, self._earlier = self._earlier, (now, held)
        if not self.is_armed or (figures.process_bytes or 0) < held * LEAST_SHARE:
            return None
        if held > threshold:
            return f"its cgroup holds {format_size(held)}, above {above} of {format_size(limit)}"
        if earlier and (grown := held - earlier[1]) > 0:
            self.seconds_left = (now - earlier[0]) * (threshold - held) / grown
        return None
