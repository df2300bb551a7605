"""Running out of memory: knowing it for what it is, and what to say."""

import errno
import sys

from ddms_server.model.text import format_size

# Below these the analyser cannot load, and its libraries may end the process with no word of ours.
LEAST_ADDRESS_SPACE = 300 << 20
LEAST_DATA = 100 << 20

_SIGNS = ("can't start new thread", "failed to map segment", "Cannot allocate memory", "bad_alloc")


def check_room_for_analyser() -> None:
    for _, limit, least in _limits():
        if limit < least:
            raise MemoryError


def is_out_of_memory(error: BaseException | None) -> bool:
    """A library that cannot be loaded, or a thread that cannot start, hides it in another error."""
    while error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        is_wrapper = isinstance(error, ImportError | OSError | RuntimeError)
        if is_wrapper and any(sign in str(error) for sign in _SIGNS):
            return True
        error = error.__context__
    return False


def advice() -> str:
    limits = [f"`ulimit {flag}` allows {format_size(limit)}" for flag, limit, _ in _limits()]
    way_out = "raise that" if limits else "close other programs"
    return (
        f"out of memory{''.join(f', and {limit}' for limit in limits)}; {way_out}, or use a larger "
        "machine. `ddms histogram` needs far less than `ddms analyze`"
    )


def _limits() -> list[tuple[str, int, int]]:
    """Each limit that is set: its flag, its bytes, and the least that the analyser needs."""
    if sys.platform == "win32":
        return []
    import resource

    known = (
        ("-v", resource.getrlimit(resource.RLIMIT_AS)[0], LEAST_ADDRESS_SPACE),
        ("-d", resource.getrlimit(resource.RLIMIT_DATA)[0], LEAST_DATA),
    )
    return [limit for limit in known if limit[1] != resource.RLIM_INFINITY]
