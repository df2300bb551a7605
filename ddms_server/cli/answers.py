"""The commands that answer questions about a dump."""

import re
from pathlib import Path
from typing import Any, Literal

import click

from ddms_server.cli import budgets, options, output, reports
from ddms_server.cli.analyser import working
from ddms_server.cli.options import BUDGET, Where
from ddms_server.model.files import refuse_to_replace, whole_file

DUMPS = (
    "DUMP is an id from `ddms dumps`, or a file: HPROF, .heapsnapshot, .rawheap or pprof; "
    "plain, gzip, xz, bzip2 or zstd, or in a zip or tar archive."
)


_mapping = click.option("--mapping", metavar="FILE", help="An R8 or ProGuard mapping, to undo.")
_metadata = click.option(
    "--metadata", metavar="FILE", help="Ark's metadata.json, for a raw heap that holds none."
)
_which = click.option(
    "--which", type=click.IntRange(1), default=1, help="Of several dumps in one file."
)
_top = click.option("--top", type=click.IntRange(1), default=20, help="Rows to show. [default: 20]")


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@_top
@_mapping
@_metadata
@_which
@options.where
@options.as_json
def histogram(where: Where, dump: str, top: int, as_json: bool, **reading: Any) -> None:
    """Count a dump's objects and bytes by class.

    \b
      ddms histogram app.hprof --top 50
    """
    with working(where, dump) as ([source], _):
        from ddms_server import heap

        result = heap.histogram(source.file, **reading)
    output.print_json(result.to_json()) if as_json else reports.histogram(result, top)


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@click.option("--fail-on-leak", is_flag=True, help="Exit 3 if anything has leaked.")
@click.option("--max-bytes", type=BUDGET, help="Exit 3 if more than this is reachable.")
@click.option(
    "--max-instances", type=budgets.COUNT, multiple=True, help="Exit 3 if the class has more."
)
@click.option(
    "--html",
    metavar="FILE",
    callback=options.output_path,
    help="Also write the report as one page.",
)
@click.option("--tree", is_flag=True, help="Add the top of the dominator tree to --json.")
@_mapping
@_metadata
@_which
@options.where
@options.as_json
def analyze(
    where: Where,
    dump: str,
    html: Path | None,
    tree: bool,
    fail_on_leak: bool,
    max_bytes: int | None,
    max_instances: tuple[tuple[str, int], ...],
    as_json: bool,
    **reading: Any,
) -> None:
    """Say what holds the memory, and what has leaked.

    \b
      ddms analyze app.hprof --mapping mapping.txt --fail-on-leak
      ddms analyze 3fa9c1d2 --html report.html
      ddms analyze crash.rawheap
    """
    with working(where, dump) as ([source], progress):
        from ddms_server import heap

        if html:
            refuse_to_replace(source.file, html, "the dump itself")
        result = heap.Heap(source.file, progress=progress, **reading).analyze(
            tree=tree or bool(html)
        )
    if html:
        from ddms_server.api.pages import report_page

        with whole_file(html) as page:
            page.write(report_page(source.title, result.to_json()).encode())
        output.say(f"wrote {html}")
    if html != options.STDOUT:
        output.print_json(result.to_json()) if as_json else reports.analysis(result)
    budgets.check_analysis(result, fail_on_leak, max_bytes, max_instances)


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@click.argument("what", metavar="CLASS_OR_ID")
@_mapping
@_metadata
@_which
@options.where
@options.as_json
def why(where: Where, dump: str, what: str, as_json: bool, **reading: Any) -> None:
    """Show what keeps an object, or a class's objects, alive.

    \b
      ddms why app.hprof MainActivity
      ddms why app.hprof 0x7ffe72ea8
    """
    with working(where, dump) as ([source], progress):
        from ddms_server import heap

        is_id = re.fullmatch(r"0x[0-9a-fA-F]{1,16}|@(0|[1-9][0-9]{0,18})", what)  # @ as in DevTools
        subject = int(what.lstrip("@"), 0) if is_id else what
        opened = heap.Heap(source.file, progress=progress, **reading)
        found = opened.why(subject)
    if opened.partial:
        output.say(f"ddms: note that {dump} is partial; a holder may be in the part that is lost")
    if as_json:
        output.print_json([each.to_json() for each in found])
        return
    if opened.runtime == "native":
        reports.stacks(found, 0, None)
        return
    for each in found:
        reports.held(each)
    if not found:
        output.line(f"nothing holds {what} strongly: it is garbage")


@click.command(epilog=DUMPS)
@options.dump_or_file("before")
@options.dump_or_file("after")
@click.option("--max-growth", type=BUDGET, help="Exit 3 if the heap grew by more.")
@click.option(
    "--max-instances", type=budgets.COUNT, multiple=True, help="Exit 3 if the class gained more."
)
@_top
@_mapping
@_metadata
@options.where
@options.as_json
def diff(
    where: Where,
    before: str,
    after: str,
    max_growth: int | None,
    max_instances: tuple[tuple[str, int], ...],
    top: int,
    as_json: bool,
    **reading: Any,
) -> None:
    """Show what grew from one dump to a later one.

    \b
      ddms diff before.hprof after.hprof --max-growth 5MB
    """
    with working(where, before, after) as ([old, new], _):
        from ddms_server import heap

        result = heap.diff(old.file, new.file, **reading)
    output.print_json(result.to_json()) if as_json else reports.diff(result, top)
    if old.sequence and new.sequence and old.sequence > new.sequence:
        output.say(f"ddms: note that {before} is the later dump; the earlier one goes first")
    budgets.check_diff(result, max_growth, max_instances)


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@click.option(
    "-o",
    "--output",
    "to",
    metavar="FILE",
    required=True,
    callback=options.output_path,
    help="Compressed if it ends in .gz.",
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(["hprof", "android", "heapsnapshot"]),
    help="android keeps its extensions. [default: by FILE's name, else the dump's own]",
)
@click.option("--redact", is_flag=True, help="Keep only the shape, and names from code.")
@_mapping
@_metadata
@_which
@options.where
@options.as_json
def export(
    where: Where,
    dump: str,
    to: Path,
    kind: Literal["hprof", "android", "heapsnapshot"] | None,
    redact: bool,
    as_json: bool,
    **reading: Any,
) -> None:
    """Write a dump for desktop tools or Chrome DevTools, or to share.

    \b
      ddms export 3fa9c1d2 --redact -o app.hprof.gz
      ddms export app.hprof -o app.heapsnapshot
    """
    with working(where, dump) as ([source], _):
        from ddms_server.heap.exports.files import export_dump

        exported = export_dump(source.file, to, format=kind, redact=redact, **reading)
    if exported.partial:
        output.say(
            f"ddms: warning: {dump} is partial, and so is its export; "
            "ddms will say so, but other tools will show it as whole"
        )
    if as_json:
        output.print_json(
            {
                "path": str(to.absolute()),
                "format": exported.format,
                "redacted": redact,
                "partial": exported.partial,
            }
        )
    else:
        output.say(f"wrote {to}")
