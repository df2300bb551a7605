"""The recipes of examples/leaks. Android's is with that runtime's tests."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.daemon import DDMS, environment
from tests.support.jvm import java_program, javac

RECIPES = Path(__file__).parents[3] / "examples" / "leaks"
JUNIT = Path("/usr/share/java/junit4.jar")


@pytest.fixture
def run_failing(data_dir):
    needs.program("curl")
    path = os.pathsep.join([str(Path(DDMS).parent), os.environ["PATH"]])

    def run(*command):
        env = environment(data_dir, PATH=path)
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=170)
        assert done.returncode == 1, done.stdout + done.stderr
        return done.stdout

    return run


def test_junit(run_failing, tmp_path):
    if not JUNIT.exists():
        needs.missing("Debian's junit4 is not installed")
    javac(tmp_path, "-cp", JUNIT, *RECIPES.glob("*.java"))
    class_path = f"{tmp_path}{os.pathsep}{JUNIT}"
    said = run_failing(
        java_program(), "-cp", class_path, "org.junit.runner.JUnitCore", "PricesTest"
    )
    assert "Tests run: 2,  Failures: 1" in said and "1) aForgottenWatch" in said, said
    assert re.search(r"It leaks: .*\nPricesTest.LISTENERS \+", said), said


def test_node(run_failing):
    said = run_failing(
        needs.program("node"), "--test", "--test-reporter=tap", RECIPES / "prices.test.cjs"
    )
    assert "\nok 1 - a closed" in said and "\nnot ok 2 - a forgotten" in said, said
    assert re.search(r"It leaks: .*\n *listeners\b", said), said
