"""Threads that differ only in their numbers, as those of a pool do, count as one group."""

import re

_NUMBER = re.compile(r"(\b(?=[a-f-]*\d)[0-9a-f]{6}[0-9a-f-]*\b|\d+)")


def pattern_of(name: str) -> str:
    """`pool-*-thread-*` for `pool-1-thread-7`."""
    return _NUMBER.sub("*", name)


def quoted_threads(names: list[str]) -> str:
    """`thread "main"`, or `threads "pool-1-thread-*"`. Of unlike names, the commonest kind."""
    if len(names) == 1:
        return f'thread "{names[0]}"'
    by_pattern: dict[str, list[list[str]]] = {}
    for name in names:
        by_pattern.setdefault(pattern_of(name), []).append(_NUMBER.split(name))
    alike = max(by_pattern.values(), key=len)
    common = "".join(each[0] if len(set(each)) == 1 else "*" for each in zip(*alike, strict=False))
    return f'threads "{common}" and others' if len(by_pattern) > 1 else f'threads "{common}"'
