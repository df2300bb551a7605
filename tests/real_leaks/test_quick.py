"""The quick part of the benchmark: small leaks and odd ones, in each runtime."""

import os

import pytest

from tests.real_leaks.cases import cases_in
from tests.real_leaks.scoring import diff_of, headline_of, score_of
from tests.support import needs

QUICK = ["log-watcher", "p-timeout", "pyserial", "multidict"]


@pytest.mark.parametrize("name", QUICK)
def test_the_leak_is_named_and_its_cure_is_steady(ddms, tmp_path, name):
    if not os.environ.get("DDMS_REAL_LEAKS"):
        needs.missing("DDMS_REAL_LEAKS does not name a folder to install the libraries in")
    case = cases_in()[name]
    diffs = {variant: diff_of(case, variant, tmp_path, ddms) for variant in case.variants}
    said = {variant: (diff["verdict"], headline_of(diff)) for variant, diff in diffs.items()}
    assert False not in score_of(case, diffs), said
