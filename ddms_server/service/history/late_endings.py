"""How a process ended while no daemon watched it, as the dump that it left shows."""

import socket
from datetime import UTC, datetime

from ddms_server.files.runs import EXIT_METHOD
from ddms_server.local.liveness import has_lived_since
from ddms_server.model import endings
from ddms_server.model.filters import DumpFilter
from ddms_server.model.run_labels import ENDING_LABEL
from ddms_server.model.text import printable
from ddms_server.model.values import Dump
from ddms_server.service.dumps.pacing import Pacer
from ddms_server.service.history.concerns import LATELY
from ddms_server.service.history.histories import Histories
from ddms_server.service.history.history import History, ProcessEnding
from ddms_server.store.store import Store
from ddms_server.timeline.layout import Subject, microseconds

_ENDING_BY_METHOD = {"oom": endings.UNSEEN_AFTER_OOM, EXIT_METHOD: endings.UNSEEN_EXIT}


async def learn_from_store(
    histories: Histories, store: Store, pacer: Pacer, *, host: str, since: int
) -> None:
    """Learn from the dumps that this host has stored since a time, in microseconds."""
    since = max(since, microseconds() - LATELY * 1000)
    wanted = DumpFilter(since=datetime.fromtimestamp(since / 1e6, UTC))
    hosts = host, printable(socket.gethostname())  # `ddms run` alone knows of no --host-name
    ours = (dump for dump in store.newest_first(wanted) if dump.host in hosts)
    dumps = await pacer.collect(filter(_is_last_word, ours))
    for dump in reversed(dumps):
        is_known = dump.process_id and histories.get(dump.process_id)
        if not is_known and dump.method == "oom":
            _add_crash_of_unseen(histories, dump)
        else:
            learn_from(histories, dump)


def learn_from(histories: Histories, dump: Dump) -> None:
    """Correct the history of a process that the daemon let go, if this is its last dump."""
    history = histories.get(dump.process_id or "")
    if not (_is_last_word(dump) and history and history.ending):
        return
    ending, was = _ending_shown_by(dump), history.ending
    may_have_run_on = was.kind in ("unwatched", "released")
    if may_have_run_on and ending.time > was.time and _has_ended(dump):
        histories.end_later(history, ending)


def _add_crash_of_unseen(histories: Histories, dump: Dump) -> None:
    if dump.process_id and _has_ended(dump):
        ending = _ending_shown_by(dump)
        history = History(
            ids=[dump.process_id],
            subject=Subject(dump.process_id, dump.pid, dump.process, dump.runtime),
            began=ending.time,
            updated=ending.time * 1000,
            address=dump.address or "",
            ending=ending,
        )
        histories.add_ended(history)


def _is_last_word(dump: Dump) -> bool:
    return dump.method in _ENDING_BY_METHOD and dump.state != "receiving"


def _ending_shown_by(dump: Dump) -> ProcessEnding:
    if reason := dump.labels.get(ENDING_LABEL):
        ended = dump.time  # `ddms run` stores it as the command ends, maybe long after an OOM
    else:
        reason, ended = _ENDING_BY_METHOD[dump.method or ""], dump.taken or dump.time
    return ProcessEnding.because(reason, round(ended.timestamp() * 1000))


def _has_ended(dump: Dump) -> bool:
    """Return whether its process has gone, since a JVM may survive an OutOfMemoryError."""
    written = dump.taken or dump.time
    return not (dump.pid and has_lived_since(dump.pid, written.timestamp()))
