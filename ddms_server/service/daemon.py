"""A daemon's life: claim the folder, recover, listen, announce, and stop without losing a dump."""

import json
import logging
import os
import secrets
import signal
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path
from typing import Protocol

import trio
from filelock import FileLock, Timeout

from ddms_server.files import discovery
from ddms_server.files.writing import whole_file
from ddms_server.link import sockets
from ddms_server.model.errors import Busy, DaemonUnavailable, StorageFailed
from ddms_server.model.text import Address
from ddms_server.race import race
from ddms_server.service.connectors.inbound import AgentListener
from ddms_server.service.core import Service
from ddms_server.service.history.history_file import HistoryFile
from ddms_server.service.settings import SHORTEST_TOKEN, Settings
from ddms_server.service.telemetry.journal import Journal, open_timeline
from ddms_server.service.telemetry.systemd import Notifier
from ddms_server.store.store import Store
from ddms_server.timeline.recorder import Recorder
from ddms_server.timeline.region import EventRegion

LOCK_TIMEOUT = 1.0  # a daemon that has just been stopped may still be exiting
LAST_ANSWERS = 0.3  # for clients to learn how their dumps ended

log = logging.getLogger(__name__)


class Api(Protocol):
    async def __call__(
        self, service: Service, listener: trio.SocketListener, contact: discovery.Contact
    ) -> None:
        """Serve until cancelled, and let no error out."""


async def run(settings: Settings, api: Api) -> None:
    """Serve until a signal or the API says stop. Call it on the main thread."""
    systemd = Notifier()
    with (
        _only_daemon(settings.data_dir),
        trio.open_signal_receiver(*_stop_signals()) as signals,
    ):
        async with _running(settings, api, take_agents=True, announce=True) as (service, _):
            log.info(
                "agents: %s, API: %s, data: %s", service.listen, service.api, settings.data_dir
            )
            systemd.send("READY=1")
            await race(service.stopping.wait, lambda: _next(signals))
            systemd.send("STOPPING=1")
            service.stop()
            await race(lambda: _let_dumps_finish(service), lambda: _next(signals))
    log.info("stopped")


@asynccontextmanager
async def private(
    settings: Settings, api: Api, take_agents: bool
) -> AsyncIterator[discovery.Contact]:
    """A daemon for one command, on free ports. Others may use the folder meanwhile."""
    any_port = Address("127.0.0.1", 0)
    settings = replace(settings, listen=any_port, api=any_port, max_connections=16, is_private=True)
    async with _running(settings, api, take_agents=take_agents, announce=False) as (_, contact):
        yield contact


@asynccontextmanager
async def _running(
    settings: Settings, api: Api, *, take_agents: bool, announce: bool
) -> AsyncIterator[tuple[Service, discovery.Contact]]:
    with ExitStack() as held, ExitStack() as announcement:
        inbound = (
            held.enter_context(closing(await AgentListener.open(settings))) if take_agents else None
        )
        listener = await sockets.listen(settings.api, "--api")
        held.enter_context(listener.socket)
        agents = inbound.address if inbound else None
        store = Store(settings.data_dir, long_ids=bool(settings.archive))
        held.callback(store.close)
        contact = _contact(settings, sockets.local_address(listener), agents)
        size, path = settings.timeline_size, settings.data_dir / discovery.TIMELINE_FILE
        region = held.enter_context(
            open_timeline(path, size) if announce else EventRegion.in_memory(size)
        )
        journal = Journal(Recorder(region, settings.timeline_mode))
        if announce:
            history_file = HistoryFile(settings.data_dir / discovery.HISTORY_FILE, region)
            journal.histories = history_file.histories
            held.callback(history_file.save)
            announcement.enter_context(_announced(settings.data_dir, contact))
        # The API outlives the work, so that clients hear how their dumps ended.
        async with trio.open_nursery() as http:
            async with trio.open_nursery() as work:
                async with trio.open_nursery() as requests:
                    service = Service(
                        settings,
                        store,
                        journal,
                        work,
                        requests,
                        contact.api,
                        str(agents) if agents else None,
                    )
                    http.start_soon(api, service, listener, contact)
                    if inbound:
                        work.start_soon(inbound.serve, service, work)
                    if announce:
                        requests.start_soon(service.runs.watch)
                        pacer, host = service.stored.pacer, service.stored.intake.host
                        work.start_soon(history_file.keep_saved, store, pacer, host)
                    yield service, contact
                    service.stop()
                    cut_short = announce and service.dumps_under_way
                    requests.cancel_scope.cancel()
                work.cancel_scope.cancel()
            journal.events.close()
            await trio.sleep(LAST_ANSWERS if cut_short else 0.01)
            announcement.close()
            http.cancel_scope.cancel()


def _contact(settings: Settings, api: Address, agents: Address | None) -> discovery.Contact:
    def token(file_name: str) -> str:
        return (
            _new_token() if settings.is_private else _lasting_token(settings.data_dir / file_name)
        )

    if not ip_address(api.host).is_loopback:
        log.warning("the API on %s is plain HTTP; prefer an SSH tunnel or a TLS proxy", api)
    return discovery.Contact(
        pid=os.getpid(),
        listen=str(agents.dialable) if agents else "",
        api=f"http://{api.dialable}",
        token=settings.token or token("token"),
        read_token=settings.read_token or token("read-token"),
        folder_id=discovery.folder_id(settings.data_dir),
    )


def _new_token() -> str:
    return secrets.token_urlsafe(32)


def _lasting_token(path: Path) -> str:
    """It outlives a restart, so that a dashboard and Prometheus carry on."""
    with suppress(OSError, ValueError):
        if len(kept := path.read_text("ascii").strip()) >= SHORTEST_TOKEN and kept.isprintable():
            return kept
    token = _new_token()
    with suppress(StorageFailed), whole_file(path) as file:
        file.write(token.encode())
    return token


def _stop_signals() -> Iterator[signal.Signals]:
    yield from (signal.SIGTERM, signal.SIGINT)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        yield signal.SIGHUP


async def _next(signals: AsyncIterator[int]) -> None:
    log.info("got %s", signal.Signals(await anext(signals)).name)


async def _let_dumps_finish(service: Service) -> None:
    if not service.has_work_left:
        return
    timeout = service.settings.stop_timeout
    log.info(
        "waiting up to %g s for dumps in flight, their rules and uploads; a signal stops at once",
        timeout,
    )
    with trio.move_on_after(timeout):
        while service.has_work_left:  # a rule's work begins just after its dump has ended
            while service.has_work_left:
                await trio.sleep(0.02)
            await trio.sleep(LAST_ANSWERS)


@contextmanager
def _only_daemon(data_dir: Path) -> Iterator[None]:
    lock = FileLock(data_dir / discovery.LOCK_FILE, mode=0o600)
    with discovery.setting_up(data_dir):
        try:
            lock.acquire(timeout=LOCK_TIMEOUT)
        except Timeout:
            pid = ""
            with suppress(DaemonUnavailable):
                pid = f" (pid {discovery.read_contact(data_dir).pid})"
            raise Busy(
                f"a daemon{pid} already runs on {data_dir}; use it, end it with `ddms stop`, "
                "or choose another --data-dir"
            ) from None
    try:
        (data_dir / discovery.FILE_NAME).unlink(missing_ok=True)  # a killed daemon's
        yield
    finally:
        lock.release()


@contextmanager
def _announced(data_dir: Path, contact: discovery.Contact) -> Iterator[None]:
    path = data_dir / discovery.FILE_NAME
    with whole_file(path) as file:
        file.write(json.dumps(contact.to_json()).encode())
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
