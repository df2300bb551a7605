"""The large programs that outlive a run, such as Gradle's daemon. They are dumped as it ends."""

from contextlib import suppress
from pathlib import Path

from ddms_server.agent.launching import debts
from ddms_server.cli.launching.census import Census
from ddms_server.cli.launching.sightings import is_large
from ddms_server.files.runs import Debtor, RunFolder
from ddms_server.model.errors import DdmsError

LONGEST_JVM_DUMP = 600.0  # seconds; enough for tens of gigabytes


def dump_survivors(folder: RunFolder, census: Census) -> list[Debtor]:
    """Ask each for a spare dump, and return them all, whether or not they have written one."""
    noted = [*folder.debtors(), *folder.inner_programs()]
    survivors = [each for each in noted if not each.has_execed and is_large(each)]
    for each in survivors:
        if not each.pid or not (place := folder.place_of_note(each.pid)):
            continue
        if each.runtime != "jvm":
            debts.ask_for_dump(str(place), each.pid)
        elif census.is_member(each.pid):  # else its pid may have gone to a stranger
            _dump_jvm(each.pid, place / f"exit.jvm.{each.pid}@localhost.hprof{debts.SPARE}")
    return survivors


def _dump_jvm(pid: int, path: Path) -> None:
    """Have a JVM write its heap to a file. If it cannot, there is no file."""
    import trio

    from ddms_server.local.hotspot import HotSpot
    from ddms_server.local.process import LocalProcess

    async def dump(jvm: HotSpot) -> str:
        return await jvm.command("dumpheap", str(draft), "-live", timeout=LONGEST_JVM_DUMP)

    draft = path.with_name(f"{path.name}.part")
    with suppress(DdmsError, OSError), LocalProcess(pid) as process:
        if "file created" in trio.run(dump, HotSpot(process)):
            draft.rename(path)
