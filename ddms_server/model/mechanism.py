"""How memory piles up in a holder."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mechanism:
    """A way to leak. Its `name` is stable, and its `sentence` says only what one dump shows."""

    name: str
    sentence: str
    cure: str
