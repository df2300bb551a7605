"""Letting a JVM exit, although our calls run inside its debugger agent's event handlers.

An exiting JVM resumes all threads, once, and then waits for those handlers to end. A call that ends
after that stops its thread again, and one that loads a class after that never ends.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import trio

from ddms_server.model.errors import DdmsError, RuntimeFailed
from ddms_server.runtimes.jvm.calls import Calls
from ddms_server.runtimes.jvm.debugger import Debugger
from ddms_server.runtimes.jvm.threads import NEW_THREAD
from protocol import jvm

CLASS_TAG = 1

_Step = tuple[str, str]  # a class's signature, and one of its methods

_HALT = ("Ljava/lang/Runtime;", "halt(I)V")
_AFTER_HOOKS = ("Ljdk/internal/misc/VM;", "shutdown()V")
# Java 8 lacks that class, and loads these steps' own only when it first needs them.
_SHUTDOWN_CLASS = "java.lang.Shutdown"
_SHUTDOWN_SIGNATURE = "Ljava/lang/Shutdown;"
_STEPS_OF_JAVA_8 = [(_SHUTDOWN_SIGNATURE, "runHooks()V"), (_SHUTDOWN_SIGNATURE, "halt(I)V")]
# That class's fields that are above 0 once the hooks run. Later updates have only the second.
_EXIT_PROGRESS = ("state", "currentRunningHook")


@asynccontextmanager
async def exit_held_back(debugger: Debugger) -> AsyncIterator[None]:
    """Make any exit wait for the end of the block, in which calls may then load classes.

    Only we, or the end of the connection, can let it go on. So keep the block short, and see
    `exit_delay` for long work. Raises `RuntimeFailed` if it is too late to hold an exit.
    """
    async with AsyncExitStack() as breakpoints:

        async def hold_java_8() -> None:
            for step in _STEPS_OF_JAVA_8:
                await _hold_at(debugger, step, breakpoints)

        await _hold_at(debugger, _HALT, breakpoints)
        if await _hold_at(debugger, _AFTER_HOOKS, breakpoints):
            yield
        else:
            async with debugger.on_loading(_SHUTDOWN_CLASS, hold_java_8):
                await hold_java_8()
                # Once `main` has returned and the hooks run, no step is left to stop at.
                if await _is_java_8_exiting(debugger):
                    raise RuntimeFailed("the JVM is exiting, and a request now could hang it")
                yield


@asynccontextmanager
async def halt_held_back(debugger: Debugger) -> AsyncIterator[None]:
    """Do the same for `Runtime.halt` alone, which runs no hooks and so passes an `exit_delay`."""
    async with AsyncExitStack() as breakpoints:
        await _hold_at(debugger, _HALT, breakpoints)
        yield


async def _hold_at(debugger: Debugger, step: _Step, breakpoints: AsyncExitStack) -> bool:
    """Add a breakpoint at the step to `breakpoints`, and return whether the JVM has that step."""
    signature, member = step
    for owner in await debugger.ask(jvm.CLASSES_BY_SIGNATURE, signature):
        if method := (await debugger.methods_of(owner.id)).get(member):
            entry = {"type_tag": CLASS_TAG, "type": owner.id, "method": method, "index": 0}
            await breakpoints.enter_async_context(debugger.holding(entry))
            return True
    return False


async def _is_java_8_exiting(debugger: Debugger) -> bool:
    for shutdown in await debugger.ask(jvm.CLASSES_BY_SIGNATURE, _SHUTDOWN_SIGNATURE):
        fields = await debugger.ask(jvm.FIELDS, shutdown.id)
        wanted = [field.id for field in fields if field.name in _EXIT_PROGRESS]
        progress = await debugger.ask(jvm.STATIC_VALUES, shutdown.id, wanted)
        return any(each.value > 0 for each in progress)
    return False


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
