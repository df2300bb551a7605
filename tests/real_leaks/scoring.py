"""Dumping a case as a user would, and judging what `diff` says of it."""

from pathlib import Path
from typing import NamedTuple

DUMPS = 3
FIRST_LINES = 3  # a user reads no more before searching alone


class Score(NamedTuple):
    """`is_named` and `is_located` are None if no object holds the leak; `is_quiet`, if no cure."""

    is_reported: bool
    is_named: bool | None
    is_located: bool | None
    is_quiet: bool | None


def take_dumps(case, variant, folder, ddms, *, count=DUMPS):
    """Return the paths of a dump after each batch. Those that are in the folder are used again."""
    suffix = "heapsnapshot" if case.facts["runtime"] == "node" else "hprof"
    paths = [folder / f"{case.name}-{variant}-{number}.{suffix}" for number in range(count)]
    if not all(path.exists() for path in paths):
        with case.running(variant) as driver:
            for path in paths:
                driver.do_batch()
                path.unlink(missing_ok=True)
                ddms("dump", f"pid:{driver.pid}", "-o", path)
    return paths


def diff_of(case, variant, folder, ddms, *, count=DUMPS):
    """Return what `ddms diff --json` says of the variant's dumps."""
    paths = take_dumps(case, variant, folder, ddms, count=count)
    return ddms.json("diff", *paths)


def score_of(case, diffs):
    """Return how well the diffs, by variant, tell the case's story."""
    leaky, fixed = diffs["leaky"], diffs.get("fixed")
    is_growing = leaky["verdict"] == "growing"
    is_quiet = fixed and fixed["verdict"] == "steady"
    if case.facts.get("outside_heap"):
        return Score(is_growing and bool(leaky["outside_heap"]), None, None, is_quiet)
    is_named = any(label in headline_of(leaky) for label in case.facts["holder"])
    is_located = any(place in case.facts["lines"] for place, _ in first_lines_of(leaky))
    return Score(is_growing and bool(leaky["holders"]), is_named, is_located, is_quiet)


def first_lines_of(diff):
    """Return the first holder's first lines, each as `FILE:LINE` and with what is said of it."""
    lines = diff["holders"][0]["lines"][:FIRST_LINES] if diff["holders"] else []
    return [
        (f"{Path(each['file']).name}:{each['line']}", f"{each['kind']}, {each['evidence']}")
        for each in lines
    ]


def headline_of(diff):
    return next((each["name"] for each in diff["holders"] + diff["outside_heap"]), "")
