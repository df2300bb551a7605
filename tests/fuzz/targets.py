"""Every target, by its name. `registry.py` says what one is."""

from tests.fuzz import dump_targets, file_targets, peer_targets  # noqa: F401  (they register)
from tests.fuzz.registry import TARGETS

__all__ = ["TARGETS"]
