"""Calling a C function in another process, by ptrace on x86-64 Linux.

It is done by small processes of their own, in `python_loader` and `node_loader`, which a Ctrl-Z or
a kill of ddms does not reach.
"""
