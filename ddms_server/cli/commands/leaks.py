"""leaks: whether a running program leaks, in one command."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click

from ddms_server.cli import asking, options
from ddms_server.cli.asking import Asker
from ddms_server.cli.commands.processes import TARGETS
from ddms_server.cli.gates.accepted_leaks import AcceptedLeaks
from ddms_server.cli.leak_check.answer import STATUSES, CheckAnswer
from ddms_server.cli.leak_check.running import CheckPlan, checked
from ddms_server.cli.leak_check.workloads import Command, Traffic
from ddms_server.cli.render import finding_reports, output, reports
from ddms_server.model.questions import AnalyzeQuestion

USUAL_PACE = 5.0  # seconds; a service under test does hundreds of requests in that time


@click.command(epilog=TARGETS)
@options.target
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option(
    "--every",
    type=options.SECONDS,
    help="The length of a round of its own traffic [default: 5s]; or a rest before each dump.",
)
@click.option("--rounds", type=click.IntRange(2), help="The most runs, or rounds of traffic.")
@click.option("--ignore", metavar="PATTERN", multiple=True, help="Accept this holder's growth.")
@click.option("--baseline", metavar="FILE", help="Accept an earlier --json's, or a list's.")
@click.option("--no-watch", is_flag=True, help="Set nothing in the program to see which lines add.")
@click.option(
    "--html", metavar="FILE", callback=options.output_path, help="Also write the report as a page."
)
@options.with_values
@click.option("--top", type=click.IntRange(1), default=5, help="Holders to show. [default: 5]")
@asking.asker
@options.as_json
def leaks(
    asker: Asker,
    target: str,
    command: tuple[str, ...],
    every: float | None,
    rounds: int | None,
    ignore: tuple[str, ...],
    baseline: str | None,
    no_watch: bool,
    html: Path | None,
    with_values: bool,
    top: int,
    as_json: bool,
) -> None:
    """Say whether a running program leaks, and what holds the leak.

    It repeats COMMAND between dumps, or else watches the program's own traffic. It exits 3 if
    the program leaks, 0 if it does not, and 1 if it cannot tell. Ctrl-C gives the answer so far.

    \b
      ddms leaks pid:4211 -- ./place-100-orders.sh
      ddms leaks gunicorn --every 1min
    """
    plan = CheckPlan(
        target,
        Command(command) if command else Traffic(every or USUAL_PACE),
        most_rounds=rounds,
        rest=every if command and every else 0,
        accepted=AcceptedLeaks(ignore, baseline),
        watches=not no_watch,
    )
    with asker.where.daemon_for(target) as client, checked(plan, client, asker) as answer:
        _report(asker, answer, html=html, with_values=with_values, top=top, as_json=as_json)
    raise click.exceptions.Exit(int(STATUSES[answer.diff.verdict]))


def _report(
    asker: Asker,
    answer: CheckAnswer,
    *,
    html: Path | None,
    with_values: bool,
    top: int,
    as_json: bool,
) -> None:
    diff = answer.diff
    if as_json:
        output.print_json(answer.to_json())
    elif html != options.STDOUT:
        finding_reports.verdict(diff, top=top)
        reports.caveats(diff.partial, diff.notes)
        if len(answer.verdicts) > 1:
            output.table(("PROCESS", "VERDICT"), answer.verdicts.items())
    with ExitStack() as held:
        asker = replace(asker, held=held)
        last = asker.find(answer.finding.dumps[-1].id)
        if html:
            from ddms_server.cli import html_report

            analysis = asker.ask(AnalyzeQuestion(tree=True), last).value
            html_report.write(
                html, analysis, asker, last, with_values=with_values, growth=diff.to_json()
            )
            output.say(f"wrote {html}")
        if answer.kept:
            output.say(f"kept dumps {' and '.join(dump.id for dump in answer.kept)}")
        if answer.kept and diff.holders and not diff.is_profile:
            output.say(f"Next: {asker.command('show', last, diff.holders[0].id)}")
