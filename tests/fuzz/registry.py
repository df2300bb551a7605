"""Each parser as a function of bytes, with sound inputs to start from.

A function checks what must hold for any input, and raises only if it does not. Its second argument
is a folder for files. It may return False to say that the input was refused.
"""

import json

TARGETS = {}


def target(seeds):
    """`seeds` makes the sound inputs, given a folder."""

    def register(check):
        TARGETS[check.__name__] = check, seeds
        return check

    return register


def compact(value):
    """Return JSON with no spaces, so that more changes fall on its values."""
    return json.dumps(value, separators=(",", ":")).encode()


def saved(path, data):
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)  # the last one may still be mapped
    path.write_bytes(data)
    return path
