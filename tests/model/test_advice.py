"""What is advised on each system. Other systems are simulated, by `sys.platform`."""

import sys

import pytest

from ddms_server.model.advice import as_typed, on_linux, with_usable_examples

HELP = """Say something.

  ddms leaks pid:4211 -- ./work
  ddms attach pid:4211
  ddms ps --local
  ddms attach adb:com.example.app
"""


def test_linux_gets_all_advice(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    assert on_linux("pmap", elsewhere="other") == "pmap"
    assert with_usable_examples(HELP) == HELP


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_other_systems_get_none_that_needs_linux(monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    assert on_linux("pmap") == ""
    assert with_usable_examples(HELP).splitlines()[2:] == [
        "  ddms leaks NAME -- ./work",
        "  ddms attach adb:com.example.app",
    ]


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        (r"C:\dumps\é.hprof", r"C:\dumps\é.hprof"),
        ("C:\\my dumps\\", '"C:\\my dumps\\\\"'),
        ('from "Order"', '"from ""Order"""'),
        ("a|b", '"a|b"'),
        ("", '""'),
    ],
)
def test_a_word_is_quoted_for_windows(monkeypatch, word, typed):
    monkeypatch.setattr(sys, "platform", "win32")
    assert as_typed(["ddms", word]) == f"ddms {typed}"
