from itertools import accumulate

import pytest

from ddms_server.model.courses import course_of, course_of_capacity


@pytest.mark.parametrize(
    ("gains", "course"),
    [
        pytest.param([0, 0], "flat", id="no change"),
        pytest.param([300, 300], "flat", id="a few hundred bytes"),
        pytest.param([9000, -9000], "flat", id="given back"),
        pytest.param([-9000, 5000], "flat", id="still below its start"),
        pytest.param([9000], "unsettled", id="two sizes"),
        pytest.param([0, 9000], "unsettled", id="only at the end"),
        pytest.param([0, 9000, 0], "unsettled", id="one step of a pool"),
        pytest.param([90_000, 9000], "unsettled", id="slowing"),
        pytest.param([80_000, 40_000, 20_000], "unsettled", id="halving"),
        pytest.param([9000, 9000], "growing", id="evenly"),
        pytest.param([9000, 5000], "growing", id="uneven traffic"),
        pytest.param([9000, 0, 9000], "growing", id="in steps"),
        pytest.param([0, 9000, 0, 9000, 0], "growing", id="between steps"),
        pytest.param([300] * 20, "growing", id="slowly for long"),
        pytest.param([9_000_000, 2000, 2000], "growing", id="after a warm-up"),
        pytest.param([9000, -2000, 9000, -2000, 9000], "growing", id="with work in flight"),
        pytest.param([9000, 0], "levelled", id="filled"),
        pytest.param([9000, 9000, 0], "levelled", id="filled later"),
        pytest.param([9_000_000, 2000], "levelled", id="filled and churning"),
        pytest.param([9000, 0, 9000, 0, 0], "levelled", id="a pool that stopped"),
    ],
)
def test_the_course_of_a_series(gains, course):
    assert course_of(list(accumulate(gains, initial=1_000_000)), noise=1000) == course


@pytest.mark.parametrize(
    ("sizes", "course"),
    [
        pytest.param([2000, 2000, 2000], "flat", id="never full"),
        pytest.param([2000, 4000, 4000], "unsettled", id="filling its new room"),
        pytest.param([2000, 4000, 4000, 8000], "growing", id="full again"),
        pytest.param([2000, 4000, 8000, 8000], "unsettled", id="waiting twice as long"),
        pytest.param([2000, 4000, 4000, 4000], "levelled", id="overdue"),
    ],
)
def test_the_course_of_a_table_that_doubles(sizes, course):
    assert course_of_capacity(sizes, noise=1000) == course
