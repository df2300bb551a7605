"""A person's search for dumps, as SQL. It matches what a dump's row shows, and ranks by `Match`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ddms_server.model.searching import Match

# Fewer hex digits, such as "db", would start the id of one dump in every few hundred by chance.
SHORTEST_ID_PREFIX = 4

_SHOWN_STATE = """CASE
    WHEN problem IS NOT NULL THEN 'partial'
    WHEN state != 'complete' THEN state
    WHEN format = 'unknown' THEN 'not a dump'
    WHEN flaw IS NOT NULL THEN 'damaged'
    ELSE 'complete' END"""
_SHOWN_CAUSE = """CASE method
    WHEN 'oom' THEN 'out of memory OutOfMemoryError'
    WHEN 'import' THEN 'imported' END"""
_DETAILS = ("pid", "host", "rule", "reason", _SHOWN_STATE, _SHOWN_CAUSE)


class WordSearch(NamedTuple):
    """A dump must meet all `conditions`, and a lower `rank` is better. Both use `values`."""

    conditions: list[str]
    rank: str
    values: dict[str, object]


def search_for(words: Sequence[str]) -> WordSearch:
    """Return the SQL that finds and ranks the dumps that have each of `words`."""
    conditions, ranks, values = [], [], dict[str, object]()
    for number, word in enumerate(words):
        like, glob = f"like{number}", f"glob{number}"
        values |= {like: _like_pattern(word), glob: _glob_pattern(word)}
        places = _Places(like=f":{like}", glob=f":{glob}")
        has_id = places.at_start_of("id") if len(word) >= SHORTEST_ID_PREFIX else "0"
        in_details = map(places.at_a_word_of, _DETAILS)
        anywhere = [places.inside("process"), has_id, *in_details, places.in_labels()]
        conditions.append(f"({' OR '.join(anywhere)})")
        ranks.append(f"""CASE
            WHEN process GLOB :{glob} OR pid GLOB :{glob} OR {has_id} THEN {Match.WHOLE}
            WHEN {places.at_start_of("process")} THEN {Match.START_OF_NAME}
            WHEN {places.at_a_word_of("process")} THEN {Match.START_OF_WORD_IN_NAME}
            WHEN {places.inside("process")} THEN {Match.INSIDE_NAME}
            ELSE {Match.START_OF_WORD_IN_DETAILS} END""")
    return WordSearch(conditions, rank=" + ".join(ranks) or "NULL", values=values)


class _Places(NamedTuple):
    """Conditions on where one word is. The quick LIKE spares most rows the exact GLOB."""

    like: str
    glob: str

    def inside(self, text: str) -> str:
        return self._where(text, f"{text} GLOB ('*' || {self.glob} || '*')")

    def at_start_of(self, text: str) -> str:
        return self._where(text, f"{text} GLOB ({self.glob} || '*')")

    def at_a_word_of(self, text: str) -> str:
        return self._where(text, f"(' ' || {text}) GLOB ('*[^a-zA-Z0-9]' || {self.glob} || '*')")

    def in_labels(self) -> str:
        in_label = self.at_a_word_of("(key || '=' || value)")
        return f"(labels IS NOT NULL AND EXISTS (SELECT 1 FROM json_each(labels) WHERE {in_label}))"

    def _where(self, text: str, exactly: str) -> str:
        return f"({text} LIKE {self.like} AND {exactly})"


def _like_pattern(word: str) -> str:
    """Return a pattern for at least the texts that hold a word. LIKE knows only ASCII's cases."""
    return "%" + re.sub(r"[^ -~]|%", "_", word) + "%"


def _glob_pattern(word: str) -> str:
    """Return a pattern for just this word, in any case."""

    def pattern_of(letter: str) -> str:
        cases = {each for each in (letter, letter.lower(), letter.upper()) if len(each) == 1}
        return f"[{''.join(cases)}]" if len(cases) > 1 or letter in "*?[" else letter

    return "".join(map(pattern_of, word))
