"""From `adb:[SERIAL/]NAME_OR_PID` to one app that can be dumped, or to the reason there is none."""

import os

from ddms_server.link.adb import AdbServer
from ddms_server.link.device import Device
from ddms_server.model.errors import Disconnected, InvalidRequest, NotFound, NotSupported
from ddms_server.model.targets import MOST_NAMED, AdbTarget

USABLE = "device"


async def find_device(server: AdbServer, target: AdbTarget) -> Device:
    states = await server.devices(start=True)
    serial = target.serial or os.environ.get("ANDROID_SERIAL")
    if not states:
        raise NotFound("no device is connected to adb; plug one in, or start an emulator")
    if not serial:
        states = {each: state for each, state in states.items() if state != "offline"} or states
        if len(states) > 1:
            example = AdbTarget(min(states), target.process)
            raise InvalidRequest(
                f"several devices are connected ({', '.join(states)}); name one, as in {example}"
            )
        [serial] = states
    if serial not in states:
        raise NotFound(f"no device {serial}; connected: {', '.join(states)}")
    if states[serial] in ("unauthorized", "authorizing"):
        raise Disconnected(f"{serial} is unauthorized; allow USB debugging on its screen")
    if states[serial] != USABLE:
        raise Disconnected(f"{serial} cannot be used: adb says {states[serial]!r}; reconnect it")
    return await Device.meet(server, serial)


async def find_process(device: Device, wanted: str) -> tuple[int, str]:
    debuggable, names = await device.debuggable(), await device.process_names()
    running = {pid for pid, name in names.items() if wanted in (name, str(pid))}
    if not running:
        others = sorted(names[pid] for pid in debuggable & names.keys())[:MOST_NAMED]
        hint = f". Debuggable now: {', '.join(others)}" if others else ""
        raise NotFound(f"{wanted} is not running on {device.serial}; start it{hint}")
    usable = sorted(running if device.is_debug_build else running & debuggable)
    if not usable:
        raise not_debuggable(wanted)
    if len(usable) > 1:  # one for each Android user
        example = AdbTarget(None, str(usable[0]))
        raise InvalidRequest(f"{wanted} runs as pids {usable}; name one, as in {example}")
    return usable[0], names[usable[0]]


def not_debuggable(name: str) -> NotSupported:
    return NotSupported(
        f"{name} is not debuggable; install a debug build of it, or use a userdebug device"
    )
