"""Where the daemon's log goes, and what a line looks like."""

import logging
import time
from logging.handlers import RotatingFileHandler
from pathlib import Path

from ddms_server.model.text import printable

FILE_BYTES = 10 << 20
OLD_FILES = 3


class _OneLine(logging.Formatter):
    """Peers choose their names, and must not be able to forge a line or drive a terminal."""

    converter = staticmethod(time.gmtime)

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def log_to(file: Path | None) -> None:
    """To a rotated file, or else to stderr."""
    handler: logging.Handler = logging.StreamHandler()
    if file:
        handler = RotatingFileHandler(
            file, maxBytes=FILE_BYTES, backupCount=OLD_FILES, encoding="utf-8"
        )
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("ddms_server").setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk must not print a traceback for each line
