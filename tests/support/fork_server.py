"""Imports modules once, then forks a process that runs the installed `ddms` for each request.

Arguments: the path of `ddms`, the number of a socket's descriptor, and the modules. A request is
one message of JSON, and its answer is one number. `{"reap": PID}` gives that process's exit status.
`{"arguments", "env", "cwd"}` comes with descriptors for stdout and stderr, and gives the new pid.
The server ends when the socket is closed.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import socket
import sys
import threading

LONGEST_REQUEST = 1 << 18


def serve(channel):
    """Returns only in a forked process, with the request and the descriptors that it is for."""
    while True:
        message, outputs, _, _ = socket.recv_fds(channel, LONGEST_REQUEST, 2)
        if not message:
            sys.exit()
        request = json.loads(message)
        if "reap" in request:
            answer = os.waitstatus_to_exitcode(os.waitpid(request["reap"], 0)[1])
        elif (answer := os.fork()) == 0:
            return request, outputs
        for fd in outputs:
            os.close(fd)
        channel.send(b"%d" % answer)


def main(script, channel_fd, *modules):
    gc.disable()
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # or each process's first collection would copy every page
    gc.enable()
    with socket.socket(fileno=int(channel_fd)) as channel:
        request, outputs = serve(channel)
    for standard, fd in enumerate(outputs, 1):
        os.dup2(fd, standard)
        os.close(fd)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv[1:] = request["arguments"]
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        exit_quickly(ending.code)


def exit_quickly(status):
    """Exit as Python does, but leave the modules whole: to free them would copy every page."""
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


main(*sys.argv[1:])
