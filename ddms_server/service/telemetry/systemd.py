"""Telling systemd how far the daemon is, for units of `Type=notify`."""

import logging
import os
import socket

from ddms_server.model.errors import cause_of

log = logging.getLogger(__name__)


class Notifier:
    def __init__(self) -> None:
        self._address = os.environ.pop("NOTIFY_SOCKET", "")  # our children have nothing to say

    def send(self, state: str) -> None:
        if not self._address:
            return
        address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
                sock.sendto(state.encode(), socket.MSG_DONTWAIT, address)
        except OSError as error:
            log.warning("cannot tell systemd %s: %s", state, cause_of(error))
