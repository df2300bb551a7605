"""What `ddms native` says at the end. The program has stdout, so the text goes to stderr."""

from pathlib import Path
from typing import Any

from ddms_server.callstacks.folding import LACKS_LINES, Stack, findings
from ddms_server.callstacks.names import title
from ddms_server.callstacks.owners import is_in_python
from ddms_server.callstacks.words import peak_words
from ddms_server.cli.render import reports
from ddms_server.cli.render.output import say, size
from ddms_server.native.profiler import ProfiledRun
from protocol.pprof import Profile

SHOWN_STACKS, LISTED_STACKS = 5, 100
SHOWN_PROCESSES = 8
HIGH_PEAK_FACTOR, HIGH_PEAK_BYTES = 2, 1 << 20  # above what is held at exit
WHY_NO_HOOKS = "is it static or privileged, was its environment cleared, or did it end at once?"
PYTHONS_OWN = (
    "the largest stack is Python's own, and no extension's; "
    "to see which variables hold its objects, use `ddms run` and `ddms dump`"
)


def summary(run: ProfiledRun, profile: Profile, file: Path | None) -> dict[str, Any]:
    """With --peak the `live_` figures and the stacks are of the peak."""
    assert profile.peak
    held, processes = profile.held(), _processes(run)
    return {
        "live_bytes": sum(sample.live_bytes for sample in held),
        "live_allocations": sum(sample.live_allocations for sample in held),
        "exit_bytes": sum(each["exit_bytes"] for each in processes),
        "peak_bytes": profile.peak.bytes,
        "peak_error_bytes": profile.peak.error_bytes,
        "interval": profile.interval,
        "losses": profile.losses,
        "processes": processes,
        "left_out_children": run.left_out_children,
        "not_profiled": [{"pid": pid, "name": name} for pid, name in run.unentered.items()],
        "stacks": [
            {
                "name": Stack(sample.frames).title,
                "live_bytes": sample.live_bytes,
                "live_allocations": sample.live_allocations,
                "frames": [{"function": f.function, "place": f.place} for f in sample.frames],
            }
            for sample in held[:LISTED_STACKS]
        ],
        "exit_status": run.status,
        "path": file and str(file.absolute()),
    }


def show(run: ProfiledRun, profile: Profile, file: Path | None) -> None:
    _show_totals(run, profile)
    found = findings(profile.held())
    total = sum(each.live_bytes for each in found)
    for each in found[:SHOWN_STACKS]:
        frames = [(title(f.function), f.place, folded) for f, folded in each.lines]
        for text in reports.stack_lines(each.live_bytes, each.live_allocations, total, frames):
            say(text)
    if rest := found[SHOWN_STACKS:]:
        amount = size(sum(each.live_bytes for each in rest))
        say(f"... and {amount} in smaller stacks: {len(rest):,}")
    if len(processes := _processes(run)) > 1:
        _show_processes(processes)
    if any(each.stack.may_hide_own for each in found[:SHOWN_STACKS]):
        say(f"ddms: in some stacks {LACKS_LINES}")
    if found and is_in_python(found[0].stack.own):
        say(f"ddms: {PYTHONS_OWN}")
    for loss in profile.losses:
        say(f"ddms: the profile is incomplete: {loss}")
    if file:
        say(f"ddms: wrote {file.absolute()}")


def say_why_there_is_none(run: ProfiledRun) -> None:
    name = next(iter(run.unentered.values()), "the program")
    say(f"ddms: no profile: the hooks did not start in {name}; {WHY_NO_HOOKS}")


def say_what_is_left_out(run: ProfiledRun) -> None:
    if run.unentered:
        pid, name = next(iter(run.unentered.items()))
        say(
            f"ddms: programs in which the hooks did not start: {len(run.unentered):,}, such as "
            f"{name} (pid {pid}); {WHY_NO_HOOKS}"
        )
    if run.left_out_children:
        say("ddms: it started other processes, which were not profiled; --children adds them")
    if running := [each for each in run.programs if each.client.was_left_running]:
        say(
            f"ddms: processes that run on, and are no longer profiled: {len(running)}, such as "
            f"{running[0].name} (pid {running[0].pid}); keep a server in the foreground"
        )


def _show_totals(run: ProfiledRun, profile: Profile) -> None:
    assert profile.peak
    counts, sizes = zip(*(each.client.live() for each in run.programs), strict=True)
    sampled = f"estimated from a sample each {size(profile.interval)}"
    how = "exact" if profile.interval == 1 else sampled
    noun = "allocation" if sum(counts) == 1 else "allocations"
    say(f"ddms: {size(sum(sizes))} in {sum(counts):,} {noun} is still held ({how})")
    whose = "the highest peak of a process" if len(run.programs) > 1 else "the peak"
    is_high = profile.peak.bytes > HIGH_PEAK_FACTOR * sum(sizes) + HIGH_PEAK_BYTES
    more = "; --peak shows its stacks" if is_high else ""
    if profile.is_at_peak:
        more = "; its stacks:"
    say(f"ddms: {whose} was {peak_words(profile.peak)}{more}")


def _processes(run: ProfiledRun) -> list[dict[str, Any]]:
    """The one with the highest peak comes first."""
    rows: list[dict[str, Any]] = [
        {
            "pid": each.pid,
            "name": each.name,
            "exit_bytes": each.client.live()[1],
            "peak_bytes": each.client.peak().bytes,
        }
        for each in run.programs
    ]
    return sorted(rows, key=lambda row: -row["peak_bytes"])


def _show_processes(processes: list[dict[str, Any]]) -> None:
    say(f"{'HELD':>10} {'PEAK':>10}  PROCESS")
    for each in processes[:SHOWN_PROCESSES]:
        figures = f"{size(each['exit_bytes']):>10} {size(each['peak_bytes']):>10}"
        say(f"{figures}  {each['name']} (pid {each['pid']})")
    if len(processes) > SHOWN_PROCESSES:
        say(f"... and {len(processes) - SHOWN_PROCESSES:,} more processes")
