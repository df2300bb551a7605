"""`assert_no_leaks`. Those that measure have a small process of their own."""

import subprocess
import sys

import pytest

from ddms_server import InvalidRequest, assert_no_leaks

PROGRAM = """
import asyncio, ctypes, sys
from ddms_server import assert_no_leaks, assert_no_leaks_async

async def wait_briefly():
    asyncio.get_running_loop().call_later(60, print).cancel()

assert_no_leaks(lambda: [object()] * 100)
asyncio.run(assert_no_leaks_async(wait_briefly))
try:
    assert_no_leaks(lambda: ctypes.pythonapi.PyMem_RawMalloc(40))
except AssertionError as error:
    print(error)
assert "numpy" not in sys.modules
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only glibc's malloc is counted")
def test_clean_functions_pass_and_a_small_leak_in_c_fails():
    said = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert said.startswith("It leaks: 48 B for each repeat")
    assert "no object owns it" in said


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
