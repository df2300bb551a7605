"""Runtimes that the daemon dials: for as long as the user asked, and no longer."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from ddms_server.model import endings
from ddms_server.model.errors import Disconnected
from ddms_server.model.targets import JdwpTarget
from ddms_server.model.text import Address
from ddms_server.race import race
from ddms_server.runtimes.peer import Peer
from ddms_server.runtimes.runtime import Host
from ddms_server.service.connectors.connector import AttachOptions, Connector
from ddms_server.service.processes.registry import Registry

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 10.0
# After a debugger leaves, a JVM takes a moment to listen again.
DIAL_PAUSES = (0, 0.1, 0.2, 0.4)
LONGEST_RETRY = 1.0

log = logging.getLogger(__name__)


class _Attachment:
    """One address. It is dialled while it is `kept` or a request uses it."""

    def __init__(self, address: Address, ddm: bool) -> None:
        self.address = address
        self.ddm = ddm
        self.kept = False
        self.users = 0
        self.peer: Peer | None = None
        self.failure = ""
        self.scope = trio.CancelScope()
        self.attempt_ended = trio.Event()
        self.hurry = trio.Event()

    @property
    def is_unused(self) -> bool:
        return not self.kept and not self.users


async def serve_peer(peer: Peer, registry: Registry) -> str:
    """Serve a connection, whoever dialled, and return why it ended. The peer is then unlisted."""
    reason = endings.LET_GO
    try:
        reason = await peer.run()
    except Disconnected as error:
        reason = str(error)
    except Exception:  # a fault of ours must cost one connection, not the daemon
        log.exception("internal error while serving %s", peer.address)
        reason = "an internal error; see the daemon's log"
    finally:
        await registry.remove_when_explained(peer, reason)
    return reason


class JdwpConnector(Connector[JdwpTarget]):
    def __init__(self, host: Host, registry: Registry, nursery: trio.Nursery) -> None:
        self._host = host
        self._registry = registry
        self._nursery = nursery
        self._attachments: dict[Address, _Attachment] = {}

    def attached(self) -> list[JdwpTarget]:
        return [JdwpTarget(each.address) for each in self._attachments.values() if each.kept]

    def is_connected(self, target: JdwpTarget) -> bool:
        attachment = self._attachments.get(target.address)
        return bool(attachment and attachment.peer)

    async def attach(self, target: JdwpTarget, options: AttachOptions) -> Peer | None:
        attachment = self._get(target.address, options.assume_ddm)
        attachment.kept |= options.keep_trying
        try:
            async with self.reach(target) as peer:
                attachment.kept = True
                return peer
        except Disconnected:
            if options.keep_trying:
                return None
            raise

    def detach(self, target: JdwpTarget) -> bool:
        attachment = self._attachments.get(target.address)
        if attachment is None or not attachment.kept:
            return False
        attachment.kept = False
        self._drop_if_unused(attachment)
        return True

    @asynccontextmanager
    async def reach(self, target: JdwpTarget) -> AsyncIterator[Peer]:
        attachment = self._get(target.address, ddm=False)
        attachment.users += 1
        began = trio.current_time()
        try:
            for pause in DIAL_PAUSES:
                if attachment.peer is None and trio.current_time() - began < LONGEST_RETRY:
                    await trio.sleep(pause)
                    if attachment.peer is None:
                        attachment.hurry.set()
                        await attachment.attempt_ended.wait()
            if attachment.peer is None:
                raise Disconnected(attachment.failure)
            yield attachment.peer
        finally:
            attachment.users -= 1
            self._drop_if_unused(attachment)

    def _get(self, address: Address, ddm: bool) -> _Attachment:
        if address not in self._attachments:
            self._attachments[address] = _Attachment(address, ddm)
            self._nursery.start_soon(self._keep_dialling, self._attachments[address])
        self._attachments[address].ddm |= ddm
        return self._attachments[address]

    def _drop_if_unused(self, attachment: _Attachment) -> None:
        if attachment.is_unused:
            self._nursery.start_soon(self._drop_when_idle, attachment)

    async def _drop_when_idle(self, attachment: _Attachment) -> None:
        if peer := attachment.peer:
            await self._registry.wait_for_dumps(peer)
            await peer.wait_until_idle()
        if attachment.is_unused and not attachment.scope.cancel_called:
            attachment.scope.cancel()
            del self._attachments[attachment.address]

    async def _keep_dialling(self, attachment: _Attachment) -> None:
        pause = FIRST_PAUSE
        with attachment.scope:
            while True:
                began = trio.current_time()
                try:
                    failure = await self._dial_and_serve(attachment)
                except Disconnected as error:
                    failure = str(error)
                    if attachment.kept and failure != attachment.failure:
                        log.warning("%s; trying again", failure)
                attachment.failure = failure
                attachment.hurry = trio.Event()
                self._end_attempt(attachment, None)
                if trio.current_time() - began > LONGEST_PAUSE:
                    pause = FIRST_PAUSE
                with trio.move_on_after(pause):
                    await attachment.hurry.wait()
                pause = min(pause * 2, LONGEST_PAUSE)

    async def _dial_and_serve(self, attachment: _Attachment) -> str:
        async def offer_when_listed() -> str:
            await peer.listed.wait()
            self._end_attempt(attachment, peer)
            await trio.sleep_forever()

        target = str(JdwpTarget(attachment.address))
        async with await self._host.neighbours.dial(attachment.address) as stream:
            peer = Peer(self._host, stream, target, ddm=attachment.ddm)
            reason = await race(lambda: serve_peer(peer, self._registry), offer_when_listed)
        busy = "" if peer.listed.is_set() else "; is it a JDWP port, with no other debugger on it?"
        return f"{target}: {reason}{busy}"

    def _end_attempt(self, attachment: _Attachment, peer: Peer | None) -> None:
        attachment.peer = peer
        attachment.attempt_ended.set()
        attachment.attempt_ended = trio.Event()
