"""Score `diff` on real leaks, case by case: `python -m tests.real_leaks [NAME...]`."""

import argparse
import tempfile
from pathlib import Path

from tests.real_leaks.cases import CASES, cases_in
from tests.real_leaks.scoring import DUMPS, Score, diff_of, headline_of, score_of, take_dumps
from tests.support.daemon import DDMS

MARKS = {True: "yes", False: "NO", None: "-"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to run; all of them if none is named")
    parser.add_argument("--cases", type=Path, default=CASES, help="a folder of cases")
    parser.add_argument("--keep", type=Path, help="keep the dumps here, and use them again")
    parser.add_argument("--dumps", type=int, default=DUMPS, help="how many to take of each")
    parser.add_argument("--ddms", default=DDMS, help="the command to score")
    parser.add_argument("--only-dump", action="store_true", help="take the dumps, and no more")
    options = parser.parse_args()
    cases = cases_in(options.cases)
    if unknown := set(options.names) - cases.keys():
        parser.error(f"no case {', '.join(unknown)}; there are: {', '.join(cases)}")
    chosen = [cases[name] for name in options.names or cases]
    how = {"ddms": options.ddms, "count": options.dumps}
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        if options.only_dump:
            for case in chosen:
                for variant in case.variants:
                    take_dumps(case, variant, folder, **how)
        else:
            report(chosen, folder, how)


def report(cases, folder, how):
    print(f"{'case':<28}{'reported':<10}{'named':<7}{'quiet':<7}first headline")
    scores = []
    for case in cases:
        diffs = {variant: diff_of(case, variant, folder, **how) for variant in case.variants}
        scores.append(score_of(case, diffs))
        reported, named, quiet = (MARKS[each] for each in scores[-1])
        print(f"{case.name:<28}{reported:<10}{named:<7}{quiet:<7}{headline_of(diffs['leaky'])}")
        if scores[-1].is_quiet is False:
            print(f"{'':<45}fixed: {diffs['fixed']['verdict']}, {headline_of(diffs['fixed'])}")
    for what, marks in zip(Score._fields, zip(*scores, strict=True), strict=True):
        print(f"{what}: {marks.count(True)} of {len(marks) - marks.count(None)}")


main()
