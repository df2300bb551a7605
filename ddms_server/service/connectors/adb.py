"""The Android apps that the daemon knows: those that it follows, and those in use."""

import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from ddms_server.link.adb import AdbServer
from ddms_server.link.device import Device, PidTracker
from ddms_server.model import endings
from ddms_server.model.errors import DdmsError, Disconnected, NotFound, NotSupported
from ddms_server.model.targets import AdbTarget
from ddms_server.model.values import NOT_AN_APP_YET
from ddms_server.runtimes.android import lookup, scratch
from ddms_server.runtimes.android.app import UNTRACKED_POLL, App
from ddms_server.runtimes.runtime import Host, Runtime
from ddms_server.service.connectors.connector import AttachOptions, Connector
from ddms_server.service.processes.registry import Registry

POLL = 0.5  # adb's own device tracking misses a network device that vanishes
RESTART_AFTER = 10.0  # someone may be restarting the server, and two starts would collide

Key = tuple[str, int]

log = logging.getLogger(__name__)


class AdbConnector(Connector[AdbTarget]):
    """An app is listed while it is followed, or while a request uses it."""

    def __init__(
        self, host: Host, registry: Registry, nursery: trio.Nursery, follow_all: bool
    ) -> None:
        self._host = host
        self._registry = registry
        self._nursery = nursery
        self._server = AdbServer(host.neighbours)
        self._follow_all = follow_all
        self._attached: set[AdbTarget] = set()
        self._apps: dict[Key, App] = {}
        self._followed: set[Key] = set()
        self._users = Counter[Key]()
        self._is_following = False
        if follow_all:
            self._start_following()

    def attached(self) -> list[AdbTarget]:
        return sorted(self._attached, key=str)

    def is_connected(self, target: AdbTarget) -> bool:
        return any(
            target.serial in (None, serial) and target.process == app.identity.name
            for (serial, _), app in self._apps.items()
        )

    def attached_as(self, target: AdbTarget, runtime: Runtime | None) -> AdbTarget:
        return AdbTarget(runtime.serial, runtime.identity.name) if runtime else target

    def asks_for_samples(self, runtime: Runtime) -> bool:
        return isinstance(runtime, App) and self._names(
            runtime.device.serial, runtime.identity.name
        )

    @asynccontextmanager
    async def reach(self, target: AdbTarget) -> AsyncIterator[App]:
        device = await lookup.find_device(self._server, target)
        await scratch.sweep(device)
        pid, name = await lookup.find_process(device, target.process)
        key = (device.serial, pid)
        self._users[key] += 1
        try:
            yield self._list(device, pid, name)
        finally:
            self._users -= Counter([key])
            self._unlist_if_unused(key, endings.REQUEST_OVER)

    async def attach(self, target: AdbTarget, options: AttachOptions) -> App | None:
        """Follow the app by its name, through restarts."""
        app = None
        try:
            async with self.reach(target) as app:
                target = self.attached_as(target, app)
                self._followed.add((app.device.serial, app.pid))
        except (NotFound, Disconnected):
            if not options.keep_trying:
                raise
        self._attached.add(target)
        self._start_following()
        return app

    def detach(self, target: AdbTarget) -> bool:
        named = {target.process} | {
            app.identity.name
            for (serial, pid), app in self._apps.items()
            if str(pid) == target.process and target.serial in (None, serial)
        }
        meant = {
            t
            for t in self._attached
            if t.process in named and (not t.serial or target.serial in (None, t.serial))
        }
        if self._follow_all and not meant:
            raise NotSupported("`serve --adb` lists every app, and holds none: nothing to detach")
        self._attached -= meant
        for key in list(self._followed):
            if not self._is_wanted(key[0], self._apps[key].identity.name):
                self._unfollow(key, endings.DETACHED)
        return bool(meant)

    def _is_wanted(self, serial: str, name: str) -> bool:
        return self._follow_all or self._names(serial, name)

    def _names(self, serial: str, name: str) -> bool:
        return bool({AdbTarget(serial, name), AdbTarget(None, name)} & self._attached)

    def _list(self, device: Device, pid: int, name: str) -> App:
        key = (device.serial, pid)
        if key not in self._apps:
            self._apps[key] = App(self._host, device, pid, name)
        self._apps[key].identify(name=name)
        return self._apps[key]

    def _unfollow(self, key: Key, reason: str) -> None:
        self._followed.discard(key)
        self._unlist_if_unused(key, reason)

    def _unlist_if_unused(self, key: Key, reason: str) -> None:
        if key not in self._followed and key not in self._users:
            self._registry.remove(self._apps.pop(key), reason)

    def _start_following(self) -> None:
        if not self._is_following:
            self._is_following = True
            self._nursery.start_soon(self._follow_devices)

    async def _follow_devices(self) -> None:
        watched: set[str] = set()
        known: dict[str, str] = {}
        answered, next_start = True, 0.0
        while True:
            start = trio.current_time() >= next_start
            try:
                states, answered = await self._server.devices(start=start), True
            except DdmsError as error:
                if answered:
                    log.warning("%s; trying again", error)
                states, answered = {}, False
            if start or answered:
                next_start = trio.current_time() + RESTART_AFTER
            for serial, state in states.items():
                if state != known.get(serial):
                    log.info("device %s: %s", serial, "ready" if state == lookup.USABLE else state)
                if state == lookup.USABLE and serial not in watched:
                    watched.add(serial)
                    self._nursery.start_soon(self._follow_device, serial, watched)
            known = states
            await trio.sleep(POLL)

    async def _follow_device(self, serial: str, watched: set[str]) -> None:
        try:
            device = await Device.meet(self._server, serial)
            await scratch.sweep(device)
            async with device.track_debuggable() as tracker:
                pids = await tracker.next()
                while True:
                    all_named = await self._update(device, pids)
                    if await self._next_change(device, tracker, all_named):
                        pids = await tracker.next()
        except DdmsError as error:
            log.info("device %s is no longer followed: %s", serial, error)
        except Exception:
            log.exception("internal error while following %s", serial)
        for key in [key for key in self._followed if key[0] == serial]:
            self._unfollow(key, "its device has gone")
        watched.remove(serial)

    async def _next_change(self, device: Device, tracker: PidTracker, all_named: bool) -> bool:
        """Wait until it is time to look again, and say whether adb has news."""
        if not all_named:
            return await tracker.changes_within(POLL)
        while not await tracker.changes_within(UNTRACKED_POLL):
            if device.is_debug_build and self._attached:
                return False
        return True

    async def _update(self, device: Device, debuggable: set[int]) -> bool:
        """Say whether all have their names, which a new process takes a moment to get."""
        names = {
            pid: name
            for pid, name in (await device.process_names()).items()
            if pid in debuggable or (device.is_debug_build and self._names(device.serial, name))
        }
        for serial, pid in list(self._followed):
            if serial == device.serial and pid not in debuggable and pid not in names:
                self._unfollow((serial, pid), "it exited")
        for pid, name in names.items():
            if name not in NOT_AN_APP_YET and self._is_wanted(device.serial, name):
                self._followed.add((device.serial, pid))
                self._list(device, pid, name)
        return not any(name in NOT_AN_APP_YET for name in names.values())
