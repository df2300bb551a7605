"""The targets that are attached, of every kind, and attaching them again after a restart."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import trio

from ddms_server.link.neighbours import ADB_SERVER, Endpoint, Neighbours
from ddms_server.model.errors import DdmsError
from ddms_server.model.targets import AdbTarget, InspectTarget, JdwpTarget, Target
from ddms_server.runtimes.runtime import Runtime
from ddms_server.service.connectors.connector import AttachOptions, Connector
from ddms_server.service.connectors.kept import KeptAttachment, KeptAttachments
from ddms_server.service.processes.registry import Registry

# Between tries at a process that is stopped or busy. Each try disturbs it, so the pause doubles.
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 300.0

log = logging.getLogger(__name__)


class Attachments:
    """What a user attaches is kept until it is detached. The settings' targets are not kept."""

    def __init__(
        self,
        connectors: Mapping[type[Target], Connector[Any]],
        registry: Registry,
        neighbours: Neighbours,
        kept: KeptAttachments,
    ) -> None:
        self._connectors = connectors
        self._registry = registry
        self._neighbours = neighbours
        self._kept = kept

    def targets(self) -> list[Target]:
        """Return all that are attached, or that we are trying to attach again."""
        awaited = [target for target, each in self._kept.all().items() if not each.has_ended]
        return list(dict.fromkeys([*self._held(), *awaited]))

    def unconnected(self) -> list[Target]:
        """Return those of the `targets` whose program is not there now."""
        connectors = self._connectors
        return [each for each in self.targets() if not connectors[type(each)].is_connected(each)]

    async def attach(self, target: Target, options: AttachOptions) -> Runtime | None:
        """Attach a target for this daemon and the next. Return None if it is not there yet."""
        record = KeptAttachment.of(target, assume_ddm=options.assume_ddm)
        runtime = await self._attach(target, options)
        lasting = self._connectors[type(target)].attached_as(target, runtime)
        if lasting in self._held():  # a program with an agent is not: it dials in by itself
            self._kept.add(replace(record, target=str(lasting)))
        return runtime

    def detach(self, target: Target) -> bool:
        """Stop going to a target, and return whether it was attached."""
        before = set(self._held())
        was_held = self._connectors[type(target)].detach(target)
        let_go = before - set(self._held())  # one name may stand for an app on several devices
        was_kept = self._kept.remove({target, *let_go})
        return was_held or was_kept

    def start(self, from_settings: set[Target], nursery: trio.Nursery) -> None:
        """Begin to attach the settings' targets, and those that the last daemon had."""
        for target in from_settings:
            nursery.start_soon(self._attach_from_settings, target)
        for target, record in self._kept.all().items():
            nursery.start_soon(self._attach_again, target, record)

    def _held(self) -> list[Target]:
        return [target for each in self._connectors.values() for target in each.attached()]

    async def _attach(self, target: Target, options: AttachOptions) -> Runtime | None:
        # What is only awaited may turn out to be anybody's, while nobody is looking.
        is_awaited = options.keep_trying
        with nullcontext() if is_awaited else self._neighbours.asked_for(endpoint_of(target)):
            runtime = await self._connectors[type(target)].attach(target, options)
        if runtime:
            self._registry.announce(runtime)
        return runtime

    async def _attach_from_settings(self, target: Target) -> None:
        try:
            await self._attach(target, AttachOptions(keep_trying=True))
        except DdmsError as error:
            log.error("cannot attach to %s: %s", target, error)

    async def _attach_again(self, target: Target, record: KeptAttachment) -> None:
        """Keep trying until it is attached, it is detached, or its process has ended."""
        options = AttachOptions(keep_trying=True, assume_ddm=record.assume_ddm)
        pause = FIRST_PAUSE
        while record in self._kept:
            if record.has_ended:
                log.info("%s is no longer attached: that process has ended", target)
                self._kept.remove({target})
                return
            try:
                await self._attach(target, options)
            except DdmsError as error:
                log.warning("cannot attach to %s as before: %s; trying again", target, error)
            else:
                if target not in self._kept.all():  # it was detached meanwhile
                    self.detach(target)
                return
            await trio.sleep(pause)
            pause = min(pause * 2, LONGEST_PAUSE)


def endpoint_of(target: Target) -> Endpoint:
    """Return what is dialled to reach the target."""
    if isinstance(target, JdwpTarget | InspectTarget):
        return target.address
    return ADB_SERVER if isinstance(target, AdbTarget) else str(target)
