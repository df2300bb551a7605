import io
import signal
import sys

import pytest

from ddms_server.cli.leak_check.interrupts import Interrupts
from ddms_server.cli.render import output


class InterruptedTerminal(io.RawIOBase):
    """Ctrl-C comes while it is being written to."""

    def writable(self):
        return True

    def write(self, data):
        if data:
            signal.raise_signal(signal.SIGINT)
        return len(data)


def test_a_signal_in_the_middle_of_a_message_is_held_back_like_any(capfd, monkeypatch):
    interrupts = Interrupts()
    with interrupts.caught(), monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", io.TextIOWrapper(io.BufferedWriter(InterruptedTerminal())))
        output.say("warming up")
    assert "a second Ctrl-C stops at once" in capfd.readouterr().err
    with pytest.raises(KeyboardInterrupt):
        interrupts.raise_if_come()
