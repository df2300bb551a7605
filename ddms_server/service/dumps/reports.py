"""The report that is kept beside a stored dump, for rules' commands and the API."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ddms_server.model.errors import StorageFailed
from ddms_server.model.files import whole_file
from ddms_server.store.folder import report_path

VERSION = 2  # one of another version is made anew


def kept_report(dump_file: Path) -> dict[str, Any] | None:
    try:
        report = json.loads(report_path(dump_file).read_bytes())
    except (OSError, ValueError):
        return None
    return report if isinstance(report, dict) and report.get("version") == VERSION else None


def keep_report(dump_file: Path, analysis: bytes) -> dict[str, Any]:
    """Returns the report, even with no room for it, or on a read-only disk."""
    report = {"version": VERSION, **json.loads(analysis)}
    if dump_file.exists():  # else it was removed meanwhile
        with suppress(StorageFailed), whole_file(report_path(dump_file)) as file:
            file.write(json.dumps(report).encode())
    return report
