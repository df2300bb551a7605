"""What the pytest plugin finds, and what it costs."""

import os
import subprocess
import sys
import time
from statistics import median

from tests.benchmarks.figures import Figure
from tests.real_leaks.cases import cases_in

BESIDE_HEALTHY_DATA = """
import pytest

STOCK = [{"name": f"Item {n}", "sizes": [n, n + 1]} for n in range(270_000)]  # 100 MB
SEEN = []

@pytest.mark.no_leaks
def test_leaky():
    SEEN.append(object())
"""

PASSING = """
import pytest

@pytest.mark.no_leaks
def test_clean():
    assert sorted([2, 1]) == [1, 2]
"""

LOADING = """
import time, pytest, _pytest.config

plugins = _pytest.config.get_config().pluginmanager
began = time.process_time()
plugins.import_plugin("ddms_server.testing.plugin")
print(time.process_time() - began)
"""

# A case's driver does no batch if its input is empty. The test then does one piece of its work.
OF_A_CASE = """
import asyncio, io, sys
import pytest

sys.argv[1:], sys.stdin = [{variant!r}], io.StringIO()
from driver import *

{setup}

@pytest.mark.no_leaks
def test_case():
    {work}
"""
SETUP = {
    "frequenz-timer": """
async def new_timer():
    return Timer(timedelta(milliseconds=1), SkipMissedAndResync())

loop = asyncio.Runner()
timer = loop.run(new_timer())
"""
}
WORK = {
    "annotated-logger": "batch(1)",
    "anyio": "back_up(FILES[:1])",
    "django-components": "serve(1)",
    "frequenz-timer": "loop.run(batch(timer, 1))",
    "marshmallow": "batch(1)",
    "multidict": "batch(1)",
    "otel-py": "bill(ACCOUNTS[:1])",
    "pydantic": "import_sheets(1)",
    "pyserial": "batch(1)",
    "ujson": "save_routes(1)",
}


def run_pytest(folder, test, *options, path=()):
    """Return what a pytest with no other plugin prints for a test, and how long it takes."""
    (folder / "test_it.py").write_text(test)
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": os.pathsep.join(path)}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "ddms", "test_it.py", *options]
    began = time.perf_counter()
    ended = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    return ended.stdout, time.perf_counter() - began


def leak_tests(folder):
    """the pytest plugin"""
    said, seconds = run_pytest(folder, BESIDE_HEALTHY_DATA)
    is_found = "It leaks" in said and "test_it.SEEN +" in said
    yield Figure("one object for each repeat is found beside 100 MB", is_found, "", at_least=1)
    yield Figure("that test takes", seconds, "s")

    unmarked = PASSING.replace("no_leaks", "may_leak")
    extras = [run_pytest(folder, PASSING)[1] - run_pytest(folder, unmarked)[1] for _ in range(7)]
    yield Figure("the marker adds to a passing test, with its repeats", median(extras), "s", 1)

    loading = median(_seconds_to_load() for _ in range(7))
    yield Figure("loading the plugin, unused", loading * 1000, "ms", at_most=10)


def _seconds_to_load():
    return float(subprocess.check_output([sys.executable, "-c", LOADING]))


def said_of(case, variant, folder):
    """Return what pytest prints for one variant of a real leak."""
    installed = case.install(variant)
    test = OF_A_CASE.format(variant=variant, setup=SETUP.get(case.name, ""), work=WORK[case.name])
    return run_pytest(folder, test, path=[str(installed), str(installed / "site-packages")])[0]


def real_leak_tests(folder):
    """each real leak of Python's, and its cure, as a marked test"""
    cases = [case for case in cases_in().values() if case.name in WORK]
    failed = sum("It leaks" in said_of(case, "leaky", folder) for case in cases)
    passed = sum("1 passed" in said_of(case, "fixed", folder) for case in cases)
    yield Figure("leaks that fail", failed, "", at_least=len(cases))
    yield Figure("cures that pass", passed, "", at_least=len(cases))


BENCHMARKS = [leak_tests, real_leak_tests]
