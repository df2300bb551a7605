"""What tests need from outside: its absence skips a test on a user's machine, and fails in CI."""

import gzip
import json
import lzma
import os
import shutil
from pathlib import Path

import pytest

HPROF_FILES = [
    "android19-dialer.hprof.xz",
    "android19-leaked-service.hprof.xz",
    "jdk5-x32.hprof.xz",
    "jdk6-agent-small.hprof.xz",
    "jdk6-agent-two-dumps.hprof.xz",
    "jdk6-x64-compressed-oops.hprof.xz",
    "jdk6-x64.hprof.xz",
    "jdk8-agent-ahat-testdump.hprof.xz",
    "jdk8-collections.hprof.xz",
    "jdk11-collections.hprof.gz",
    "jdk17-aarch64.hprof.xz",
]

# The tests that start these take ten minutes in all, which `make test` does not have.
SLOW_PROGRAMS = {"adb", "chromium", "firefox-esr", "g++", "gcc", "go", "java", "javac", "node"}
# These start them too, but share a few dumps among a hundred tests.
QUICK_TESTS = "tests/heap/languages/"


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def time_to_spare():
    """Keep a slow test for the stage of CI that has the time for it."""
    if not os.environ.get("DDMS_SLOW_TESTS"):
        missing("it is slow, and runs only if DDMS_SLOW_TESTS is set")


def program(name):
    """Return the path of an outside program. Most tests that ask for a runtime count as slow."""
    path = shutil.which(name) or missing(f"{name} is not installed")
    test = os.environ.get("PYTEST_CURRENT_TEST")  # a benchmark has none
    if test and name in SLOW_PROGRAMS and not test.startswith(QUICK_TESTS):
        time_to_spare()
    return path


def folder(variable, holding):
    """The folder that a variable names, in which a peer is installed."""
    named = os.environ.get(variable)
    if not named or not Path(named, holding).exists():
        missing(f"{variable} does not name a folder with {holding}")
    return Path(named)


def corpus(name):
    return folder("DDMS_CORPUS", name) / name


def real_dump(name):
    opener = gzip.open if name.endswith(".gz") else lzma.open
    with opener(corpus(f"hprof/{name}")) as file:
        return file.read()


def expected(name):
    return json.loads(corpus("hprof/expected.json").read_text())["files"][name]
