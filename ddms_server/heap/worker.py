"""The process in which the daemon has its jobs done, one after another.

Each line of stdin is a job in JSON. For each, stdout gets lines of `{"stage"}`, and then either
`{"error", "code", "may_be_sound"}`, or an answer's keys with `size` in place of `value`, and that
many bytes of it. The process ends with its stdin, even in the middle of a job.
"""

import gc
import json
import os
import queue
import signal
import sys
import threading
from typing import Any

from ddms_server.heap.jobs import Answerer
from ddms_server.model.errors import DdmsError, UnreadableDump
from ddms_server.model.questions import Job
from ddms_server.system import faults, memory, shortage

NICENESS = 5  # so that a frozen program's dump goes first
# Python's default of 700 slows the loading of the analyser, and frees nothing.
OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal's is for the daemon
    memory.be_first_to_go()
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    faults.last_words = _send_error
    lines = queue.SimpleQueue[bytes]()
    threading.Thread(target=_read_until_the_end, args=(lines,), daemon=True).start()
    answerer = Answerer(lambda stage: _send({"stage": stage}))
    while True:
        _do(answerer, Job.from_json(json.loads(lines.get())))


def _do(answerer: Answerer, job: Job) -> None:
    try:
        keys = vars(answerer.answer(job)).copy()
        value = json.dumps(keys.pop("value")).encode()
    except DdmsError as error:
        _send_error(error)
    except Exception as error:
        if not shortage.is_out_of_memory(error):
            raise
        error.__traceback__ = None  # its frames hold the memory
        _send_error(DdmsError(shortage.advice()))
    else:
        _send(keys | {"size": len(value)}, value)


def _send_error(error: DdmsError) -> None:
    _send(
        {"error": str(error), "code": error.code, "may_be_sound": isinstance(error, UnreadableDump)}
    )


def _send(message: dict[str, Any], more: bytes = b"") -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")  # one write, for any thread
    sys.stdout.buffer.write(more)
    sys.stdout.buffer.flush()


def _read_until_the_end(lines: queue.SimpleQueue[bytes]) -> None:
    with open(0, "rb", closefd=False) as stdin:  # not sys.stdin, whose lock would block an exit
        for line in stdin:
            lines.put(line)
    os._exit(0)


if __name__ == "__main__":
    main()
