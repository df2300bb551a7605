"""Runtimes that the daemon dials: for as long as the user asked, and no longer."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import trio

from ddms_server.link import sockets
from ddms_server.model.errors import Disconnected, InvalidRequest
from ddms_server.model.race import race
from ddms_server.model.targets import JDWP
from ddms_server.model.text import Address
from ddms_server.runtimes.base import Host
from ddms_server.runtimes.peer import Peer

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 10.0
# After a debugger leaves, a JVM takes a moment to listen again.
DIAL_PAUSES = (0, 0.1, 0.2, 0.4)
LONGEST_RETRY = 1.0

log = logging.getLogger(__name__)


def address_of(target: str) -> Address:
    try:
        if target.startswith(JDWP):
            return Address.parse(target.removeprefix(JDWP))
    except InvalidRequest:
        pass
    raise InvalidRequest(f"{target!r} is not a target such as jdwp:127.0.0.1:5005 or adb:NAME")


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


class JdwpConnector:
    def __init__(
        self, host: Host, nursery: trio.Nursery, serve: Callable[[Peer], Awaitable[str]]
    ) -> None:
        self._host = host
        self._nursery = nursery
        self._serve = serve
        self._attachments: dict[Address, _Attachment] = {}

    def targets(self) -> list[str]:
        return [f"{JDWP}{each.address}" for each in self._attachments.values() if each.kept]

    async def attach(self, address: Address, *, ddm: bool, keep_trying: bool) -> Peer | None:
        """Stay connected until `detach`. With `keep_trying`, None means "not there yet"."""
        attachment = self._get(address, ddm)
        attachment.kept |= keep_trying
        try:
            async with self.connected(address) as peer:
                attachment.kept = True
                return peer
        except Disconnected:
            if keep_trying:
                return None
            raise

    def detach(self, address: Address) -> bool:
        attachment = self._attachments.get(address)
        if attachment is None or not attachment.kept:
            return False
        attachment.kept = False
        self._drop_if_unused(attachment)
        return True

    @asynccontextmanager
    async def connected(self, address: Address) -> AsyncIterator[Peer]:
        """The peer at `address`, dialled now if need be. Raises `Disconnected`."""
        attachment = self._get(address, ddm=False)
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
        if attachment.peer:
            await attachment.peer.wait_until_idle()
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

        target = f"{JDWP}{attachment.address}"
        async with await sockets.dial(attachment.address) as stream:
            peer = Peer(self._host, stream, target, ddm=attachment.ddm)
            reason = await race(lambda: self._serve(peer), offer_when_listed)
        busy = "" if peer.listed.is_set() else "; is it a JDWP port, with no other debugger on it?"
        return f"{target}: {reason}{busy}"

    def _end_attempt(self, attachment: _Attachment, peer: Peer | None) -> None:
        attachment.peer = peer
        attachment.attempt_ended.set()
        attachment.attempt_ended = trio.Event()
