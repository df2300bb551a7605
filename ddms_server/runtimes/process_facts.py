"""Finding out what a dump is to say about its process."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

import trio

from ddms_server.local.lineage import lineage_of, seconds_since_boot
from ddms_server.model.errors import DdmsError
from ddms_server.model.memory_account import MemoryAccount
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.model.values import now
from ddms_server.runtimes.runtime import Runtime
from ddms_server.store.intake import Transfer
from ddms_server.system import proc

# A dump matters more than its account. The kernel lists 300 GB in this time.
ACCOUNT_TIMEOUT = 3.0
# A thread frees the native memory of collected objects afterwards. While it is at work, each
# account is smaller than the one before by more than this.
STILL_FREEING_BYTES = 256 << 10


async def facts_now(runtime: Runtime) -> ProcessFacts:
    """Return the facts of a process that is about to be dumped."""
    account = None
    with trio.move_on_after(ACCOUNT_TIMEOUT):
        account = await runtime.account()
    return _with_start(runtime, ProcessFacts(now(), runtime.identity.pid, account=account))


async def facts_after_collection(runtime: Runtime, before: ProcessFacts) -> ProcessFacts:
    """Return the facts with a new account, since the process has collected its garbage."""
    if not (latest := before.account):
        return before
    with trio.move_on_after(ACCOUNT_TIMEOUT):
        while account := await runtime.account():
            freed = _bytes_in_use(latest) - _bytes_in_use(account)
            latest = account
            if freed < STILL_FREEING_BYTES:
                break
    if latest is before.account:
        return before
    return replace(before, account=latest, uncollected=before.account)


def close_with(transfer: Transfer, runtime: Runtime, before: ProcessFacts, *, gc: bool) -> None:
    """Arrange for the process's facts to be appended to an HPROF dump.

    With `gc` the dump collects garbage, so the process is measured again after it.
    """
    transfer.facts = before
    if gc:
        transfer.update_facts = partial(facts_after_collection, runtime)


def _bytes_in_use(account: MemoryAccount) -> int:
    return sum(part.bytes - (part.unused_bytes or 0) for part in account.parts)


def _with_start(runtime: Runtime, facts: ProcessFacts) -> ProcessFacts:
    """Return the facts with the process's start and its folder, if it runs on this machine."""
    with suppress(DdmsError), runtime.local_process() as process:
        if lineage := lineage_of(process.pid):
            age = timedelta(seconds=seconds_since_boot() - lineage.started)
            facts = replace(facts, started=lineage.started, start_time=now() - age)
        file_space = proc.file_space_of(process.folder / "root")
        facts = replace(facts, folder=str(process.working_folder()), file_space=file_space)
    return facts
