"""Dividing a process's memory into parts, from outside it. Nothing here disturbs the process."""
