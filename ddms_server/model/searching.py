"""How well a row of a list matches what a person has typed. Case never matters."""

import re
from collections.abc import Sequence
from enum import IntEnum


class Match(IntEnum):
    """Where a word was found. The lower, the better."""

    WHOLE = 0
    START_OF_NAME = 1
    START_OF_WORD_IN_NAME = 2
    INSIDE_NAME = 3
    START_OF_WORD_IN_DETAILS = 4


def rank_of(words: Sequence[str], *, name: str, keys: Sequence[str], details: str) -> int | None:
    """Return a number that is lower for a better match, or None if some word is not found.

    `details` are the other texts that the row shows. `keys`, such as ids, match only as a whole.
    """
    name, details = name.lower(), details.lower()
    wholes = {name, *(key.lower() for key in keys)}
    rank = 0
    for word in map(str.lower, words):
        if word in wholes:
            rank += Match.WHOLE
        elif name.startswith(word):
            rank += Match.START_OF_NAME
        elif starts_a_word(word, name):
            rank += Match.START_OF_WORD_IN_NAME
        elif word in name:
            rank += Match.INSIDE_NAME
        elif starts_a_word(word, details):
            rank += Match.START_OF_WORD_IN_DETAILS
        else:
            return None
    return rank


def starts_a_word(word: str, text: str) -> bool:
    """Return whether a word of a text starts with `word`. Both must be in lower case."""
    return word in text and bool(re.search(f"(?<![a-z0-9]){re.escape(word)}", text))
