"""Threads that differ only in their numbers, as those of a pool do, count as one group."""

import re
from os.path import commonprefix

from ddms_server.model.holder_names import Term

THREAD_KINDS = ("thread", "threads", "unlike threads")  # of terms
MANY_NAMES = 16  # of threads with one stack; fewer may each have a task of their own
_NUMBER = re.compile(r"(\b(?=[a-f-]*\d)[0-9a-f]{6}[0-9a-f-]*\b|\d+)")


def pattern_of(name: str) -> str:
    """Return the name with `*` for each number: `pool-*-thread-*` for `pool-1-thread-7`."""
    return _NUMBER.sub("*", name)


def term_for_threads(names: list[str]) -> Term:
    """Return one name for the threads, with `*` where those of the commonest pattern differ."""
    if len(names) == 1:
        return Term(names[0], "thread")
    by_pattern: dict[str, list[list[str]]] = {}
    for name in names:
        by_pattern.setdefault(pattern_of(name), []).append(_NUMBER.split(name))
    alike = max(by_pattern.values(), key=len)
    if len(alike) == 1 and len(names) >= MANY_NAMES:
        return Term(f"{commonprefix(names)}*", "threads")  # noqa: RUF071 - they are no paths
    common = "".join(each[0] if len(set(each)) == 1 else "*" for each in zip(*alike, strict=False))
    return Term(common, "unlike threads" if len(by_pattern) > 1 else "threads")
