"""The labels by which a gate finds all that one `ddms run` has left."""

from ddms_server.model.filters import LONGEST_LABEL_VALUE
from ddms_server.model.text import printable
from ddms_server.model.values import Dump

RUN_LABEL, COMMAND_LABEL = "ddms.run", "ddms.command"
COUNT_LABEL = "ddms.dumps"  # how many the run was known to have when this one was stored
LAUNCHERS_LABEL = "ddms.launchers"  # the pids of the run's processes above the dump's own
UNCHECKED_LABEL = "ddms.unchecked"  # the bytes and name of the largest child that vanished small
ENDING_LABEL = "ddms.ending"  # how the command ended, if the daemon that listed it had gone
MOST_LAUNCHERS = 20  # which fit in a label


def run_labels(run_id: str, name: str) -> dict[str, str]:
    """Return the labels for each dump of a run, given its name: that of --name or the command."""
    return {RUN_LABEL: run_id, COMMAND_LABEL: command_label(name)}


def launchers_label(pids: list[int]) -> dict[str, str]:
    """Return the label that names the processes above a dump's own, if there are any."""
    return {LAUNCHERS_LABEL: " ".join(map(str, pids[:MOST_LAUNCHERS]))} if pids else {}


def unchecked_label(sizes: list[tuple[int, str]]) -> dict[str, str]:
    """Return the label for the largest of the children that left no dump, given sizes and names."""
    if not sizes:
        return {}
    size, name = max(sizes)
    return {UNCHECKED_LABEL: command_label(f"{size} {name}")}


def unchecked_beside(dump: Dump) -> tuple[int, str]:
    """Return the size and the name in a dump's label of an unchecked child; 0 if it has none."""
    size, _, name = dump.labels.get(UNCHECKED_LABEL, "").partition(" ")
    return int(size) if size.isdecimal() else 0, name


def has_launched(launcher: Dump, other: Dump) -> bool:
    """Return whether one dump's process started the other's, directly or not, in one run."""
    is_above = str(launcher.pid) in other.labels.get(LAUNCHERS_LABEL, "").split()
    return is_above and launcher.labels.get(RUN_LABEL) == other.labels.get(RUN_LABEL)


def command_label(name: str) -> str:
    """Return a run's name as a label may hold it."""
    return printable(name)[:LONGEST_LABEL_VALUE].strip()
