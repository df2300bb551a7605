"""Letting a JVM exit, although our calls run inside its debugger agent's event handlers.

An exiting JVM resumes all threads, once, and then waits for those handlers to end. A call that ends
after that stops its thread again, and one that loads a class after that never ends.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import trio

from ddms_server.model.errors import DdmsError
from ddms_server.runtimes.jvm.calls import Calls
from ddms_server.runtimes.jvm.debugger import Debugger
from ddms_server.runtimes.jvm.threads import NEW_THREAD
from protocol import jvm

CLASS_TAG = 1

HALT = ("Ljava/lang/Runtime;", "halt(I)V")
AFTER_HOOKS = ("Ljdk/internal/misc/VM;", "shutdown()V")  # Java 8 lacks it


@asynccontextmanager
async def held_back(debugger: Debugger, *steps: tuple[str, str]) -> AsyncIterator[None]:
    """For calls that may load classes: an exit waits at these steps for the end of the block.

    Only we, or the end of the connection, can let it go on. So keep the block short, and see
    `exit_delay` for long work.
    """
    async with AsyncExitStack() as breakpoints:
        for signature, member in steps:
            for owner in await debugger.ask(jvm.CLASSES_BY_SIGNATURE, signature):
                if method := (await debugger.methods_of(owner.id)).get(member):
                    entry = {"type_tag": CLASS_TAG, "type": owner.id, "method": method, "index": 0}
                    await breakpoints.enter_async_context(debugger.holding(entry))
        yield


async def new_canary(java: Calls) -> int:
    """A thread that is never started, and stays suspended until the JVM resumes them all."""
    canary = await java.static(NEW_THREAD, "ddms-server")
    await java.debugger.ask(jvm.SUSPEND_THREAD, canary.id)  # which also keeps it alive
    return int(canary.id)


async def release_if_exiting(debugger: Debugger, thread: int, canary: int) -> None:
    """For after any calls, since no event tells of the exit."""
    with trio.CancelScope(shield=True), suppress(DdmsError):
        if not await debugger.ask(jvm.SUSPEND_COUNT, canary):
            await debugger.ask(jvm.RESUME_THREAD, thread)
