"""Running one test many times, so that each run starts afresh and leaves pytest nothing to keep.

pytest has no public way to do that, so all that is known of its insides is here.
"""

import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from inspect import getclosurevars, ismethod
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from _pytest.fixtures import FixtureDef
from _pytest.runner import runtestprotocol

Finalizers = list[Callable[[], object]]

_FIXTURES_KEY = f"{__name__}.fixture"
_LAMBDA_OF_PYTEST_7 = "FixtureRequest._schedule_finalizers."


class RepeatableTest:
    """A test whose every run has its own setup and teardown. Wider fixtures stay alive.

    `failure` has the first exception of any run, skips included. `note` must be told of each phase.
    """

    def __init__(self, item: pytest.Item) -> None:
        self.item = item
        self.failure: str | None = None
        self._function = getattr(item, "obj", None)  # async plugins wrap it at each run
        instance = getattr(item, "instance", None)
        self._is_method = ismethod(self._function) and self._function.__self__ is instance
        self._doctest_globals = dict(item.dtest.globs) if hasattr(item, "dtest") else {}
        self._tmp_path: Path | None = None
        self._records: list[tuple[list[Any], int]] = []  # each with its length after the first run
        self._finalizers: list[tuple[Finalizers, int]] = []
        self._wider_fixtures: set[FixtureDef[Any]] = set()

    def note(self, call: pytest.CallInfo[None]) -> None:
        """Take note of a phase, or a subtest, that has ended."""
        if call.excinfo and not self.failure:
            self.failure = call.excinfo.exconly().partition("\n")[0]
        if call.when == "call" and self._records:
            self._tmp_path = (getattr(self.item, "funcargs", None) or {}).get("tmp_path")

    def run_first(self) -> list[pytest.TestReport]:
        """Run the test, and return its reports, which have not been logged."""
        item = self.item
        reports = self._run()
        records: list[list[Any]] = [item._report_sections, item.user_properties, item.own_markers]
        self._records = [(each, len(each)) for each in records]
        of_nodes = [finalizers for finalizers, _ in item.session._setupstate.stack.values()]
        self._wider_fixtures = set(filter(None, map(_fixture_ended_by, chain(*of_nodes))))
        of_fixtures = [fixture._finalizers for fixture in self._wider_fixtures]
        self._finalizers = [(each, len(each)) for each in of_nodes + of_fixtures]
        return reports

    def run_again(self) -> None:
        """Run the test once more, and drop what pytest has recorded of that."""
        self._remove_tmp_path()
        self._renew()
        with warnings.catch_warnings(record=True):
            self._run()
        for record, length in self._records:
            del record[length:]
        for at, (finalizers, length) in enumerate(self._finalizers):
            finalizers[length:] = filter(self._is_needed, finalizers[length:])
            self._finalizers[at] = finalizers, len(finalizers)

    @contextmanager
    def unreported(self) -> Iterator[None]:
        """Keep from all plugins the reports that a test logs by itself, as its subtests do."""
        plugins, name = self.item.config.pluginmanager, "pytest_runtest_logreport"
        hook = getattr(plugins.hook, name)
        setattr(plugins.hook, name, plugins.subset_hook_caller(name, plugins.get_plugins()))
        try:
            yield
        finally:
            setattr(plugins.hook, name, hook)

    def tear_down_for(self, nextitem: pytest.Item | None) -> pytest.TestReport | None:
        """End the wider fixtures that the next test does not need. Return the report of a failure.

        The hook for a teardown cannot do this, since plugins expect just one for each setup.
        """
        item = self.item
        capture = item.config.pluginmanager.get_plugin("capturemanager")
        with capture.item_capture("teardown", item) if capture else nullcontext():
            call = pytest.CallInfo.from_call(
                partial(item.session._setupstate.teardown_exact, nextitem),
                when="teardown",
                reraise=(pytest.exit.Exception, KeyboardInterrupt),
            )
        return pytest.TestReport.from_item_and_call(item, call) if call.excinfo else None

    @contextmanager
    def fixtures_named(self) -> Iterator[None]:
        """Make each wider fixture a module's variable, so that a finding says `fixture.NAME`."""
        module = sys.modules[_FIXTURES_KEY] = ModuleType("fixture")
        for fixture in self._wider_fixtures:
            if fixture.cached_result:
                vars(module)[fixture.argname] = fixture.cached_result[0]
        try:
            yield
        finally:
            sys.modules.pop(_FIXTURES_KEY, None)

    def _run(self) -> list[pytest.TestReport]:
        # A teardown ends whatever the next item is not inside, so with the parent only the test's.
        return runtestprotocol(self.item, log=False, nextitem=self.item.parent)  # type: ignore[arg-type]

    def _renew(self) -> None:
        """Put back the test's function, and have a method bound to a new instance."""
        item: Any = self.item
        if self._is_method:
            item.obj = None
            vars(item).pop("_instance", None)
        elif self._function:
            item.obj = self._function
        if self._doctest_globals:
            item.dtest.globs.update(self._doctest_globals)

    def _remove_tmp_path(self) -> None:
        """Delete the last repeat's `tmp_path`, so that the next gets the same name and no more."""
        folder, self._tmp_path = self._tmp_path, None
        factory = getattr(self.item.config, "_tmp_path_factory", None)
        # A project may have a fixture of its own by that name.
        if factory and isinstance(folder, Path) and folder.parent == factory._basetemp:
            with suppress(OSError):
                if not Path.cwd().is_relative_to(folder):
                    shutil.rmtree(folder)
                    vars(factory).get("_next_number", {}).clear()  # since pytest 9.2

    def _is_needed(self, finalizer: Callable[[], object]) -> bool:
        """Return whether a finalizer must run: not if its fixture has ended, or will later."""
        if not (fixture := _fixture_ended_by(finalizer)):
            return True
        return fixture.cached_result is not None and fixture not in self._wider_fixtures


def _fixture_ended_by(finalizer: Callable[[], object]) -> FixtureDef[Any] | None:
    """Return the fixture, if this is the finalizer that pytest adds to end one."""
    owner = getattr(getattr(finalizer, "func", None), "__self__", None)
    if getattr(finalizer, "__qualname__", "").startswith(_LAMBDA_OF_PYTEST_7):
        owner = getclosurevars(finalizer).nonlocals.get("fixturedef")
    return owner if isinstance(owner, FixtureDef) else None
