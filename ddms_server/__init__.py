"""A JDWP/DDMS daemon that streams heap dumps to disk, and its client.

Names load on first use, so that the agent and the command start without the client.

PYTEST_DONT_REWRITE keeps pytest from warning if this package is imported before its plugin is.
"""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` would slow the start of every observed program
if TYPE_CHECKING:
    from ddms_server.client.asynchronous import AsyncClient
    from ddms_server.client.blocking import Client
    from ddms_server.model.errors import (
        ArchiveFailed,
        BadDump,
        Busy,
        DaemonUnavailable,
        DdmsError,
        Disconnected,
        DumpFailed,
        InvalidRequest,
        NotFound,
        NotSupported,
        RuntimeFailed,
        StorageFailed,
        TimedOut,
        Unauthorized,
    )
    from ddms_server.model.values import Dump, HeapFigures, Process, Status, Verification
    from ddms_server.testing.functions import assert_no_leaks, assert_no_leaks_async

__all__ = [
    "ArchiveFailed",
    "AsyncClient",
    "BadDump",
    "Busy",
    "Client",
    "DaemonUnavailable",
    "DdmsError",
    "Disconnected",
    "Dump",
    "DumpFailed",
    "HeapFigures",
    "InvalidRequest",
    "NotFound",
    "NotSupported",
    "Process",
    "RuntimeFailed",
    "Status",
    "StorageFailed",
    "TimedOut",
    "Unauthorized",
    "Verification",
    "assert_no_leaks",
    "assert_no_leaks_async",
]

_HOMES = ("model.values", "model.errors", "client.blocking", "client.asynchronous")


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in ("testing.functions",) if name.startswith("assert_") else _HOMES:
            module = import_module(f"{__name__}.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
