"""Telling what a test runner keeps for itself from what the tested code keeps."""

import sys
from collections.abc import Sequence

from ddms_server.heap.results import Step

# The plugins of a session are added to these.
_MODULES = (
    "_pytest",
    "pluggy",
    "xdist",
    "execnet",
    "coverage",
    "hypothesis",
    "ddms_server.testing",
)
# Much leads to these, as each test module's loader does. The way to them says nothing.
_CENTRES = ("_pytest.main.Session", "_pytest.config.Config", "_pytest.config.PytestPluginManager")
# The fields by which pytest holds what is the user's: fixtures, parameters and tests.
_USERS_FIELDS = ("cached_result", "funcargs", "params", "callspec", "_obj", "_instance")
# What the standard library records for a test: a mock's calls, and the warnings that are caught.
_CALLS_CLASS, _WARNINGS_FIELD = "unittest.mock._CallList", "_showwarnmsg_impl"


def is_runners(path: Sequence[Step], plugin_modules: Sequence[str]) -> bool:
    """Return whether a path leads into the test runner's records, through no user's code.

    Its last object does not count, since a list of the user's may well fill with pytest's objects.
    """
    if any(step.class_ == _CALLS_CLASS or step.via == _WARNINGS_FIELD for step in path):
        return True
    centres = [at for at, step in enumerate(path) if step.class_ in _CENTRES]
    path = path[max(centres, default=0) :]
    prefixes = tuple(f"{module}." for module in (*_MODULES, *plugin_modules))
    classes = (step.class_.removeprefix("class ") for step in path[:-1])
    owners = [name for name in classes if not _is_standard(name)]
    is_by_users_field = any(step.via in _USERS_FIELDS for step in path)
    is_all_theirs = all(owner.startswith(prefixes) for owner in owners)
    return bool(owners) and is_all_theirs and not is_by_users_field


def _is_standard(class_name: str) -> bool:
    """Return whether it is a class of the standard library's, or stands for a frame."""
    package, dot, _ = class_name.partition(".")
    return not dot or package in (*sys.stdlib_module_names, "<frame>")
