"""Finding our agent in a Node, and having it visit. `agent/node/relay.cjs` is the other side."""

import re

import trio

from ddms_server.link.watchdog import Watchdog
from ddms_server.local import sockets
from ddms_server.local.process import LocalProcess
from ddms_server.local.visits import expecting_visit
from ddms_server.model.errors import TimedOut

VISIT_TIMEOUT = 10.0
RING_AGAIN_AFTER = 1.0  # the agent lets few ring at once

# A row of /proc/net/unix, which shows each zero byte of a name as @.
_DOORBELL = re.compile(r" (\d+) (@ddms-agent-1-[0-9a-f]*@*)$", re.MULTILINE)


def doorbell_of(process: LocalProcess) -> str | None:
    """Return the name at which its agent listens, or None if it has no agent."""
    listed = _DOORBELL.findall(process.read("net/unix"))
    own_inodes = {inode for _, inode in process.open_files()} if listed else ()
    return next((name for inode, name in listed if int(inode) in own_inodes), None)


async def connect(process: LocalProcess, doorbell: str, watchdog: Watchdog) -> trio.SocketStream:
    async with expecting_visit(process, watchdog) as visit:
        with trio.move_on_after(VISIT_TIMEOUT):
            while True:
                async with await sockets.dial_name(process, doorbell) as bell:
                    await bell.send_all(bytes(visit.scratch.path))
                with trio.move_on_after(RING_AGAIN_AFTER):
                    return await visit.accept()
    raise TimedOut(f"the agent in pid {process.pid} did not answer within {VISIT_TIMEOUT:g} s")
