"""`assert_no_leaks`. A failure takes seconds, so only `test_plugin.py` has a real one."""

import subprocess
import sys

import pytest

from ddms_server import InvalidRequest, assert_no_leaks
from ddms_server.testing.check import LeakCheck
from ddms_server.testing.outcome import Outcome

PROGRAM = """
import asyncio, sys
from ddms_server import assert_no_leaks, assert_no_leaks_async

async def wait_briefly():
    asyncio.get_running_loop().call_later(60, print).cancel()

assert_no_leaks(lambda: [object()] * 100)
asyncio.run(assert_no_leaks_async(wait_briefly))
assert "numpy" not in sys.modules
"""


def test_clean_functions_pass():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)


async def asynchronous():
    pass


def generator():
    yield


@pytest.mark.parametrize("function", [asynchronous, lambda: asynchronous(), generator])
def test_a_function_whose_call_does_no_work_is_refused(function):
    with pytest.raises(InvalidRequest, match="asynchronous|generator"):
        assert_no_leaks(function)


@pytest.mark.parametrize("terms", [{"ignore": "*"}, {"ignore": [3]}, {"seconds": 0}])
def test_terms_that_make_no_sense_are_refused(terms):
    with pytest.raises(InvalidRequest):
        assert_no_leaks(list, **terms)


def test_the_functions_own_error_is_passed_on():
    with pytest.raises(IndexError):
        assert_no_leaks([1, 2, 3].pop)


@pytest.mark.parametrize(
    ("verdict", "message"), [("growing", "^Why.$"), ("unknown", "^Not checked for leaks. Why.$")]
)
def test_only_a_steady_verdict_passes(monkeypatch, verdict, message):
    def simulated_rounds(_):
        yield
        return Outcome(verdict, "Why.")

    monkeypatch.setattr(LeakCheck, "_rounds", simulated_rounds)
    with pytest.raises(AssertionError, match=message):
        assert_no_leaks(list)
