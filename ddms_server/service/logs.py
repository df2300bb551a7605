"""Where the daemon's log goes, and what a line looks like."""

import json
import logging
import time
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path

from ddms_server.model.text import printable
from ddms_server.model.values import iso_time

FILE_BYTES = 10 << 20
OLD_FILES = 3


class _OneLine(logging.Formatter):
    """Peers choose their names, and must not be able to forge a line or drive a terminal."""

    converter = staticmethod(time.gmtime)

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": iso_time(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def log_to(file: Path | None, *, as_json: bool) -> None:
    """To a rotated file, or else to stderr."""
    handler: logging.Handler = logging.StreamHandler()
    if file:
        handler = RotatingFileHandler(
            file, maxBytes=FILE_BYTES, backupCount=OLD_FILES, encoding="utf-8"
        )
    text = _OneLine("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    handler.setFormatter(_Json() if as_json else text)
    logging.basicConfig(handlers=[handler])
    logging.getLogger("ddms_server").setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk must not print a traceback for each line
