"""The stacks that hold more in later profiles, and whether that goes on."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ddms_server.callstacks.folding import Finding, findings
from ddms_server.heap.answers.listed_growth import ListedGrowth, listed_growth
from ddms_server.heap.answers.profile import as_held
from ddms_server.heap.answers.profile_order import are_of_one_process
from ddms_server.heap.formats.pprof import ProfileDump
from ddms_server.heap.results import HolderGrowth
from ddms_server.model.courses import Course, course_of, sampling_noise

NOISE = 1 << 10  # bytes; a few blocks, by which any two profiles differ
FEWEST_SAMPLES = 3  # any small block may be hit by chance, and then stands for a whole interval


class _StackSeries:
    """The bytes that one call stack holds in each profile.

    Across builds, stacks that differ only in their line numbers share one series.
    """

    def __init__(self, profiles: int) -> None:
        self.sizes, self.allocations = [0] * profiles, [0] * profiles
        self._allocated = [0] * profiles
        self._gains_by_line = Counter[object]()
        self._last_by_line: dict[object, Finding] = {}

    def add(self, step: int, finding: Finding) -> None:
        self.sizes[step] += finding.live_bytes
        self.allocations[step] += finding.live_allocations
        self._allocated[step] += finding.allocated_bytes
        line = finding.stack.identity
        if step == 0:
            self._gains_by_line[line] -= finding.live_bytes
        elif step == len(self.sizes) - 1:
            self._gains_by_line[line] += finding.live_bytes
            self._last_by_line[line] = finding

    @property
    def gain(self) -> int:
        return self.sizes[-1] - self.sizes[0]

    def course(self, *, interval: int, is_one_process: bool) -> Course:
        """Return the stack's course, ignoring changes that sampling error could explain.

        Within one process, a block that stays allocated is sampled only once. So only memory that
        was freed and allocated again adds error.
        """
        swaying = max(0, *self.sizes)
        if is_one_process:
            freed = self._allocated[-1] - self.sizes[-1]
            swaying = min(swaying, max(freed, 0))
        noise = max(NOISE, FEWEST_SAMPLES * interval, sampling_noise(swaying, interval=interval))
        return course_of(self.sizes, noise=noise)

    def as_holder(self, course: Course) -> HolderGrowth:
        """Return its growth, under the line that gained most."""
        line = max(self._last_by_line, key=self._gains_by_line.__getitem__)
        held = as_held(self._last_by_line[line])
        return HolderGrowth(
            name=held.name,
            id=held.id,
            path=held.path,
            short_path=held.short_path,
            stack=held.stack,
            lines=held.lines,
            identity=held.identity,
            bytes=self.sizes,
            course=course,
            bytes_delta=self.gain,
            entries_delta=self.allocations[-1] - self.allocations[0] or None,
            retained_bytes=self.sizes[-1],
        )


def rising_stacks(profiles: Sequence[ProfileDump]) -> ListedGrowth:
    """Return the stacks that gained. In each course the largest gain is first."""
    interval, is_one_process = max(each.interval for each in profiles), are_of_one_process(profiles)
    by_course = defaultdict[Course, list[_StackSeries]](list)
    risen = (each for each in _matched_stacks(profiles) if each.gain > 0 and each.sizes[-1])
    for series in sorted(risen, key=lambda each: -each.gain):
        course = series.course(interval=interval, is_one_process=is_one_process)
        by_course[course].append(series)
    return listed_growth(by_course, _StackSeries.as_holder)


def _matched_stacks(profiles: Sequence[ProfileDump]) -> list[_StackSeries]:
    """Return each stack's series. Stacks are matched from the user's own frame outwards.

    Across builds only their functions count, since lines move.
    """
    is_one_build = _are_of_one_build(profiles)
    found = defaultdict[object, _StackSeries](lambda: _StackSeries(len(profiles)))
    for step, profile in enumerate(profiles):
        for finding in findings(profile.held):
            exact = finding.stack.identity
            key = exact if is_one_build else tuple(function for function, _, _ in exact)
            found[key].add(step, finding)
    return list(found.values())


def _are_of_one_build(profiles: Sequence[ProfileDump]) -> bool:
    builds = [{frame.module.build_id for frame in each.frames if frame.module} for each in profiles]
    return all(builds) and all("" not in each and each == builds[0] for each in builds)
