"""Running a test that is to be checked: once for its reports, and then again and again."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import pytest

from ddms_server.model.errors import InvalidRequest
from ddms_server.testing.check import LeakCheck
from ddms_server.testing.outcome import DEFAULT_SECONDS, Outcome, Terms, terms_of
from ddms_server.testing.plugin import is_to_be_checked
from ddms_server.testing.progress import progress_lines
from ddms_server.testing.repeatable import RepeatableTest

_STRICT_XFAIL = "[XPASS(strict)] "


class CheckedTests:
    """The hooks that a session needs once it has a test to check."""

    def __init__(self) -> None:
        self._test: RepeatableTest | None = None  # which is running
        self._timeout: Any = None  # pytest-timeout's settings for it

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        if not is_to_be_checked(item) or item.config.getoption("setuponly", False):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self._test = RepeatableTest(item)
        try:
            reports = self._run_and_check(self._test, nextitem)
        finally:
            self._test = self._timeout = None
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if self._test and self._test.item is item:
            self._test.note(call)
        elif call.when == "call" and report.passed and is_to_be_checked(item):
            _report(Outcome("unknown", "Another plugin has run it in its own way."), item, report)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> None:
        self._timeout = settings

    def _run_and_check(
        self, test: RepeatableTest, nextitem: pytest.Item | None
    ) -> list[pytest.TestReport]:
        """Return the reports of the test's first run, with the outcome of the check in them."""
        item = test.item
        reports = test.run_first()
        if not test.failure:
            _, call_report, _ = reports
            try:
                with progress_lines(item.config) as announce:
                    outcome = self._check(test, LeakCheck(_terms_for(item), announce))
                _report(outcome, item, call_report)
            except InvalidRequest as error:
                _fail(call_report, item, f"The check for leaks is set up wrongly: {error}.")
        self._restart_timer(item)
        if (report := test.tear_down_for(nextitem)) and reports[-1].passed:
            reports[-1] = report
        return reports

    def _check(self, test: RepeatableTest, check: LeakCheck) -> Outcome:
        with test.unreported(), test.fixtures_named(), closing(check.repeats()) as repeats:
            self._stop_timer(test.item)
            for number, _ in enumerate(repeats, start=2):
                self._restart_timer(test.item)
                test.run_again()
                self._stop_timer(test.item)
                if test.failure:
                    text = f"It cannot be repeated, since run {number} ended with {test.failure}"
                    return Outcome("unknown", text)
        return check.outcome

    def _restart_timer(self, item: pytest.Item) -> None:
        """Give the next run the whole time that pytest-timeout allows a test."""
        if self._timeout and not self._timeout.func_only:
            self._stop_timer(item)
            item.config.hook.pytest_timeout_set_timer(item=item, settings=self._timeout)

    def _stop_timer(self, item: pytest.Item) -> None:
        if self._timeout and not self._timeout.func_only:
            item.config.hook.pytest_timeout_cancel_timer(item=item)


def _terms_for(item: pytest.Item) -> Terms:
    """Return the terms from the options and the test's markers. Raises `InvalidRequest`."""
    config, seconds = item.config, item.config.getoption("leaks_seconds")
    terms = terms_of(
        ignore=config.getoption("leaks_ignore"),
        seconds=DEFAULT_SECONDS if seconds is None else seconds,
    )
    for marker in reversed(list(item.iter_markers("no_leaks"))):
        if marker.args or marker.kwargs.keys() - {"ignore", "seconds"}:
            raise InvalidRequest("`no_leaks` takes only `ignore=` and `seconds=`")
        own = terms_of(**{"ignore": (), "seconds": terms.seconds, **marker.kwargs})
        terms = own._replace(ignore=terms.ignore + own.ignore)
    return terms._replace(runner_modules=list(_plugin_modules(config)))


def _plugin_modules(config: pytest.Config) -> Iterator[str]:
    """Yield the modules of installed plugins. Of a library that has one, only that is a plugin."""
    for plugin, _ in config.pluginmanager.list_plugin_distinfo():
        name = getattr(plugin, "__name__", type(plugin).__module__)
        package = name.partition(".")[0]
        yield package if package.lstrip("_").startswith("pytest") else name


def _report(outcome: Outcome, item: pytest.Item, report: pytest.TestReport) -> None:
    """Put an outcome into the report of a call that has raised nothing."""
    if outcome.verdict == "growing":
        is_strict_xfail = str(report.longrepr).startswith(_STRICT_XFAIL)
        if is_strict_xfail:
            report.wasxfail = str(report.longrepr).removeprefix(_STRICT_XFAIL)
        _fail(report, item, outcome.text)
        if hasattr(report, "wasxfail"):
            report.outcome = "skipped"
    elif outcome.verdict == "unknown" and item.get_closest_marker("no_leaks"):
        vars(report).pop("wasxfail", None)  # with which a failure would not count
        _fail(report, item, f"Not checked for leaks. {outcome.text}")
    elif outcome.verdict == "unknown" and report.passed:
        vars(report)["why_not_checked"] = outcome.text


def _fail(report: pytest.TestReport, item: pytest.Item, text: str) -> None:
    try:
        raise pytest.fail.Exception(text, pytrace=False) from None
    except pytest.fail.Exception:
        report.outcome = "failed"
        report.longrepr = item.repr_failure(pytest.ExceptionInfo.from_current())
