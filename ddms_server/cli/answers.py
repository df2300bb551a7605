"""The commands that answer questions about a dump."""

import gc
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal

import click

from ddms_server.cli import options, output, reports
from ddms_server.cli.dumps import CHECK_FAILED
from ddms_server.cli.options import SIZE, Parsed, Where
from ddms_server.model.errors import NotFound
from ddms_server.model.files import in_use, whole_file
from ddms_server.model.targets import classes_meant

DUMPS = (
    "DUMP is an id from `ddms dumps`, or a file: HPROF, .heapsnapshot, .rawheap or pprof; "
    "plain, gzip or xz."
)


def _parse_budget(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    if not name.strip() or not count.strip().isdecimal():
        raise ValueError(f"{text!r} is not a class and a count, such as com.example.Session=100")
    return name.strip(), int(count)


BUDGET = Parsed("class=n", _parse_budget)

_mapping = click.option("--mapping", metavar="FILE", help="An R8 or ProGuard mapping, to undo.")
_metadata = click.option(
    "--metadata", metavar="FILE", help="Ark's metadata.json, for a raw heap that holds none."
)
_which = click.option(
    "--which", type=click.IntRange(1), default=1, help="Of several dumps in one file."
)
_top = click.option("--top", type=click.IntRange(1), default=20, help="Rows to show. [default: 20]")


@click.command(epilog=DUMPS)
@click.argument("dump")
@_top
@_mapping
@_metadata
@_which
@options.where
@options.as_json
def histogram(where: Where, dump: str, top: int, as_json: bool, **reading: Any) -> None:
    """Count a dump's objects and bytes by class."""
    with working(where, dump) as ([file], _):
        from ddms_server import heap

        result = heap.histogram(file, **reading)
    output.print_json(result.to_json()) if as_json else reports.histogram(result, top)


@click.command(epilog=DUMPS)
@click.argument("dump")
@click.option("--fail-on-leak", is_flag=True, help="Exit 3 if anything has leaked.")
@click.option("--max-bytes", type=SIZE, help="Exit 3 if more than this is reachable.")
@click.option("--max-instances", type=BUDGET, multiple=True, help="Exit 3 if the class has more.")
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
    """
    with working(where, dump) as ([file], progress):
        from ddms_server import heap

        result = heap.Heap(file, progress=progress, **reading).analyze(tree=tree or bool(html))
    if html:
        from ddms_server.api.pages import report_page

        with whole_file(html) as page:
            page.write(report_page(Path(dump).name, result.to_json()).encode())
        output.say(f"wrote {html}")
    if html != options.STDOUT:
        output.print_json(result.to_json()) if as_json else reports.analysis(result)
    offences = [f"{leak.class_} {leak.id} has leaked" for leak in result.leaks if fail_on_leak]
    if max_bytes and result.reachable_bytes > max_bytes:
        most = f", most by {result.suspects[0].class_}" if result.suspects else ""
        offences.append(f"{output.size(result.reachable_bytes)} is held{most}, over --max-bytes")
    counts = {row.name: row.instances for row in result.classes}
    for name, _ in max_instances:
        if not classes_meant(name, counts):
            output.say(f"ddms: note that the dump has no object of a class {name}")
    _judge(
        [*offences, *_over(max_instances, counts, "instances")],
        result.partial and bool(fail_on_leak or max_bytes or max_instances),
    )


@click.command(epilog=DUMPS)
@click.argument("dump")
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
    with working(where, dump) as ([file], progress):
        from ddms_server import heap

        is_id = re.fullmatch(r"0x[0-9a-fA-F]{1,16}|@(0|[1-9][0-9]{0,18})", what)  # @ as in DevTools
        subject = int(what.lstrip("@"), 0) if is_id else what
        opened = heap.Heap(file, progress=progress, **reading)
        found = opened.why(subject)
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
@click.argument("before", metavar="DUMP")
@click.argument("after", metavar="DUMP")
@click.option("--max-growth", type=SIZE, help="Exit 3 if the heap grew by more.")
@click.option(
    "--max-instances", type=BUDGET, multiple=True, help="Exit 3 if the class gained more."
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
    with working(where, before, after) as (files, _):
        from ddms_server import heap

        result = heap.diff(*files, **reading)
    output.print_json(result.to_json()) if as_json else reports.diff(result, top)
    offences = []
    if max_growth and result.bytes_delta > max_growth:
        most = result.classes[0].name
        offences.append(
            f"the heap grew {output.size(result.bytes_delta)}, most in {most}, over --max-growth"
        )
    gains = {row.name: row.instances_delta for row in result.classes}
    _judge(
        [*offences, *_over(max_instances, gains, "more instances")],
        result.partial and bool(max_growth or max_instances),
    )


@click.command(epilog=DUMPS)
@click.argument("dump")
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
    type=click.Choice(["hprof", "heapsnapshot"]),
    help="[default: by FILE's name, else the dump's own]",
)
@click.option("--redact", is_flag=True, help="Blank all numbers, text and bytes.")
@_mapping
@_metadata
@_which
@options.where
@options.as_json
def export(
    where: Where,
    dump: str,
    to: Path,
    kind: Literal["hprof", "heapsnapshot"] | None,
    redact: bool,
    as_json: bool,
    **reading: Any,
) -> None:
    """Write a dump for desktop tools or Chrome DevTools, or to share.

    \b
      ddms export 3fa9c1d2 --redact -o app.hprof.gz
      ddms export app.hprof -o app.heapsnapshot
    """
    with working(where, dump) as ([file], _):
        from ddms_server import heap

        kind = heap.export(file, to, format=kind, redact=redact, **reading)
    if as_json:
        output.print_json({"path": str(to.absolute()), "format": kind, "redacted": redact})
    else:
        output.say(f"wrote {to}")


def _over(budgets: Iterable[tuple[str, int]], counts: dict[str, int], noun: str) -> Iterator[str]:
    for wanted, most in budgets:
        for name in classes_meant(wanted, counts):
            if counts[name] > most:
                yield f"{name} has {counts[name]:,} {noun}, over the budget of {most:,}"


def _judge(offences: list[str], cannot_tell: bool) -> None:
    if cannot_tell:
        offences.append("a partial dump cannot show that a budget holds")
    for offence in offences:
        output.say(f"ddms: {offence}")
    if offences:
        raise click.exceptions.Exit(CHECK_FAILED)


@contextmanager
def working(where: Where, *dumps: str) -> Iterator[tuple[list[Path], Callable[[str], object]]]:
    """The dumps' files, and a function that shows the stage of the work on a terminal."""
    with ExitStack() as held:
        files = [_file_of(where, dump, held) for dump in dumps]
        show: Callable[[str], object] = lambda stage: None  # noqa: E731
        if sys.stderr.isatty():
            from rich.console import Console

            show = held.enter_context(Console(stderr=True).status("reading")).update
        gc.disable()  # collections while numba loads cost a tenth of a histogram, and free nothing
        held.callback(gc.enable)
        held.callback(gc.freeze)
        from ddms_server.heap.jit import on_compile

        say_once = cache(
            lambda: output.say("ddms: compiling the analyser, which is done only once")
        )
        held.enter_context(on_compile(say_once))
        yield files, show


def _file_of(where: Where, dump: str, held: ExitStack) -> Path:
    if Path(dump).exists() or not re.fullmatch(r"[0-9a-f]{8}", dump):
        return Path(dump)
    with where.any_daemon(create=False) as client:
        stored = client.get_dump(dump)
        if stored.state == "receiving" or not stored.path:
            raise NotFound(f"dump {dump} has no file to read: it is {stored.state}")
        if where.url:
            return client.download(stored, held.enter_context(tempfile.TemporaryDirectory()))
        return held.enter_context(in_use(lambda: client.get_dump(dump).path or Path()))
