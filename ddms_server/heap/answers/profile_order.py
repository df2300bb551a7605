"""Whether profiles are of one program or even one process, and in which order they were taken."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ddms_server.callstacks.owners import Owner, owner_of
from ddms_server.heap.formats.pprof import ProfileDump
from protocol.pprof import Module, ProfileFrame

# What every program of a language has: `main`, and the libraries of Go and of Node.
_COMMON_NAME = re.compile(r"(main\.)?main$|runtime[./]|\(.*\)$")
_COMMON_FILE = re.compile(r"node:|.*/(go|golang)[\d.-]*/src/|.*/toolchain@")


def ages_of(profiles: Sequence[ProfileDump]) -> list[int]:
    """Return a number for each profile that is higher the later it was taken; 0 if unknown.

    One that was converted from text, as gperftools' are, has no time. But what a process has
    allocated only rises, so that serves as its clock.
    """
    times = [each.taken_ns for each in profiles]
    if all(times) or not are_of_one_process(profiles):
        return times
    return [each.allocated.total() + 1 for each in profiles]


def are_of_one_process(profiles: Sequence[ProfileDump]) -> bool:
    """Return whether the profiles could all have been taken from one run of a program."""
    in_order = sorted(profiles, key=lambda each: each.allocated.total())
    has_counters = bool(in_order[-1].allocated)
    return has_counters and all(_goes_on(*pair) for pair in pairwise(in_order))


def _goes_on(earlier: ProfileDump, later: ProfileDump) -> bool:
    """Return whether their code lies at the same addresses, and no stack's counter has fallen."""
    places = {module.path: module for module in _modules(later)}
    has_moved = any(places.get(each.path, each) != each for each in _modules(earlier))
    return not has_moved and earlier.allocated <= later.allocated


def are_of_different_programs(profiles: Sequence[ProfileDump]) -> bool:
    return any(_are_unrelated(*pair) for pair in pairwise(profiles))


def _are_unrelated(one: ProfileDump, other: ProfileDump) -> bool:
    """Return whether two profiles are of different programs.

    A shared build id says that they are not. Otherwise their functions' names decide, or failing
    those, their executables' names.
    """
    programs = [[each for each in _modules(p) if ".so" not in each.path] for p in (one, other)]
    builds, other_builds = ({each.build_id for each in found} - {""} for found in programs)
    if builds & other_builds:
        return False
    names, other_names = _own_functions(one), _own_functions(other)
    if names and other_names:
        return 2 * len(names & other_names) < min(len(names), len(other_names))
    files, other_files = ({each.path.rpartition("/")[2] for each in found} for found in programs)
    return bool(files and other_files and not files & other_files)


def _modules(profile: ProfileDump) -> set[Module]:
    return {frame.module for frame in profile.frames if frame.module and frame.module.path}


def _own_functions(profile: ProfileDump) -> set[str]:
    return {frame.function for frame in profile.frames if _is_own(frame)}


def _is_own(frame: ProfileFrame) -> bool:
    is_common = _COMMON_NAME.match(frame.function) or _COMMON_FILE.match(frame.file)
    return frame.is_named and owner_of(frame) >= Owner.SYSTEM and not is_common
