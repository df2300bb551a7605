"""Calling a test's function in another process, so that it can die there."""

import multiprocessing

# Each process is forked from a server that has imported these.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pytest", "ddms_server.store.store"])


def status_of_call(function, *arguments):
    """Return the process's exit status, which is negative if a signal ended it."""
    process = _CONTEXT.Process(target=function, args=arguments)
    process.start()
    process.join()
    return process.exitcode
