"""The allocation profiler that runs beside a native program. All of it is for Linux only."""


class NativeError(Exception):
    """A failure with a message fit for the user."""
