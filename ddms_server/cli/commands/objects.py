"""The commands that look at single objects: objects, show, threads and sql."""

import csv
import sys
from collections.abc import Callable
from typing import Any

import click

from ddms_server.cli import asking, options
from ddms_server.cli.asking import DUMPS, Asker
from ddms_server.cli.render import object_reports, output, thread_reports
from ddms_server.cli.sources import Source
from ddms_server.model import questions
from ddms_server.model.questions import Answer
from ddms_server.model.text import printable

ROWS, THREADS, FIELDS = 20, 5, 100  # in text, without --top

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_EXACT_IN_A_SPREADSHEET = 10**15


def _paged(default: object) -> Callable[[options.F], options.F]:
    top = click.option(
        "--top", type=click.IntRange(0), metavar="N", help=f"How many to give. [default: {default}]"
    )
    skip = click.option(
        "--skip",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="How many to pass over first.",
    )
    return lambda command: top(skip(command))


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@click.argument("class_name", metavar="CLASS")
@click.option("--subclasses", is_flag=True, help="Also those of its subclasses.")
@_paged(f"{ROWS}; all in JSON")
@asking.which
@asking.asker
@options.as_json
def objects(
    asker: Asker,
    dump: str,
    class_name: str,
    subclasses: bool,
    skip: int,
    top: int | None,
    as_json: bool,
) -> None:
    """List a class's objects, largest first.

    CLASS may lack its package, and * stands for any text.

    \b
      ddms objects latest 'com.example.*'
      ddms objects app.hprof Throwable --subclasses
    """
    top = ROWS if top is None and not as_json else top
    source = asker.find(dump)
    question = questions.ObjectsQuestion(class_name, subclasses=subclasses, skip=skip, top=top)
    answer = _ask(asker, question, source, as_json)
    if not as_json:
        object_reports.items(answer.value)
        object_reports.left_out(answer.total or 0, skip, len(answer.value), "object")
        if answer.value:
            _suggest(asker.command("show", source, answer.value[0]["id"]))


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@click.argument("what", metavar="OBJECT")
@_paged(f"{ROWS} of each list; {questions.SHOWN_AT_ONCE:,} in JSON")
@asking.which
@asking.asker
@options.as_json
def show(asker: Asker, dump: str, what: str, skip: int, top: int | None, as_json: bool) -> None:
    """Show an object: its fields and entries, and who holds it.

    OBJECT is an id, a class for its statics, or a static such as Shop.CACHE.

    \b
      ddms show latest 0x7ffe72ea8
      ddms show app.hprof Shop.CACHE --skip 20
    """
    asked = top if top is not None else questions.SHOWN_AT_ONCE if as_json else FIELDS
    source = asker.find(dump)
    answer = _ask(asker, questions.ShowQuestion(what, skip=skip, top=asked), source, as_json)
    if not as_json:
        object_reports.shown(answer.value, ROWS if top is None else top)
        _suggest(asker.command("show", source, object_reports.next_object(answer.value)))


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@click.option("--each", is_flag=True, help="List threads that have the same stack one by one.")
@_paged(f"{THREADS}, and a line for each of the next {ROWS}; all in JSON")
@asking.which
@asking.asker
@options.as_json
def threads(asker: Asker, dump: str, each: bool, skip: int, top: int | None, as_json: bool) -> None:
    """Show the threads, their stacks, and what their locals hold.

    One that ran out of memory comes first, and then the largest. Those with the same stack are
    listed once, except in JSON.

    \b
      ddms threads java_pid4211.hprof --top 1
    """
    asked = THREADS + ROWS if top is None and not as_json else top
    source = asker.find(dump)
    question = questions.ThreadsQuestion(grouped=not (each or as_json), skip=skip, top=asked)
    answer = _ask(asker, question, source, as_json)
    if not as_json:
        thread_reports.threads(answer.value, THREADS if top is None else top)
        object_reports.left_out(answer.total or 0, skip, len(answer.value), "thread")
        if largest := thread_reports.largest_local(answer.value):
            _suggest(asker.command("show", source, largest))


@click.command(epilog=DUMPS)
@options.dump_or_file("dump")
@click.argument("query")
@click.option("--csv", "as_csv", is_flag=True, help="Print the rows as CSV.")
@_paged(f"{ROWS}; all in JSON and CSV")
@click.option(
    "--timeout",
    type=options.SECONDS,
    default=questions.SQL_TIMEOUT,
    help="For the query. [default: 60]",
)
@click.option("--memory", type=options.SIZE, help="For the query. [default: up to 2GiB]")
@asking.which
@asking.asker
@options.as_json
def sql(
    asker: Asker, dump: str, query: str, as_csv: bool, as_json: bool, top: int | None, **limits: Any
) -> None:
    """Run a SELECT on a dump's objects, in DuckDB's SQL.

    With - for QUERY it is read from stdin. Ids are integers. A field that holds a number or a text
    is that value, unless it is compared with an id. The tables are:

    \b
      objects(id, class, shallow_bytes, retained_bytes, dominator, reachable)
      refs(source, target, name, weak)     strings(id, text)
      entries(id, key, value)              scalars(id, text, number)
      roots(id, kind)
      classes(name, instances, shallow_bytes, retained_bytes)
      "a.Class"(id, and a column for each field)

    \b
      ddms sql latest 'select status, sum(price) from "shop.Order" group by 1'
    """
    if as_csv and as_json:
        raise click.UsageError("give --csv or --json, not both")
    if query == "-":
        query = _read_query()
    top = ROWS if top is None and not (as_json or as_csv) else top
    answer = _ask(asker, questions.SqlQuestion(query, top=top, **limits), asker.find(dump), as_json)
    if as_csv:
        _print_csv(answer.columns or [], [list(row.values()) for row in answer.value])
    elif not as_json:
        object_reports.rows(answer.columns or [], answer.value)
        object_reports.left_out(answer.total or 0, limits["skip"], len(answer.value), "row")


def _ask(asker: Asker, question: questions.Question[Any], source: Source, as_json: bool) -> Answer:
    answer = asker.ask(question, source)
    if answer.partial:
        output.say(
            f"ddms: note that {source.name} is partial; the answer covers only what it holds"
        )
    if answer.redacted:
        output.say(f"ddms: note that {source.name} is redacted; its texts and numbers are unknown")
    for note in answer.notes or ():
        output.say(note)
    if as_json:
        output.print_json(answer.value)
    return answer


def _suggest(command: str) -> None:
    output.line("")
    output.line(f"Next: {command}")


def _read_query() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeError:
        raise click.UsageError("the query on stdin is not UTF-8; save it so") from None


def _print_csv(columns: list[str], rows: list[list[Any]]) -> None:
    spell = printable if sys.stdout.isatty() else str
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([spell(_as_text(cell)) for cell in row] for row in [columns, *rows])


def _as_text(value: Any) -> str:
    """With a `'` before what a spreadsheet would run as a formula, or round."""
    text = "" if value is None else object_reports.cell(value)
    is_formula = isinstance(value, str) and text.lstrip(" \n").startswith(_FORMULA_STARTS)
    is_rounded = type(value) is int and abs(value) >= _EXACT_IN_A_SPREADSHEET
    return f"'{text}" if is_formula or is_rounded else text
