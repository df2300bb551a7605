"""How an analyser process is started. `heap/worker.py` says how to talk to it."""

import os
import sys

COMMAND = (sys.executable, "-P", "-m", "ddms_server.heap.worker")


def environment() -> dict[str, str]:
    return {"OPENBLAS_NUM_THREADS": "1", **os.environ}  # NumPy's would only spin


def ending(status: int) -> str:
    """For one that ended in the middle of a job."""
    if status < 0:
        return f"was killed by signal {-status}, perhaps for lack of memory"
    return f"ended with status {status}; what it wrote to stderr may say why"
