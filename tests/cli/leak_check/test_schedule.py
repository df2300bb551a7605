import pytest

from ddms_server.cli.leak_check.schedule import Schedule

MIB = 1 << 20


@pytest.mark.parametrize(
    ("seconds", "most", "first"), [(30, None, 2), (0.05, None, 10), (0.001, None, 25), (0.05, 3, 1)]
)
def test_the_first_series_is_short(seconds, most, first):
    assert Schedule(seconds, most).first_step == first


@pytest.mark.parametrize(
    ("seconds", "most", "round_bytes", "room", "runs"),
    [
        pytest.param(0.1, None, 100, None, 1200, id="enough for a cache"),
        pytest.param(0.1, None, 4 * MIB, None, 8, id="a large leak"),
        pytest.param(0.1, None, MIB, 50 * MIB, 5, id="near the limit"),
        pytest.param(0.1, 1004, 4 * MIB, None, 500, id="as many as were asked for"),
        pytest.param(0.1, 1004, 4 * MIB, 400 * MIB, 10, id="but not up to the limit"),
        pytest.param(0.1, 5, 100, None, 0, id="none left"),
    ],
)
def test_the_long_series_is_bounded(seconds, most, round_bytes, room, runs):
    schedule = Schedule(seconds, most)
    assert schedule.long_step(done=4, round_bytes=round_bytes, room=room) == runs


@pytest.mark.parametrize(
    ("most", "rounds", "seconds", "is_enough"),
    [(None, 4, 120, True), (None, 3, 90, False), (None, 50, 9, False), (1000, 4, 120, False)],
)
def test_the_clock_ends_a_long_step_unless_the_user_has_asked(most, rounds, seconds, is_enough):
    assert Schedule(30, most).is_long_enough(rounds=rounds, seconds=seconds) == is_enough
