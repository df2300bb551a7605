"""Running a query in a database of its own, which can reach nothing but the dump's tables."""

import json
import math
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from decimal import Decimal
from typing import Any

import duckdb

from ddms_server.heap.answers.paging import MOST_ITEMS, page_end
from ddms_server.heap.answers.sql.class_tables import ID_SUFFIX
from ddms_server.heap.answers.sql.query import mentions_in
from ddms_server.heap.answers.sql.tables import FIXED, Tables
from ddms_server.heap.objects.interface import Objects, spelt
from ddms_server.heap.results import Rows
from ddms_server.model.class_names import near_names
from ddms_server.model.errors import DdmsError, InvalidRequest, TimedOut
from ddms_server.model.questions import SQL_MEMORY, SQL_RUNS
from ddms_server.model.text import format_size
from ddms_server.system import memory
from ddms_server.system.confining import Crashed, OverMemory, confined

LEAST_MEMORY = 64 << 20
# DuckDB counts neither its lists and texts in flight nor its allocator's waste. So it runs in a
# process that is ended at this share of the limit, plus what a query of nothing takes.
MOST_SHARE, BASE_BYTES = 1.25, 64 << 20
COPIES_OF_ANSWER = 4  # as text, on its way to a terminal or a socket
INTERRUPT_GRACE = 1.0  # some of DuckDB's functions cannot be interrupted
LARGEST_ANSWER = 1 << 30  # characters of JSON
ROWS_AT_ONCE = 2048
INTERRUPT_EVERY = 0.1
ID_TYPE = "UBIGINT"  # which no other column of the tables has

_SETTINGS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",  # so that it spills nothing to disk
    "threads": 1,  # until it has been forked, since a fork keeps no threads
}
# Each page is cut from a run of its own, so all runs must give the rows in one order. On several
# threads, groups, joins and ties come in the order in which the threads finish.
_REPEATABLE = "set threads = 1; select setseed(0)"
_NO_COLUMN = re.compile(r'(?:Referenced column|column named|Column) "(.*?)"')
_HIDDEN = re.compile(re.escape(ID_SUFFIX) + r"(_\d+)?$")  # a column that only `*` has selected


def run(
    objects: Objects,
    query: str,
    *,
    skip: int,
    top: int | None,
    timeout: float,
    memory_limit: int | None,
) -> Rows:
    """`timeout` begins when the tables are ready."""
    page_end(0, skip, top)
    limit = memory_limit or max(min(SQL_MEMORY, memory.free_for_this_process() // 2), LEAST_MEMORY)
    query = query.encode(errors="replace").decode().removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
    with closing(duckdb.connect(config=_SETTINGS | {"memory_limit": f"{limit}B"})) as database:
        tables = Tables(objects, database)
        with _explaining(tables, timeout, limit):
            mentions = mentions_in(query, database)
            if mentions.lists_tables:
                names = [*FIXED, *(row.name for row in objects.index.dump.histogram.classes)]
                rows = [{"name": name} for name in names]
                return Rows(rows[skip : page_end(len(rows), skip, top)], len(rows), ["name"])
            for name in sorted(mentions.tables):
                if name.lower() not in mentions.own_tables or tables.has(name):
                    tables.add(name)
            query = tables.finish(query, mentions)
        is_paged = skip > 0 or top is not None

        def answer() -> Rows:
            with _explaining(tables, timeout, limit):
                database.execute(_REPEATABLE if is_paged else "reset threads").fetchall()
                database.execute("set lock_configuration = true").fetchall()
                return _within(
                    timeout, database, lambda: _fetched(database.execute(query), skip, top, limit)
                )

        objects.index.dump.progress(SQL_RUNS)
        with _explaining(tables, timeout, limit):
            most_bytes = int(limit * MOST_SHARE) + BASE_BYTES
            found = confined(answer, most_bytes=most_bytes, most_seconds=timeout + INTERRUPT_GRACE)
        found.notes = tables.notes
        return found


@contextmanager
def _explaining(tables: Tables, timeout: float, limit: int) -> Iterator[None]:
    """Turn DuckDB's errors, and the breach of a limit, into a `DdmsError`."""
    try:
        yield
    except RecursionError:
        raise InvalidRequest("the query is nested too deeply; split it with WITH") from None
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # which is how DuckDB passes on Ctrl-C
            raise KeyboardInterrupt from None
        raise
    except (duckdb.InterruptException, TimeoutError):
        raise TimedOut(f"the query ran for over {timeout:g} s; raise --timeout") from None
    except (duckdb.OutOfMemoryException, OverMemory):
        raise DdmsError(
            f"the query needs over {format_size(limit)} of memory; narrow it, or raise --memory"
        ) from None
    except Crashed:
        raise DdmsError(
            "the query's process was killed, perhaps for lack of memory; narrow the query, or "
            "lower --memory"
        ) from None
    except duckdb.Error as error:
        raise InvalidRequest(_explained(error, tables)) from None


def _within(seconds: float, database: duckdb.DuckDBPyConnection, work: Callable[[], Rows]) -> Rows:
    """It works on another thread, since DuckDB does not always see Ctrl-C on this one."""
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        try:
            wait([working], min(seconds, threading.TIMEOUT_MAX))
        finally:
            while not working.done():  # an interrupt is lost if the query has not begun
                database.interrupt()
                wait([working], INTERRUPT_EVERY)
        return working.result()


def _fetched(result: duckdb.DuckDBPyConnection, skip: int, top: int | None, limit: int) -> Rows:
    """Return a page of rows whose text fits in `limit`. Rows beyond it are only counted."""
    shown = [at for at, each in enumerate(result.description) if not _HIDDEN.search(each[0])]
    columns = list(_unique([result.description[at][0].replace(ID_SUFFIX, "") for at in shown]))
    places = dict(zip(columns, shown, strict=True))
    types = {name: str(result.description[at][1]) for name, at in places.items()}
    rows, total, size = [], 0, 0
    while batch := result.fetchmany(ROWS_AT_ONCE):
        first, total = total, total + len(batch)
        wanted = batch[max(skip - first, 0) : max(page_end(total, skip, top) - first, 0)]
        more = [{name: _plain(row[at]) for name, at in places.items()} for row in wanted]
        size += len(json.dumps(more))
        if size > LARGEST_ANSWER or total > 10 * MOST_ITEMS:
            raise InvalidRequest("the answer is too large; add a LIMIT, or select less")
        if size * COPIES_OF_ANSWER > limit:
            raise OverMemory
        rows += more
    found = Rows(rows, total, columns)
    found.id_columns = [name for name, kind in types.items() if kind == ID_TYPE]
    return found


def _unique(names: list[str]) -> Iterator[str]:
    """A row is an object, so the second `id` is `id_2`."""
    taken = set[str]()
    for name in names:
        own, count = name, 1
        while own in taken or (count > 1 and own in names):
            own, count = f"{name}_{count + 1}", count + 1
        taken.add(own)
        yield own


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else spelt(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else str(value)


def _explained(error: duckdb.Error, tables: Tables) -> str:
    message = str(error).split("\n\n")[0]
    wrong = _NO_COLUMN.search(message)
    if not (isinstance(error, duckdb.BinderException) and wrong and " not " in message):
        return " ".join(message.split())
    known = [name for names in tables.column_names.values() for name in names]
    if wrong[1].lower() in map(str.lower, known):  # it is another table's
        return " ".join(message.split())
    listed = "; ".join(
        f"{name} has {', '.join(own[:40])}" for name, own in tables.column_names.items()
    )
    near = near_names(wrong[1], known) or "."
    return f"there is no column {wrong[1]}{near} {listed}{tables.why_no_column}".strip()
