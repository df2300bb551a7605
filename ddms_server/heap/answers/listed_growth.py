"""Which of the holders that gained a comparison lists."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from ddms_server.heap.results import HolderGrowth
from ddms_server.model.courses import Course

MOST_HOLDERS = 20  # of each course: a screenful, and naming each takes a pass over the dump
LISTED_COURSES: tuple[Course, ...] = ("growing", "unsettled", "levelled")

Found = TypeVar("Found")


class ListedGrowth(NamedTuple):
    """`holders` are growing or may be, and so are a number of smaller ones that are `unlisted`."""

    holders: list[HolderGrowth]
    levelled_off: list[HolderGrowth]
    unlisted: int


def listed_growth(
    by_course: Mapping[Course, Sequence[Found]], describe: Callable[[Found, Course], HolderGrowth]
) -> ListedGrowth:
    """Return the first holders of each course, described, and how many were left out."""
    growing, unsettled, levelled = (
        [describe(each, course) for each in by_course[course][:MOST_HOLDERS]]
        for course in LISTED_COURSES
    )
    holders = growing + unsettled
    found = len(by_course["growing"]) + len(by_course["unsettled"])
    return ListedGrowth(holders, levelled_off=levelled, unlisted=found - len(holders))
