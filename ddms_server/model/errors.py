"""The errors that users meet. Each message names the cause and, where there is one, the way out."""

from typing import ClassVar

from ddms_server.model.values import Dump


class DdmsError(Exception):
    """The base of every error that the daemon or the client raises on purpose."""

    code: ClassVar[str] = "failed"
    http_status: ClassVar[int] = 500


class InvalidRequest(DdmsError):
    """An argument is malformed or ambiguous."""

    code, http_status = "invalid_request", 400


class Unauthorized(DdmsError):
    """The token is missing or wrong."""

    code, http_status = "unauthorized", 401


class Forbidden(Unauthorized):
    """The request names a host or comes from an origin that the daemon does not serve."""

    code, http_status = "forbidden", 403


class NotFound(DdmsError):
    """There is no such process or dump."""

    code, http_status = "not_found", 404


class Busy(DdmsError):
    """The process or dump is in use; the same request may succeed later."""

    code, http_status = "busy", 409


class NotSupported(DdmsError):
    """The runtime cannot do what was asked."""

    code, http_status = "not_supported", 501


class RuntimeFailed(DdmsError):
    """The runtime tried, and reported a failure."""

    code, http_status = "runtime_failed", 502


class Disconnected(DdmsError):
    """The runtime could not be reached, or went away."""

    code, http_status = "disconnected", 502


class DaemonUnavailable(DdmsError):
    """No daemon answers, or it is stopping."""

    code, http_status = "daemon_unavailable", 503


class TimedOut(DdmsError):
    """No answer came in time."""

    code, http_status = "timed_out", 504


class StorageFailed(DdmsError):
    """A file or the catalog could not be read or written."""

    code, http_status = "storage_failed", 507


class ArchiveFailed(DdmsError):
    """The bucket could not be reached, or refused, or gave something else than was stored."""

    code, http_status = "archive_failed", 502


class BadDump(DdmsError):
    """A file cannot be read as a heap dump."""

    code, http_status = "bad_dump", 422


class UnreadableDump(BadDump):
    """A dump may well be sound, but cannot be read without another file, or past a limit."""


class DumpFailed(DdmsError):
    """A dump ended as `partial` or `refused`. Its record is in `dump`."""

    def __init__(self, dump: Dump) -> None:
        super().__init__(dump)
        self.dump = dump

    def __str__(self) -> str:
        return f"dump {self.dump.id} is {self.dump.state}: {self.dump.error}"


def error_for(code: str, message: str) -> DdmsError:
    """The error that the API reported as `code`."""
    kinds: tuple[type[DdmsError], ...] = (*DdmsError.__subclasses__(), Forbidden)
    return next((kind for kind in kinds if vars(kind).get("code") == code), DdmsError)(message)


def cause_of(error: BaseException) -> str:
    """What went wrong, without the errno and the quoting that `str` adds."""
    if isinstance(error.__cause__, BaseExceptionGroup):  # one failure for each address tried
        error = error.__cause__.exceptions[0]
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
