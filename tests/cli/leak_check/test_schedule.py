import pytest

from ddms_server.cli.leak_check.schedule import Schedule

MIB = 1 << 20


@pytest.mark.parametrize(
    ("seconds", "most", "first"), [(30, None, 2), (0.05, None, 10), (0.001, None, 25), (0.05, 3, 1)]
)
def test_the_first_series_is_short(seconds, most, first):
    assert Schedule(seconds, most).first_step(of_runs=True) == first


@pytest.mark.parametrize(
    ("seconds", "most", "round_bytes", "room", "runs"),
    [
        pytest.param(0.1, None, 100, None, 100, id="ten seconds"),
        pytest.param(30, None, 100, None, 4, id="a slow command"),
        pytest.param(0.1, None, 4 * MIB, None, 8, id="a large leak"),
        pytest.param(0.1, None, MIB, 50 * MIB, 5, id="near the limit"),
        pytest.param(0.1, 1004, 4 * MIB, None, 500, id="as many as were asked for"),
        pytest.param(0.1, 1004, 4 * MIB, 400 * MIB, 10, id="but not up to the limit"),
        pytest.param(0.1, 5, 100, None, 0, id="none left"),
    ],
)
def test_the_long_series_is_bounded(seconds, most, round_bytes, room, runs):
    schedule = Schedule(seconds, most)
    assert schedule.long_step(first_step=2, done=4, round_bytes=round_bytes, room=room) == runs
