"""Telling what a test runner keeps for itself from what the tested code keeps."""

import sys
from collections.abc import Sequence

from ddms_server.heap.results import Step

# They record each test or call by design. The plugins of a session are added to these.
_MODULES = ("_pytest", "pluggy", "xdist", "execnet", "coverage", "hypothesis")
_MOCK_RECORDS = "unittest.mock._CallList"
# The fields by which pytest holds what is the user's: fixtures, parameters, tests and plugins.
_USERS_FIELDS = ("cached_result", "funcargs", "params", "callspec", "_obj", "_instance", "func")


def is_runners(path: Sequence[Step], plugin_modules: Sequence[str]) -> bool:
    """Return whether the object at the end of a path is in the runner's own records.

    Nearly all paths begin in the runner, so the last object that tells an owner decides.
    """
    prefixes = tuple(f"{module}." for module in (*_MODULES, *plugin_modules))
    is_theirs = False
    for step in path:
        if step.class_ == _MOCK_RECORDS:
            return True
        if step.class_.startswith(prefixes):
            is_theirs = True
        elif step.via in _USERS_FIELDS or not _is_standard(step.class_):
            is_theirs = False
    return is_theirs


def _is_standard(class_name: str) -> bool:
    package, dot, _ = class_name.partition(".")
    return not dot or package in sys.stdlib_module_names
