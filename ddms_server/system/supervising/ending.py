"""Ending as the command did, or with the reason why it never began."""

import errno
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from ddms_server.model.errors import DdmsError, cause_of


def cannot_run(executable: str, error: OSError) -> DdmsError:
    advice = "; does it begin with #!/bin/sh?" if error.errno == errno.ENOEXEC else ""
    return DdmsError(f"cannot run {executable}: {cause_of(error)}{advice}")


def end_like(status: int) -> NoReturn:
    """Exit with this status, or die of the signal if it is negative."""
    if status < 0:
        import resource

        with suppress(AttributeError, OSError):  # stdout is closed
            sys.stdout.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the program's core is the one to keep
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)
