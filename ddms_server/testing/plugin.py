"""The pytest plugin's options and markers. Every pytest loads this, so it imports nothing more."""

from __future__ import annotations

import pytest

NOT_CHECKED = "not checked for leaks"  # a category of the summary

_MARKERS = (
    "no_leaks(ignore=(), seconds=30): repeat the test, and fail it if memory goes on growing",
    "may_leak: do not check the test for leaks, even with --leaks",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ddms", "memory leaks")
    group.addoption(
        "--leaks", action="store_true", help="repeat each test, and fail it if it leaks"
    )
    group.addoption(
        "--leaks-ignore",
        action="append",
        default=[],
        metavar="PATTERN",
        help="let this holder grow; * is any text",
    )
    group.addoption(
        "--leaks-seconds",
        type=float,
        metavar="SECONDS",
        help="the most time for the repeats of one test (default: 30)",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Keep pytest from compiling anew each module of ours that is imported, for its asserts."""
    rewriter = early_config.pluginmanager.rewrite_hook
    to_rewrite: set[str] = getattr(rewriter, "_must_rewrite", set())
    to_rewrite -= {"ddms_server", "protocol"}


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_collection_finish(session: pytest.Session) -> None:
    if any(map(is_to_be_checked, session.items)):
        from ddms_server.testing.checked_tests import CheckedTests

        if not session.config.pluginmanager.has_plugin(CheckedTests.__name__):
            session.config.pluginmanager.register(CheckedTests(), CheckedTests.__name__)


def is_to_be_checked(item: pytest.Item) -> bool:
    """Return whether a test is checked. The marker that is nearest to it decides."""
    for marker in item.iter_markers():
        if marker.name in ("no_leaks", "may_leak"):
            return marker.name == "no_leaks"
    return bool(item.config.getoption("leaks"))


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    """Count a test that could not be checked apart from those that passed."""
    return (NOT_CHECKED, "?", "NOT CHECKED") if hasattr(report, "why_not_checked") else None


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if reports := terminalreporter.stats.get(NOT_CHECKED):
        terminalreporter.section(NOT_CHECKED, yellow=True, bold=True)
        for report in reports:
            terminalreporter.line(f"{report.nodeid} - {report.why_not_checked}")
