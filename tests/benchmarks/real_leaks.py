"""Whether `diff` tells the truth about leaks in real libraries."""

from tests.benchmarks.figures import Figure
from tests.real_leaks.cases import cases_in
from tests.real_leaks.scoring import diff_of, score_of
from tests.support.daemon import Command


def real_leaks(folder):
    """three dumps of each leak, and of its cure"""
    ddms = Command(folder / "data")
    scores = [
        score_of(case, {each: diff_of(case, each, folder, ddms) for each in case.variants})
        for case in cases_in().values()
    ]
    reported, named, _, quiet = zip(*scores, strict=True)
    yield _share("leaks that are reported", reported, at_least=100)
    yield _share("first headlines that name the holder", named, at_least=93)
    yield _share("cures that are steady", quiet, at_least=96)


def _share(what, marks, at_least):
    right, wrong = marks.count(True), marks.count(False)
    percent = 100 * right / (right + wrong)
    return Figure(f"{what}: {right} of {right + wrong}", percent, "%", at_least=at_least)


BENCHMARKS = [real_leaks]
