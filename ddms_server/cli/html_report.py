"""What `--html` writes."""

from pathlib import Path
from typing import Any

from ddms_server.api.pages import LIST_LENGTH, report_page
from ddms_server.cli.asking import Asker
from ddms_server.cli.sources import Source
from ddms_server.files.writing import whole_file
from ddms_server.model import questions
from ddms_server.model.advice import as_typed
from ddms_server.model.text import cut_to

MOST_LEAKS, SHOWN_BIGGEST = 100, 5
LONGEST_TEXT = 1000


def write(
    path: Path,
    analysis: dict[str, Any],
    asker: Asker,
    source: Source,
    growth: dict[str, Any] | None = None,
) -> None:
    """Write the report of a dump, with the object of each finding and of each holder that grew.

    It names the dump, but not the folder that it lies in.
    """
    findings = [*analysis["suspects"], *analysis["leaks"][:MOST_LEAKS]]
    findings += growth["holders"] if growth else []
    findings += analysis["biggest"][:SHOWN_BIGGEST]
    ids = [] if analysis["is_profile"] else [each["id"] for each in findings]
    objects = {
        object_id: asker.ask(questions.ShowQuestion(object_id, top=LIST_LENGTH), source).value
        for object_id in dict.fromkeys(ids)
    }
    for shown in objects.values():
        shown["text"] = cut_to(LONGEST_TEXT, shown["text"])
    command = as_typed(["ddms", "ui", Path(source.name).name])
    with whole_file(path) as file:
        file.write(report_page(source.title, command, analysis, objects, growth).encode())
