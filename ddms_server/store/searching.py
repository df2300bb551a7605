"""A person's search for dumps, as SQL. It matches what a dump's row shows, and ranks by `Match`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ddms_server.model.searching import Match, starts_a_word

# Fewer hex digits, such as "db", would start the id of one dump in every few hundred by chance.
SHORTEST_ID_PREFIX = 4

# The words that a row shows for its state and its cause, and the dumps that have them.
_ARRIVED_WHOLE = "state = 'complete' AND problem IS NULL"
_DUMPS_CALLED = {
    "complete": f"{_ARRIVED_WHOLE} AND format IS NOT 'unknown' AND flaw IS NULL",
    "damaged": f"{_ARRIVED_WHOLE} AND format IS NOT 'unknown' AND flaw IS NOT NULL",
    "not a dump": f"{_ARRIVED_WHOLE} AND format = 'unknown'",
    "partial": "state = 'partial' OR problem IS NOT NULL",
    "receiving": "state = 'receiving'",
    "refused": "state = 'refused'",
    "redacted": "redacted",
    "imported": "method = 'import'",
    "out of memory, at its outofmemoryerror": "method = 'oom'",
}


class WordSearch(NamedTuple):
    """A dump must meet all `conditions`, and a lower `rank` is better. Both use `values`."""

    conditions: list[str]
    rank: str
    values: dict[str, object]


def search_for(words: Sequence[str]) -> WordSearch:
    """Return the SQL that finds and ranks the dumps that have each of `words`."""
    conditions, ranks, values = [], [], dict[str, object]()
    for number, text in enumerate(words):
        word = _Word(text, number)
        conditions.append(word.anywhere())
        ranks.append(word.rank())
        values |= word.values
    return WordSearch(conditions, rank=" + ".join(ranks) or "NULL", values=values)


class _Word:
    """Writes the SQL for one word of a search. A quick LIKE spares most rows the exact GLOB."""

    def __init__(self, text: str, number: int) -> None:
        self._text = text.lower()
        self._like, self._glob, self._part = f":like{number}", f":glob{number}", f":part{number}"
        # Labels are stored as JSON, in which only letters and digits are sure to be as typed.
        plain_part = max(re.findall("[a-z0-9]*", self._text), key=len)
        self.values = {
            f"like{number}": _like_pattern(text),
            f"glob{number}": _glob_pattern(text),
            f"part{number}": _like_pattern(plain_part),
        }

    def anywhere(self) -> str:
        """Return the condition that a dump's row shows the word."""
        places = [self._inside("process"), self._starts_id(), self._in_labels()]
        places += map(self._starts_a_word_of, ("host", "rule", "reason"))
        if self._text.isdecimal():
            places.append(self._starts("pid"))
        for words, condition in _DUMPS_CALLED.items():
            if starts_a_word(self._text, words):
                places.append(f"({condition})")
        return f"({' OR '.join(places)})"

    def rank(self) -> str:
        """Return an expression for the `Match` of a dump that has the word."""
        return f"""CASE
            WHEN process GLOB {self._glob} OR pid GLOB {self._glob} THEN {Match.WHOLE}
            WHEN {self._starts_id()} THEN {Match.WHOLE}
            WHEN {self._starts("process")} THEN {Match.START_OF_NAME}
            WHEN {self._starts_a_word_of("process")} THEN {Match.START_OF_WORD_IN_NAME}
            WHEN {self._inside("process")} THEN {Match.INSIDE_NAME}
            ELSE {Match.START_OF_WORD_IN_DETAILS} END"""

    def _starts_id(self) -> str:
        may_be_id = len(self._text) >= SHORTEST_ID_PREFIX and re.fullmatch("[0-9a-f]+", self._text)
        return self._starts("id") if may_be_id else "0"

    def _in_labels(self) -> str:
        in_label = self._starts_a_word_of("(key || '=' || value)")
        in_any = f"EXISTS (SELECT 1 FROM json_each(labels) WHERE {in_label})"
        return f"(labels LIKE {self._part} AND {in_any})"

    def _inside(self, column: str) -> str:
        return f"({column} LIKE {self._like} AND {column} GLOB ('*' || {self._glob} || '*'))"

    def _starts(self, column: str) -> str:
        return f"{column} GLOB ({self._glob} || '*')"

    def _starts_a_word_of(self, column: str) -> str:
        pattern = f"'*[^a-zA-Z0-9]' || {self._glob} || '*'"
        return f"({column} LIKE {self._like} AND (' ' || {column}) GLOB ({pattern}))"


def _like_pattern(word: str) -> str:
    """Return a pattern for at least the texts that hold a word. LIKE knows only ASCII's cases."""
    return "%" + re.sub(r"[^ -~]|%", "_", word) + "%"


def _glob_pattern(word: str) -> str:
    """Return a pattern for just this word, in any case."""

    def pattern_of(letter: str) -> str:
        cases = {each for each in (letter, letter.lower(), letter.upper()) if len(each) == 1}
        return f"[{''.join(cases)}]" if len(cases) > 1 or letter in "*?[" else letter

    return "".join(map(pattern_of, word))
