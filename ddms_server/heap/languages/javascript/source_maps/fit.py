"""Detecting a stale map. It has no checksum, but a right one points between its text's words."""

import string

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.languages.javascript.lines.script_text import ScriptText

# Good maps of real bundles have a few wrong places. After an edit, about every third is wrong.
MOST_MISFITS = 0.02
NEIGHBOURS, MOST_MISFITS_NEARBY = 12, 2  # on each side of a place; and among those

_IS_IN_WORDS = np.zeros(256, bool)
_IS_IN_WORDS[list(f"{string.ascii_letters}{string.digits}_$".encode())] = True


class Fit:
    """How well some places of a map suit a text. They come in the order of the map's segments.

    A place that `is_named` must begin a word.
    """

    def __init__(self, text: ScriptText, lines: Array, columns: Array, is_named: Array) -> None:
        starts = np.array([*text.line_starts, len(text.text) + 1])
        known_lines = lines.clip(max=len(starts) - 2)
        offsets = starts[known_lines] + columns
        is_outside = (lines != known_lines) | (offsets >= starts[known_lines + 1])
        offsets[is_outside] = 0
        characters = np.frombuffer(text.as_ascii + b"\n", np.uint8)
        is_in_word = _IS_IN_WORDS[characters[offsets]] & _IS_IN_WORDS[characters[offsets - 1]]
        is_in_word &= np.diff(offsets, prepend=-1) != 1  # some tools map every character
        is_on_space = is_named & (characters[offsets] <= ord(" "))
        self._is_misfit = is_outside | is_in_word | is_on_space

    @property
    def is_good(self) -> bool:
        return bool(self._is_misfit.sum() <= MOST_MISFITS * len(self._is_misfit))

    def is_good_near(self, place: int) -> bool:
        """Return whether the places round one fit. An edit near a text's end moves only a few."""
        nearby = self._is_misfit[max(place - NEIGHBOURS, 0) : place + NEIGHBOURS + 1]
        return bool(nearby.sum() <= MOST_MISFITS_NEARBY)
