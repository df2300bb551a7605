"""The processes that the daemon knows, and how a target names one."""

import logging
import secrets

from ddms_server.model.errors import NotFound
from ddms_server.model.targets import choose, describe
from ddms_server.model.values import HeapFigures, Process
from ddms_server.runtimes.base import Runtime
from ddms_server.service.events import Events

log = logging.getLogger(__name__)


class Registry:
    def __init__(self, events: Events) -> None:
        self._events = events
        self._processes: dict[Runtime, Process] = {}
        self._runtimes: dict[str, Runtime] = {}

    def processes(self) -> list[Process]:
        return list(self._processes.values())

    def process_of(self, runtime: Runtime) -> Process:
        if runtime not in self._processes:
            raise NotFound(f"{runtime.address} has gone")
        return self._processes[runtime]

    def find(self, target: str) -> Runtime:
        if target in self._runtimes:
            return self._runtimes[target]
        processes = self.processes()
        if process := choose(processes, target):
            return self._runtimes[process.id]
        known = f"connected: {describe(processes)}" if processes else "none is connected"
        raise NotFound(f"no process {target!r}; {known}")

    def identified(self, runtime: Runtime) -> None:
        before = self._processes.get(runtime)
        process_id = before.id if before else self._new_id()
        process = Process(id=process_id, address=runtime.address, **vars(runtime.identity))
        self._processes[runtime], self._runtimes[process_id] = process, runtime
        self._events.publish("process.changed" if before else "process.added", process.to_json())
        if not before:
            log.info("%s is at %s", describe([process]), process.address)

    def measured(self, runtime: Runtime, figures: HeapFigures) -> None:
        if process := self._processes.get(runtime):
            self._events.publish("heap", {"process_id": process.id, **figures.to_json()})

    def remove(self, runtime: Runtime, reason: str) -> None:
        runtime.is_gone = True
        process = self._processes.pop(runtime, None)
        log.info("%s ended: %s", describe([process]) if process else runtime.address, reason)
        if process:
            del self._runtimes[process.id]
            self._events.publish("process.removed", {**process.to_json(), "reason": reason})

    def _new_id(self) -> str:
        """Random, so that an id kept from before a restart cannot name another program."""
        while (process_id := f"p{secrets.token_hex(3)}") in self._runtimes:
            pass
        return process_id
