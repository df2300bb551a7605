"""Doubting that a holder has stopped, where the last dump was merely taken too soon."""

from collections.abc import Sequence

from ddms_server.heap.results import Diff, HolderGrowth
from ddms_server.model.courses import EVEN, SLOW

LEAST_DOUBTED = 256 << 10  # bytes in the step before; a smaller gain is most often warm-up


def doubt_what_kept_its_pace(result: Diff, times: Sequence[int]) -> None:
    """Make `unsettled` each levelled holder that gained less only since its last step was short.

    `times` says when each dump was taken.
    """
    if len(times) < 3:
        return
    step_before, last_step = times[-2] - times[-3], times[-1] - times[-2]
    if not 0 < last_step < SLOW * step_before:
        return
    for holder in list(result.levelled_off):
        if _kept_its_pace(holder, share_of_time=last_step / step_before):
            holder.course = "unsettled"
            result.levelled_off.remove(holder)
            result.holders.append(holder)


def _kept_its_pace(holder: HolderGrowth, *, share_of_time: float) -> bool:
    if holder.bound or holder.is_soft:  # which stop by themselves
        return False
    *_, first, middle, last = holder.used_bytes or holder.bytes
    gain_before = middle - first
    return gain_before >= LEAST_DOUBTED and last - middle >= EVEN * share_of_time * gain_before
