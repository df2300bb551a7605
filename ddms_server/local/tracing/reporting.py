"""How a loader's process tells ddms why it failed: by one line on its stdout."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from ddms_server.model.errors import DdmsError, cause_of


def run_reporting(main: Callable[[], None]) -> NoReturn:
    """Run `main` in an orphan, which a kill of ddms's children misses, and report any error."""
    if os.fork():
        os._exit(0)
    try:
        main()
    except (DdmsError, OSError) as error:
        report(cause_of(error))
    except Exception as error:
        report(f"an internal error: {error!r}")
    os._exit(0)


def report(failure: str) -> None:
    with suppress(OSError):  # ddms has gone
        os.write(1, f"{failure}\n".encode(errors="replace"))
