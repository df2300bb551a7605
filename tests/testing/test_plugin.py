"""The plugin, in a pytest of its own. That is slow to start, so one run tries many things."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest


def run_pytest(folder, *options):
    """Return what pytest printed, and its report of each test by name."""
    command = [sys.executable, "-m", "pytest", "--junit-xml=report.xml", "--basetemp=temp"]
    variables = os.environ | {"TMPDIR": str(folder), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ended = subprocess.run(
        [*command, "-p", "ddms", *options],
        cwd=folder,
        env=variables,
        capture_output=True,
        text=True,
    )
    cases = ElementTree.parse(folder / "report.xml").iter("testcase")
    troubles = {}
    for case in cases:
        told = [each for each in case if each.tag != "properties"]
        troubles.setdefault(case.get("name"), []).extend(f"{e.tag}: {e.text}" for e in told)
    return SimpleNamespace(output=ended.stdout, troubles=troubles)


@pytest.mark.usefixtures("slow")
def test_each_test_of_a_suite_gets_its_due(tmp_path, cache_dir):
    shutil.copy(Path(__file__).with_name("sample_suite.py"), tmp_path / "test_shop.py")
    (tmp_path / "pytest.ini").write_text("[pytest]\ntrio_mode = true\n")

    run = run_pytest(tmp_path, "--leaks", "-p", "trio", "-p", "timeout", "--timeout=60")

    told = {name: "\n".join(troubles) for name, troubles in run.troubles.items() if troubles}
    assert told.keys() == {
        "test_marked_once",
        "test_failing",
        "test_skipped",
        "test_bad_pattern",
        "test_leaky",
    }
    assert "Not checked for leaks. It cannot be repeated, since run 2" in told["test_marked_once"]
    assert "ValueError: run 1" in told["test_failing"]
    assert "cannot ignore '*'" in told["test_bad_pattern"]
    assert "failure: It leaks: " in told["test_leaky"]
    assert "\nfixture.shop['orders'] +" in told["test_leaky"]
    assert 'shop["orders"].append(object())' in told["test_leaky"].partition("added at")[2]
    assert "SESSIONS" not in told["test_leaky"]  # which is ignored
    assert "extra_keyword_matches" not in told["test_leaky"]  # which is pytest's
    assert "OSError: cannot close" in told["test_leaky"]
    assert "test_shop.py::test_once - It cannot be repeated" in run.output
    assert run.output.count("DeprecationWarning: warned") == 1
    assert ", 1 not checked for leaks in " in run.output
    assert len(list(tmp_path.glob("temp/test_clean_fixtures_tea_[0-9]*"))) == 2
    assert not list(cache_dir.glob("indexes/*"))


def test_unused_it_imports_nothing_else_of_ours(tmp_path):
    (tmp_path / "test_plain.py").write_text(
        "import sys\n"
        "def test_modules():\n"
        "    ours = {name for name in sys.modules if name.startswith('ddms_server.')}\n"
        "    assert ours == {'ddms_server.testing', 'ddms_server.testing.plugin'}\n"
    )
    assert run_pytest(tmp_path).troubles == {"test_modules": []}
