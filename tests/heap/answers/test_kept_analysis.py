"""A real Python's lines, as commands and reports give them while its source changes."""

import json
import sys

import pytest

SOURCE = """\
ORDERS = []

def remember(number):
    ORDERS.append(bytes(100_000))
for number in range(100):
    remember(number)
"""
ADDING = "ORDERS.append(bytes(100_000))"


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "app/orders.py").parent.mkdir()
    path.write_text(SOURCE)
    return path


@pytest.fixture
def dump(ddms, script):
    ddms("run", "--dump-at-exit", sys.executable, script)
    return ddms.json("dumps")[0]["id"]


def first_line(ddms, dump, *options):
    lines = ddms.json("analyze", dump, *options)["suspects"][0]["lines"]
    return lines and (lines[0]["file"], lines[0]["line"], lines[0]["text"])


def test_a_kept_answer_follows_its_source(ddms, dump, script, tmp_path):
    assert first_line(ddms, dump) == (str(script), 4, ADDING)
    script.write_text(f"# a new first line\n{SOURCE}")
    assert first_line(ddms, dump) == []
    (copy := tmp_path / "orders.py").write_text(SOURCE)
    assert first_line(ddms, dump, "--code", tmp_path) == (str(copy), 4, ADDING)


def test_reports_have_the_place_and_not_the_source(ddms, dump, serve, tmp_path):
    ddms("analyze", dump, "--html", page := tmp_path / "report.html")
    for report in (page.read_text(), json.dumps(serve().client.analyze(dump))):
        assert '"line": 4, "function": "remember"' in report and ADDING not in report
