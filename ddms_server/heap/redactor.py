"""The process in which the store has a dump redacted: a file on stdin, to stdout.

The last line of stderr says why, if it fails. It ends with its parent, so that it cannot keep the
raw bytes in being.
"""

import gc
import os
import signal
import sys
import threading

from ddms_server.files.writing import STDOUT
from ddms_server.heap.exports.files import export_dump
from ddms_server.model.errors import DdmsError
from ddms_server.system import memory, shortage
from ddms_server.system.confining import end_with

NICENESS = 5
STDIN = "/dev/stdin"


def main(parent: int, is_hprof: bool) -> None:
    gc.disable()  # collections while the analyser loads take time, and free nothing
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal's is for the daemon
    memory.be_first_to_go()
    os.nice(NICENESS)
    threading.Thread(target=end_with, args=(parent,), daemon=True).start()
    try:
        export_dump(
            STDIN,
            STDOUT,
            format="android" if is_hprof else None,  # which keeps any extensions
            redact=True,
            mapping=None,
            metadata=None,
            which=1,
        )
    except DdmsError as error:
        sys.exit(str(error).replace(STDIN, "it"))
    except MemoryError:
        sys.exit(shortage.advice())
    gc.freeze()  # or Python collects as it exits, while the store waits


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "hprof")
