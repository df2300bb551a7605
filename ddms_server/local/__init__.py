"""Processes on this machine, reached by their pid. All of it needs Linux."""
