"""The natural order of a label's values, such as build numbers, versions and dates."""

import re

_NUMBER = re.compile(r"(\d{1,18})", re.ASCII)
_HASH = re.compile(r"(?=.*[a-f])[0-9a-f]{6,}")
_VERSION = re.compile(
    r"(?P<prefix>\D*)(?P<release>\d{1,18}(\.\d{1,18})*)"
    r"(?P<early>[-._]?(alpha|beta|dev|pre|rc|snapshot|[abm](?=\d{1,2}$))[-._]?\d*)?"
    r"([-+_].*)?",
    re.ASCII | re.IGNORECASE,
)


def in_natural_order(values: list[str]) -> list[str]:
    """Return the values sorted by their numbers. Those with no order, such as hashes, stay put."""
    if any(map(_HASH.fullmatch, values)):
        return values
    if len({tuple(_NUMBER.split(value)[::2]) for value in values}) == 1:  # the same but for numbers
        return sorted(values, key=_pieces)
    versions = [found for found in map(_VERSION.fullmatch, values) if found]
    prefixes = {version["prefix"].lower().removesuffix("v") for version in versions}
    if len(versions) < len(values) or len(prefixes) > 1:
        return values
    return [version.string for version in sorted(versions, key=_version_key)]


def _pieces(text: str) -> list[str | int]:
    """Return the text's words and numbers by turns, so that `9` sorts before `10`."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(_NUMBER.split(text))]


def _version_key(version: re.Match[str]) -> tuple[list[int], bool, list[str | int]]:
    """Return a key by which `2.0-rc1` comes between `1.10` and `2.0`."""
    release, early = version["release"], version["early"] or ""
    return list(map(int, release.split("."))), not early, _pieces(early.lower())
