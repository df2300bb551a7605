"""Score `diff` or `leaks` on real leaks: `python -m tests.real_leaks [NAME...]`."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.real_leaks.cases import CASES, cases_in
from tests.real_leaks.checking import busy_loops, check_of
from tests.real_leaks.scoring import (
    DUMPS,
    Score,
    diff_of,
    first_lines_of,
    headline_of,
    score_of,
    take_dumps,
)
from tests.support.daemon import DDMS, Command

MARKS = {True: "yes", False: "NO", None: "-"}
INDENT = 61  # under the headline
RIGHT_VERDICTS = {"leaky": "growing", "fixed": "steady"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to run; all of them if none is named")
    parser.add_argument("--cases", type=Path, default=CASES, help="a folder of cases")
    parser.add_argument("--keep", type=Path, help="keep the dumps here, and use them again")
    parser.add_argument("--dumps", type=int, default=DUMPS, help="how many to take of each")
    parser.add_argument("--ddms", default=DDMS, help="the command to score")
    parser.add_argument("--only-dump", action="store_true", help="take the dumps, and no more")
    parser.add_argument("--only-leaky", action="store_true", help="leave the cures out")
    parser.add_argument("--command", action="store_true", help="score `leaks`, and not `diff`")
    parser.add_argument("--times", type=int, default=1, help="with --command, checks of each")
    parser.add_argument("--busy", type=int, default=0, help="busy loops to run meanwhile")
    options = parser.parse_args()
    if options.command and (options.keep or options.only_dump or options.dumps != DUMPS):
        parser.error("with --command, ddms chooses and deletes the dumps")
    if options.times != 1 and not options.command:
        parser.error("--times needs --command")
    cases = cases_in(options.cases)
    if unknown := set(options.names) - cases.keys():
        parser.error(f"no case {', '.join(unknown)}; there are: {', '.join(cases)}")
    chosen = [cases[name] for name in options.names or cases]
    for case in chosen if options.only_leaky else []:
        case.variants = ["leaky"]
    with tempfile.TemporaryDirectory() as temporary, busy_loops(options.busy):
        folder = (options.keep or Path(temporary)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        how = {"ddms": Command(folder / "data", options.ddms), "count": options.dumps}
        if options.only_dump:
            for case in chosen:
                for variant in case.variants:
                    take_dumps(case, variant, folder, **how)
        elif options.command:
            report(chosen * options.times, partial(check_of, ddms=options.ddms))
        else:
            report(chosen, partial(diff_of, folder=folder, **how))


def report(cases, answer_for):
    """Print a line for each case, the verdicts that were wrong, and the totals."""
    print(f"{'case':<28}{'reported':<10}{'named':<7}{'line':<7}{'quiet':<7}first headline")
    scores = []
    for case in cases:
        diffs = {variant: answer_for(case, variant) for variant in case.variants}
        scores.append(score_of(case, diffs))
        reported, *others = (MARKS[each] for each in scores[-1])
        marks = f"{reported:<10}" + "".join(f"{mark:<7}" for mark in others)
        print(f"{case.name:<28}{marks}{headline_of(diffs['leaky'])}")
        for place, said in first_lines_of(diffs["leaky"]):
            print(f"{'':<{INDENT}}{place} ({said})")
        for variant, diff in diffs.items():
            if diff["verdict"] != RIGHT_VERDICTS[variant]:
                print(f"{'':<{INDENT}}{variant}: {diff['verdict_text']} {headline_of(diff)}")
        sys.stdout.flush()
    for what, marks in zip(Score._fields, zip(*scores, strict=True), strict=True):
        print(f"{what}: {marks.count(True)} of {len(marks) - marks.count(None)}")


main()
