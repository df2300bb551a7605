"""Where a Node's inspector is or would be, and whether it may be opened. This only reads."""

import re
from ipaddress import ip_address

from ddms_server.local import sockets
from ddms_server.local.process import LocalProcess
from ddms_server.model.errors import DdmsError
from ddms_server.model.text import Address

USUAL_ADDRESS = Address("127.0.0.1", 9229)
LOOPS_AT_START = 3  # of Node's own, before that of an inspector or of a worker thread

_ADDRESS_OPTION = re.compile(r" --(?:(?:inspect|debug)[-_]port[= ]|inspect(?:[-_]\w+)?=)(\S+)")
_HOST_AND_PORT = re.compile(r"(?:(.*):)?([0-9]{1,5})")
_EVENT_LOOP = "anon_inode:[eventpoll]"
_WATCHED = re.compile(r"^tfd:.* ino:([0-9a-f]+)", re.MULTILINE)

# Options under which an inspector must not be used, each with the reason.
_FORBIDDING = {
    r"--(experimental-)?permission": "its permission model forbids an inspector",
    r"--track[-_]heap[-_]objects": "V8 ends --track-heap-objects when a debugger leaves",
}


def obstacle_to_use(process: LocalProcess) -> str | None:
    """Return why its inspector must not be used even if it is open, or None."""
    options = _options(process)
    return next(
        (why for name, why in _FORBIDDING.items() if re.search(rf" {name} ", options)), None
    )


def obstacle_to_opening(process: LocalProcess) -> str | None:
    """Return why its inspector cannot safely be opened, as far as its options tell, or None."""
    if " --disable-sigusr1 " in _options(process):
        return "it runs with --disable-sigusr1"
    host, _ = planned_address(process)
    if not _is_loopback(host):
        return f"its inspector would listen at {host}, where other machines can reach it"
    return None


def planned_address(process: LocalProcess) -> Address:
    """Return where its inspector listens when it opens. Port 0 stands for any."""
    host, port = USUAL_ADDRESS
    for given in _ADDRESS_OPTION.findall(_options(process)):
        if both := _HOST_AND_PORT.fullmatch(given):
            host, port = both[1] or host, int(both[2])
        else:
            host = given
    return Address(host.strip("[]"), port)


def is_port_taken(process: LocalProcess) -> bool:
    """Return whether its inspector cannot open, since something listens at its port."""
    return planned_address(process).port in sockets.listening_ports(process)


def listening(process: LocalProcess) -> set[Address]:
    return {each.address.dialable for each in sockets.tcp_sockets(process) if each.is_listening}


def likely_addresses(process: LocalProcess) -> set[Address]:
    """Return the addresses at which an inspector may be open already.

    The program's own servers are left out as far as can be, since they would log our request. An
    inspector that it opened itself, at any port, is told by having an event loop of its own.
    """
    port, in_later_loops = planned_address(process).port, _watched_by_later_loops(process)
    return {
        each.address.dialable
        for each in sockets.tcp_sockets(process)
        if each.is_listening and (each.address.port == port or each.inode in in_later_loops)
    }


def cluster_workers(process: LocalProcess) -> list[int]:
    """Return the pids of the workers to which a cluster's primary passes SIGUSR1 on."""
    workers = []
    for pid in process.children():
        try:
            with LocalProcess(pid) as child:
                is_worker = "NODE_UNIQUE_ID" in child.environment()
                workers += [pid] if is_worker else []
        except DdmsError:  # it has ended, or has become another user's and so cannot be signalled
            pass
    return workers


def _watched_by_later_loops(process: LocalProcess) -> set[int]:
    loops = sorted(fd for fd, file in process.descriptors().items() if file == _EVENT_LOOP)
    inodes = set[int]()
    for loop in loops[LOOPS_AT_START:]:
        try:
            inodes |= {int(inode, 16) for inode in _WATCHED.findall(process.read(f"fdinfo/{loop}"))}
        except DdmsError:  # it has just been closed
            continue
    return inodes


def _options(process: LocalProcess) -> str:
    given = process.environment().get("NODE_OPTIONS", "").replace('"', "").split()
    return " ".join(["", *given, *process.arguments(), ""])


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
