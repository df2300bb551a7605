"""The commands that answer questions about a dump."""

from pathlib import Path
from typing import Literal

import click

from ddms_server.cli import asking, budgets, options, output, reports
from ddms_server.cli.asking import DUMPS, Asker
from ddms_server.cli.options import BUDGET
from ddms_server.model import questions
from ddms_server.model.files import refuse_to_replace, whole_file

_top = click.option("--top", type=click.IntRange(1), default=20, help="Rows to show. [default: 20]")


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@_top
@asking.which
@asking.asker
@options.as_json
def histogram(asker: Asker, dump: str, top: int, as_json: bool) -> None:
    """Count a dump's objects and bytes by class.

    \b
      ddms histogram app.hprof --top 50
    """
    answer = asker.ask(questions.Histogram(), asker.find(dump))
    if as_json:
        output.print_json(answer.value)
    else:
        from ddms_server.heap.results import Histogram

        reports.histogram(Histogram.from_json(answer.value), top)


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
@asking.which
@asking.asker
@options.as_json
def analyze(
    asker: Asker,
    dump: str,
    html: Path | None,
    tree: bool,
    fail_on_leak: bool,
    max_bytes: int | None,
    max_instances: tuple[tuple[str, int], ...],
    as_json: bool,
) -> None:
    """Say what holds the memory, and what has leaked.

    \b
      ddms analyze app.hprof --mapping mapping.txt --fail-on-leak
      ddms analyze 3fa9c1d2 --html report.html
      ddms analyze crash.rawheap
    """
    source = asker.find(dump)
    if html and source.file:
        refuse_to_replace(source.file, html, "the dump itself")
    answer = asker.ask(questions.Analyze(tree=tree or bool(html)), source)
    from ddms_server.heap.results import Analysis

    result = Analysis.from_json(answer.value)
    if html:
        from ddms_server.api.pages import report_page

        with whole_file(html) as page:
            page.write(report_page(source.title, answer.value).encode())
        output.say(f"wrote {html}")
    if html != options.STDOUT:
        output.print_json(answer.value) if as_json else reports.analysis(result)
    budgets.check_analysis(result, fail_on_leak, max_bytes, max_instances)


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@click.argument("what", metavar="CLASS_OR_ID")
@asking.which
@asking.asker
@options.as_json
def why(asker: Asker, dump: str, what: str, as_json: bool) -> None:
    """Show what keeps an object, or a class's objects, alive.

    \b
      ddms why app.hprof MainActivity
      ddms why app.hprof 0x7ffe72ea8
    """
    answer = asker.ask(questions.Why(what), asker.find(dump))
    if answer.partial:
        output.say(f"ddms: note that {dump} is partial; a holder may be in the part that is lost")
    for note in answer.notes or ():
        output.say(note)
    if as_json:
        output.print_json(answer.value)
        return
    from ddms_server.heap.results import Held

    found = [Held.from_json(each) for each in answer.value]
    if answer.runtime == "native":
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
@asking.asker
@options.as_json
def diff(
    asker: Asker,
    before: str,
    after: str,
    max_growth: int | None,
    max_instances: tuple[tuple[str, int], ...],
    top: int,
    as_json: bool,
) -> None:
    """Show what grew from one dump to a later one.

    \b
      ddms diff before.hprof after.hprof --max-growth 5MB
    """
    old, new = asker.find(before), asker.find(after)
    answer = asker.ask(questions.Diff(), old, new)
    from ddms_server.heap.results import Diff

    result = Diff.from_json(answer.value)
    output.print_json(answer.value) if as_json else reports.diff(result, top)
    if old.stored and new.stored and old.stored.sequence > new.stored.sequence:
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
@asking.which
@asking.asker
@options.as_json
def export(
    asker: Asker,
    dump: str,
    to: Path,
    kind: Literal["hprof", "android", "heapsnapshot"] | None,
    redact: bool,
    as_json: bool,
) -> None:
    """Write a dump for desktop tools or Chrome DevTools, or to share.

    \b
      ddms export 3fa9c1d2 --redact -o app.hprof.gz
      ddms export app.hprof -o app.heapsnapshot
    """
    file = asker.find(dump).local_file(asker.where, asker.held)
    with asking.working():
        from ddms_server.heap.exports.files import export_dump

        exported = export_dump(
            file,
            to,
            format=kind,
            redact=redact,
            mapping=asker.mapping,
            metadata=asker.metadata,
            which=asker.which,
        )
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
