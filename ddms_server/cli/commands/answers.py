"""The commands that answer questions about a dump."""

from pathlib import Path
from typing import Literal

import click

from ddms_server.cli import asking, options
from ddms_server.cli.asking import DUMPS, Asker
from ddms_server.cli.gates.accepted_leaks import AcceptedLeaks
from ddms_server.cli.gates.coverage import coverage_of
from ddms_server.cli.gates.instances import COUNT, ClassBudget
from ddms_server.cli.gates.of_analyze import AnalyzeGate
from ddms_server.cli.gates.of_diff import DiffGate, why_incomparable
from ddms_server.cli.gates.outcomes import conclude
from ddms_server.cli.gates.pairing import like_with_like
from ddms_server.cli.options import BUDGET
from ddms_server.cli.render import finding_reports, output, reports
from ddms_server.cli.sources import Source
from ddms_server.files.writing import refuse_to_replace
from ddms_server.model import questions

_top = click.option("--top", type=click.IntRange(1), default=20, help="Rows to show. [default: 20]")
_subclasses = click.option(
    "--subclasses", is_flag=True, help="Let --max-instances count subclasses too."
)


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
    most_classes = None if as_json else top
    answer = asker.ask(questions.HistogramQuestion(), asker.find(dump), most_classes=most_classes)
    if as_json:
        output.print_json(answer.value)
    else:
        from ddms_server.heap.results import Histogram

        reports.histogram(Histogram.from_json(answer.value), top)


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@click.option(
    "--fail-on-leak",
    is_flag=True,
    help="Exit 3 if an Android component, a class loader or a DOM tree has leaked.",
)
@click.option(
    "--ignore",
    metavar="PATTERN",
    multiple=True,
    help="Accept the leaks of this signature, class or holder.",
)
@click.option(
    "--baseline",
    metavar="FILE",
    help="Accept the leaks in an earlier --json, or a list of patterns.",
)
@click.option("--max-bytes", type=BUDGET, help="Exit 3 if more than this is held.")
@click.option(
    "--max-peak", type=BUDGET, help="Python, native: exit 3 if the process ever had more than this."
)
@click.option("--max-instances", type=COUNT, multiple=True, help="Exit 3 if the class has more.")
@_subclasses
@click.option(
    "--html",
    metavar="FILE",
    callback=options.output_path,
    help="Also write the report as one page.",
)
@options.with_values
@click.option("--tree", is_flag=True, help="Add the top of the dominator tree to --json.")
@asking.which
@asking.asker
@options.as_json
def analyze(
    asker: Asker,
    dump: str,
    html: Path | None,
    with_values: bool,
    tree: bool,
    fail_on_leak: bool,
    ignore: tuple[str, ...],
    baseline: str | None,
    max_bytes: int | None,
    max_peak: int | None,
    max_instances: tuple[tuple[str, int], ...],
    subclasses: bool,
    as_json: bool,
) -> None:
    """Say what holds the memory, and what has leaked.

    A check exits 3 if it does not hold, and 1 if the dump cannot show whether it does.

    \b
      ddms analyze app.hprof --mapping mapping.txt --fail-on-leak
      ddms analyze 3fa9c1d2 --html report.html
      ddms analyze crash.rawheap
    """
    which_is_from = click.get_current_context().get_parameter_source("which")
    gate = AnalyzeGate(
        fail_on_leak=fail_on_leak,
        is_accepted=AcceptedLeaks(ignore, baseline),
        max_bytes=max_bytes,
        max_peak=max_peak,
        class_budgets=[ClassBudget(*each, subclasses) for each in max_instances],
        has_chosen=which_is_from != click.core.ParameterSource.DEFAULT,
    )
    coverage = coverage_of(asker.where, dump)
    question = questions.AnalyzeQuestion(tree=tree or bool(html))
    sources = coverage.open_all(asker) if gate.is_asked_for else [coverage.open_one(asker)]
    for source in sources:
        if html and source.file:
            refuse_to_replace(source.file, html, "the dump itself")
    needs_all_classes = as_json or html or gate.class_budgets
    most_classes = None if needs_all_classes else finding_reports.CLASSES_READ
    answers = [asker.ask(question, source, most_classes=most_classes) for source in sources]
    shown, outcomes = gate.judge(asker, sources, answers)
    if html:
        from ddms_server.cli import html_report

        html_report.write(
            html, answers[shown].value, asker, sources[shown], with_values=with_values
        )
        output.say(f"wrote {html}")
    _report(asker, sources[shown], answers[shown], gate.is_accepted, html, as_json)
    if gate.is_asked_for:
        conclude(coverage.doubts() + coverage.doubts_on(gate.least_size) + outcomes)


def _report(
    asker: Asker,
    source: Source,
    answer: questions.Answer,
    is_accepted: AcceptedLeaks,
    html: Path | None,
    as_json: bool,
) -> None:
    if as_json:
        output.print_json(answer.value)
    elif html != options.STDOUT:
        from ddms_server.heap.results import Analysis

        result = Analysis.from_json(answer.value)
        finding_reports.analysis(result, is_accepted)
        if not result.is_profile and (found := result.leaks + result.suspects):
            output.line(f"Next: {asker.command('show', source, found[0].id)}")


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@click.argument("what", metavar="CLASS_OR_ID")
@click.option("--top", type=click.IntRange(1), default=5, help="Paths to show. [default: 5]")
@asking.which
@asking.asker
@options.as_json
def why(asker: Asker, dump: str, what: str, top: int, as_json: bool) -> None:
    """Show what keeps an object, or a class's objects, alive.

    The name of a finding stands for its object.

    \b
      ddms why app.hprof MainActivity
      ddms why app.hprof 0x7ffe72ea8
      ddms why app.hprof Shop.CACHE
    """
    answer = asker.ask(questions.WhyQuestion(what), asker.find(dump))
    if answer.partial:
        output.say(f"ddms: note that {dump} is partial; a holder may be in the part that is lost")
    if answer.redacted:
        output.say(f"ddms: note that {dump} is redacted; names that were made from data are gone")
    for note in answer.notes or ():
        output.say(note)
    if as_json:
        output.print_json(answer.value)
        return
    from ddms_server.heap.results import Held

    finding_reports.holders_of(what, [Held.from_json(each) for each in answer.value], top)


@click.command(epilog=DUMPS)
@options.dump_or_file("before")
@options.dump_or_file("after")
@options.dump_or_file("later", nargs=-1, metavar="[DUMP]...")
@click.option("--max-growth", type=BUDGET, help="Exit 3 if the heap grew by more.")
@click.option("--max-instances", type=COUNT, multiple=True, help="Exit 3 if the class gained more.")
@_subclasses
@_top
@asking.asker
@options.as_json
def diff(
    asker: Asker,
    before: str,
    after: str,
    later: tuple[str, ...],
    max_growth: int | None,
    max_instances: tuple[tuple[str, int], ...],
    subclasses: bool,
    top: int,
    as_json: bool,
) -> None:
    """Say whether a program is growing, and what holds the growth.

    Three dumps or more, with the same work between them, tell a leak from
    warm-up and from a cache that fills.

    \b
      ddms diff before.hprof after.hprof --max-growth 5MB
      ddms diff 1.heapsnapshot 2.heapsnapshot 3.heapsnapshot
    """
    gate = DiffGate(
        max_growth=max_growth,
        class_budgets=[ClassBudget(*each, subclasses) for each in max_instances],
    )
    names = [before, after, *later]
    series = like_with_like(asker, names) if gate.is_asked_for else [list(map(asker.find, names))]
    answers = [asker.ask(questions.DiffQuestion(), *sources) for sources in series]
    from ddms_server.heap.results import Diff

    results = [Diff.from_json(answer.value) for answer in answers]
    shown, outcomes = gate.judge(asker, series, results) if gate.is_asked_for else (0, [])
    result = results[shown]
    output.print_json(answers[shown].value) if as_json else finding_reports.diff(result, top)
    if gate.is_asked_for:
        conclude(outcomes)
    for doubt in why_incomparable(series[0], result):
        output.say(f"ddms: note that {doubt}")


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@options.output("to", "Compressed if it ends in .gz.", required=True)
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
                "redacted": exported.redacted,
                "partial": exported.partial,
            }
        )
    else:
        output.say(f"wrote {to}")
