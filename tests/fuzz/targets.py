"""Every target, by its name. `registry.py` says what one is."""

# Importing them registers their targets.
from tests.fuzz import (  # noqa: F401
    dump_targets,
    file_targets,
    java_code_targets,
    memory_targets,
    peer_targets,
    source_map_targets,
    watch_targets,
)
from tests.fuzz.registry import TARGETS

__all__ = ["TARGETS"]
