"""The tools. A docstring here is what the assistant reads, so it says when to use the tool."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import trio
from pydantic import Field

from ddms_server.cli import local_programs
from ddms_server.cli.discretion import AskCopy, discreet_analysis, discreet_diff
from ddms_server.cli.mcp import commands
from ddms_server.cli.mcp.analysers import Analysers
from ddms_server.cli.mcp.replies import Reply, call_of
from ddms_server.cli.options import Where
from ddms_server.cli.render import finding_reports, object_reports, output, reports, thread_reports
from ddms_server.heap.results import Analysis, Diff, Held
from ddms_server.model import questions
from ddms_server.model.advice import on_linux
from ddms_server.model.errors import DumpFailed, InvalidRequest, NotSupported
from ddms_server.model.questions import MOST_COMPARED, Answer, Question
from ddms_server.model.targets import parse_target
from ddms_server.model.values import Dump

MOST_ROWS = 200  # more would not fit in a reply
WITHHELD = (
    "The heap's texts and values are withheld, and names made from them are stand-ins. "
    "Only the user can change that, with `ddms mcp --with-values`."
)

Target = Annotated[
    str,
    Field(
        description=f"As `ps` gives it; or {on_linux('pid:N, ')}"
        "jdwp:HOST:PORT, inspect:HOST:PORT or adb:NAME"
    ),
]
DumpName = Annotated[
    str, Field(description="An id from `dump` or `leaks`; `latest`; or the path of a dump's file")
]
ObjectName = Annotated[str, Field(description="An id such as 0x7f3a, a class, or Shop.CACHE")]
Top = Annotated[int, Field(ge=1, le=MOST_ROWS, description="How many to give")]
Skip = Annotated[int, Field(ge=0, description="How many to pass over first")]


class Tools:
    def __init__(self, analysers: Analysers, *, with_values: bool) -> None:
        self._analysers, self._with_values = analysers, with_values
        self._asker = analysers.asker

    async def ps(self) -> Reply:
        """List the running programs that can be checked. Use it first, to find a `target`."""
        rows = await trio.to_thread.run_sync(_programs, self._asker.where)
        reply = Reply()
        with reply.printing():
            output.table(("TARGET", "RUNTIME", "NAME"), rows)
        reply.suggest("`leaks` or `dump` with a target." if rows else "start the program.")
        return reply

    async def dump(self, target: Target) -> Reply:
        """Take a heap dump of a running program, and give its id. This PAUSES the program.

        The pause is about a second for each GB in a JVM, far longer in Node, and brief in Python.
        Use it when you drive the work yourself: warm the program up and dump it, and then twice
        more do the same work and dump it. Give the three ids to `diff`.
        """
        await self._require_reachable(target)
        printed = await commands.printed_by("dump", target, commands.options_for_place(self._asker))
        dump, reply = Dump.from_json(printed), Reply()
        if dump.state != "complete":
            raise DumpFailed(dump)
        with reply.printing():
            output.line(f"dump {dump.id} of {dump.process}: {output.size(dump.received_bytes)}")
        reply.suggest(f"{call_of('analyze', dump=dump.id)}, or `diff` once there are three dumps.")
        return reply

    async def leaks(
        self,
        target: Target,
        every: Annotated[float, Field(gt=0, le=3600, description="Seconds in a round")] = 5,
        rounds: Annotated[int | None, Field(ge=2, description="The most rounds to take")] = None,
    ) -> Reply:
        """Say whether a running program leaks, what holds the leak, and which lines add to it.

        It PAUSES the program for each of its dumps, and can take some minutes. The program must be
        doing work all the while, so start its load in the background first. Use it to find a leak;
        and again after a fix and a restart, to prove the fix.
        """
        await self._require_reachable(target)
        options = commands.options_for_place(self._asker)
        options |= commands.options_for_reading(self._asker)
        options |= {"every": f"{every:f}s", "rounds": rounds}
        printed = await commands.printed_by("leaks", target, options)
        last = printed["dumps"][-1] if printed["dumps"] else None
        reply, diff = Reply(), await self._shown(Diff.from_json(printed), last, top=5)
        with reply.printing():
            finding_reports.verdict(diff, top=5)
            reports.caveats(diff.partial, diff.notes)
            if len(printed["processes"]) > 1:
                output.table(("PROCESS", "VERDICT"), printed["processes"].items())
        if last:
            reply.remarks.append(f"The dumps {' and '.join(printed['dumps'])} were kept.")
        return _after_verdict(reply, diff, last)

    async def analyze(self, dump: DumpName) -> Reply:
        """Say what holds the memory in one dump, with the lines that add to each holder.

        Use it when there is only one dump, as after a crash. It cannot tell a leak from a large
        cache: `leaks` and `diff` can.
        """
        answer = await self._analysers.ask(questions.AnalyzeQuestion(), dump, redact=False)
        analysis = Analysis.from_json(answer.value)
        if not self._with_values:
            analysis = await trio.to_thread.run_sync(
                discreet_analysis, self._ask_copy(dump), analysis
            )
        reply = self._new_reply()
        with reply.printing():
            finding_reports.analysis(analysis)
        if not analysis.is_profile and (found := analysis.leaks + analysis.suspects):
            reply.suggest(call_of("show", dump=dump, object=found[0].id))
        return reply

    async def diff(
        self,
        dumps: Annotated[
            list[DumpName],
            Field(min_length=2, max_length=MOST_COMPARED, description="The earliest first"),
        ],
        repeats: Annotated[
            int | None, Field(ge=1, description="How often the work was done between two dumps")
        ] = None,
        top: Top = 5,
    ) -> Reply:
        """Say whether a program grew from dump to dump, what holds the growth, and which lines add.

        Give three dumps or more, with the same work between them; two cannot tell a leak from
        warm-up. With `repeats`, even one small object for each repeat is found.
        """
        question = questions.DiffQuestion(repeats=repeats)
        answer = await self._analysers.ask(question, *dumps, redact=False)
        raw = Diff.from_json(answer.value)
        last = dumps[raw.true_order[-1] if raw.true_order and len(dumps) > 2 else -1]
        reply, diff = Reply(), await self._shown(raw, last, top=top)
        with reply.printing():
            finding_reports.diff(diff, top)
        return _after_verdict(reply, diff, last)

    async def why(
        self,
        dump: DumpName,
        what: ObjectName,
        top: Top = 5,
    ) -> Reply:
        """Show the references that keep an object, or a class's objects, alive.

        Use it when something should have been freed, and the lines do not explain why it was not.
        """
        answer, reply = await self._ask(questions.WhyQuestion(what), dump)
        found = [Held.from_json(each) for each in answer.value]
        with reply.printing():
            finding_reports.holders_of(what, found, top)
        if found and not found[0].stack:
            reply.suggest(call_of("show", dump=dump, object=found[0].id))
        return reply

    async def show(
        self,
        dump: DumpName,
        object: ObjectName,
        top: Top = 10,
        skip: Skip = 0,
    ) -> Reply:
        """Show one object: its fields, its entries, and who refers to it.

        Use it to see what is piling up in a holder.
        """
        answer, reply = await self._ask(questions.ShowQuestion(object, skip=skip, top=top), dump)
        with reply.printing():
            object_reports.shown(answer.value, top)
        reply.suggest(call_of("show", dump=dump, object=object_reports.next_object(answer.value)))
        return reply

    async def threads(self, dump: DumpName, top: Top = 5, skip: Skip = 0) -> Reply:
        """Show a JVM's or a Python's threads, their stacks, and what their locals hold.

        Use it when threads pile up, when a local holds the memory, or after an OutOfMemoryError.
        """
        question = questions.ThreadsQuestion(grouped=True, skip=skip, top=top)
        answer, reply = await self._ask(question, dump)
        with reply.printing():
            thread_reports.threads(answer.value, top)
            object_reports.left_out(answer.total or 0, skip, len(answer.value), "thread")
        if largest := thread_reports.largest_local(answer.value):
            reply.suggest(call_of("show", dump=dump, object=largest))
        return reply

    async def sql(self, dump: DumpName, query: str, top: Top = 20, skip: Skip = 0) -> Reply:
        """Run one SELECT, in DuckDB's SQL, on a dump. Use it to list, count or group objects.

        The tables are objects(id, class, shallow_bytes, retained_bytes, dominator, reachable),
        refs(source, target, name, weak), entries(id, key, value), roots(id, kind),
        classes(name, instances, shallow_bytes, retained_bytes), strings(id, text),
        scalars(id, text, number), and for each class "a.Class"(id, and a column for each field).
        """
        answer, reply = await self._ask(questions.SqlQuestion(query, skip=skip, top=top), dump)
        with reply.printing():
            object_reports.rows(answer.columns or [], answer.value)
            object_reports.left_out(answer.total or 0, skip, len(answer.value), "row")
        reply.suggest("`show` or `why` with an object's id.")
        return reply

    async def _require_reachable(self, target: str) -> None:
        """Raise `InvalidRequest` for a name that only a daemon could know, if none runs."""
        where = self._asker.where
        if not parse_target(target) and not await trio.to_thread.run_sync(where.running_daemon):
            example = on_linux(", such as pid:4211")
            raise InvalidRequest(f"{target!r} is no target; `ps` gives them{example}")

    async def _ask(self, question: Question[Any], dump: str) -> tuple[Answer, Reply]:
        """Return an answer, and a reply that has begun with its caveats."""
        answer = await self._analysers.ask(question, dump, redact=not self._with_values)
        reply = self._new_reply()
        with reply.printing():
            reports.caveats(answer.partial, answer.notes or [])
        return answer, reply

    def _new_reply(self) -> Reply:
        return Reply(remarks=[] if self._with_values else [WITHHELD])

    async def _shown(self, raw: Diff, last: str | None, *, top: int) -> Diff:
        if self._with_values:
            return raw
        ask_copy = self._ask_copy(last) if last else None
        return await trio.to_thread.run_sync(partial(discreet_diff, ask_copy, raw, top=top))

    def _ask_copy(self, dump: str) -> AskCopy:
        """Return a function by which a thread asks about the dump's redacted copy."""
        ask = partial(self._analysers.ask, redact=True)
        return lambda question: trio.from_thread.run(ask, question, dump)


def _after_verdict(reply: Reply, diff: Diff, last: str | None) -> Reply:
    """Return the reply, with what to do about its verdict."""
    if diff.verdict == "steady":
        reply.suggest("nothing, if this was the work that you suspect of leaking.")
    elif diff.verdict == "unknown":
        reply.suggest("do as the verdict says, and check again.")
    elif diff.holders and last and not diff.is_profile:
        look = call_of("show", dump=last, object=diff.holders[0].id)
        reply.suggest(f"read the lines, or {look}. After a fix, restart and check again.")
    else:
        reply.suggest("after a fix, restart the program and check again.")
    return reply


def _programs(where: Where) -> Sequence[tuple[str, str, str]]:
    """Return each program's target, runtime and name. Its command line may hold secrets."""
    client = where.running_daemon()
    rows = [(each.id, each.runtime, each.name) for each in (client.processes() if client else [])]
    if not where.url:
        with suppress(NotSupported):  # off Linux
            unlisted = (row for row in local_programs.find(where).rows if not row["id"])
            rows += [(row["address"], row["runtime"], row["name"]) for row in unlisted]
    return rows
