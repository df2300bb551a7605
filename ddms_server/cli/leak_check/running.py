"""A check from its start to its end: its signals, its comparisons, and the dumps that it leaves."""

import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from ddms_server.cli.asking import Asker
from ddms_server.cli.gates.accepted_leaks import AcceptedLeaks
from ddms_server.cli.leak_check.answer import CheckAnswer, answer_of_running
from ddms_server.cli.leak_check.blindness import doubted_if_blind
from ddms_server.cli.leak_check.check import Check
from ddms_server.cli.leak_check.interrupts import Interrupts
from ddms_server.cli.leak_check.subject import Subject, subjects_of
from ddms_server.cli.leak_check.watching import with_watched_lines
from ddms_server.cli.leak_check.workloads import Workload
from ddms_server.cli.render import output
from ddms_server.client.blocking import POLL
from ddms_server.client.for_commands import CommandClient
from ddms_server.model.errors import DdmsError
from ddms_server.model.questions import DiffQuestion
from ddms_server.model.targets import JdwpTarget, parse_target
from ddms_server.model.values import Dump

if TYPE_CHECKING:
    from ddms_server.heap.results import Diff

LABEL = "leak-check"
LEAST_INDEXED_AHEAD = 20 << 20  # bytes; a smaller dump is indexed before a worker has started
SELDOM = 3600.0  # seconds between samples that nobody reads
FEWEST_ROUNDS_TO_SPARE = 8  # with fewer, the verdict needs them all


@dataclass(frozen=True)
class CheckPlan:
    """What a user asks for. `rest` is the seconds to wait before each dump.

    If it `watches`, the holders of a leak are watched in the program once that is confirmed.
    """

    target: str
    workload: Workload
    most_rounds: int | None = None
    rest: float = 0
    accepted: AcceptedLeaks = field(default_factory=lambda: AcceptedLeaks((), None))
    watches: bool = True

    @property
    def spare_rounds(self) -> int:
        """Return how many of the user's `most_rounds` are kept for watching."""
        return int(self.watches and (self.most_rounds or 0) >= FEWEST_ROUNDS_TO_SPARE)


@contextmanager
def checked(plan: CheckPlan, client: CommandClient, asker: Asker) -> Iterator[CheckAnswer]:
    """Run a check, and yield its answer. After the block, its other dumps are deleted."""
    labels, interrupts = {LABEL: secrets.token_hex(4)}, Interrupts()
    compare = partial(_compare, asker, plan)
    find_subjects = partial(subjects_of, client, plan.target, labels, is_near=not asker.where.url)
    with (
        _one_connection(client, plan.target),
        interrupts.caught(),
        _tidying(client, labels) as kept,
        _indexing_ahead(client) as prepare,
    ):
        check = Check(
            plan.workload,
            prepare=prepare,
            compare=compare,
            interrupts=interrupts,
            rest=plan.rest,
            spare_rounds=plan.spare_rounds,
        )
        most_rounds = plan.most_rounds and plan.most_rounds - plan.spare_rounds
        answer = answer_of_running(check, find_subjects, most_rounds)
        kept += answer.kept
        yield with_watched_lines(answer, check, asker)


def _compare(asker: Asker, plan: CheckPlan, subject: Subject, runs: int | None) -> "Diff":
    from ddms_server.heap.results import Diff

    with ExitStack() as held:  # for a stored dump cannot be deleted while it is held
        asker = replace(asker, held=held)
        sources = [asker.find(dump.id) for dump in subject.series]
        answer = asker.ask(DiffQuestion(repeats=runs, probes=plan.watches), *sources)
    diff = plan.accepted.set_aside_in(Diff.from_json(answer.value))
    return doubted_if_blind(diff, plan.accepted)


@contextmanager
def _one_connection(client: CommandClient, target: str) -> Iterator[None]:
    """Keep a JDWP target connected during the block, by watching its figures.

    A JVM that was given port 0 takes a new port whenever a debugger leaves.
    """
    with ExitStack() as held:
        if isinstance(parse_target(target), JdwpTarget):
            next(held.enter_context(closing(client.watch(target, every=SELDOM))), None)
        yield


@contextmanager
def _indexing_ahead(client: CommandClient) -> Iterator[Callable[[Dump], None]]:
    """Yield a function that indexes a dump in the background. A failure shows later.

    The daemon's worker does it, since a thread of ours would hold up a private daemon's dumps.
    """
    waiter = ThreadPoolExecutor(1)

    def prepare(dump: Dump) -> None:
        if dump.received_bytes >= LEAST_INDEXED_AHEAD:
            waiter.submit(client.threads, dump, top=1)  # any question builds the index

    try:
        yield prepare
    finally:
        waiter.shutdown(cancel_futures=True)


@contextmanager
def _tidying(client: CommandClient, labels: dict[str, str]) -> Iterator[list[Dump]]:
    """Yield a list for the dumps to keep, and delete the check's other dumps at the end."""
    kept: list[Dump] = []
    try:
        yield kept
    finally:
        with suppress(DdmsError):  # the daemon has gone, which the command's own error says
            while any(dump.state == "receiving" for dump in client.dumps(labels=labels)):
                time.sleep(POLL)
            for dump in client.dumps(labels=labels):
                if dump.id not in (each.id for each in kept):
                    _delete(client, dump)


def _delete(client: CommandClient, dump: Dump) -> None:
    try:
        client.remove(dump, from_archive=True)
    except DdmsError as error:
        output.say_if_possible(f"ddms: dump {dump.id} of the check is left: {error}")
