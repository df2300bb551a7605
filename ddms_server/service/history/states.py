"""What a list calls a process's state."""

from ddms_server.service.history.concerns import Concern
from ddms_server.service.history.history import History

# The dashboard's badges, where they differ from the names of the kinds.
_WORDS = {
    "vanished": "died",
    "released": "let go",
    "unwatched": "not watched",
    "near limit": "near its limit",
}


def shown_ending(history: History, concerns: list[Concern]) -> str | None:
    """Return the kind of its ending, or "ended" if it vanished and that need not mean a death.

    Only our own agents and a debugged JVM can say goodbye, so another's silence is no death.
    """
    if not history.ending:
        return None
    could_say = history.last and history.can_say_goodbye
    seemed_well = not history.firings and not _warnings(concerns)
    if history.ending.kind == "vanished" and seemed_well and not could_say:
        return "ended"
    return history.ending.kind


def state_words(history: History, concerns: list[Concern]) -> str:
    """Return the words on its badges, for a search to match."""
    kinds = _warnings(concerns)
    if ending := shown_ending(history, concerns):
        kinds.append(ending)
    return " ".join(_WORDS.get(kind, kind) for kind in kinds) or "running"


def _warnings(concerns: list[Concern]) -> list[str]:
    return [each.kind for each in concerns if each.kind not in ("crashed", "vanished")]
