"""Whose a holder is, by its path."""

import pytest

from ddms_server.heap.results import Step
from ddms_server.testing.runners import is_runners


def path_of(text):
    """Return the steps of a text like `module -> field:class`."""
    parts = (step.rpartition(":") for step in text.split(" -> "))
    return [Step(via, class_, id="0x1", count=1) for via, _, class_ in parts]


@pytest.mark.parametrize(
    "path",
    [
        "logging.<module> -> root:logging.RootLogger -> _pytest.logging.LogCaptureHandler -> list",
        "<frame>.main -> config:_pytest.config.Config -> pytest_shop.Recorder -> seen:list",
        "test_shop.<module> -> __loader__:Hook -> session:_pytest.main.Session -> items:list",
        "class coverage.collector.Collector -> _collectors:list",
        "warnings.<module> -> _showwarnmsg_impl:builtin_function_or_method -> list",
        "test_shop.<module> -> SEND:unittest.mock.Mock -> mock_calls:unittest.mock._CallList",
    ],
)
def test_the_runners_records(path):
    assert is_runners(path_of(path), ["pytest_shop"])


@pytest.mark.parametrize(
    "path",
    [
        "logging.<module> -> root:logging.RootLogger -> list -> _pytest.logging.LogCaptureHandler",
        "shop.<module> -> SEEN:list -> _pytest.fixtures.TopRequest -> _fixture_defs:dict",
        "_pytest.fixtures.FixtureDef -> cached_result:tuple -> list",
        "anyio.lowlevel.<module> -> _run_vars:weakref.WeakKeyDictionary",
    ],
)
def test_what_is_the_users(path):
    assert not is_runners(path_of(path), ["anyio.pytest_plugin"])
