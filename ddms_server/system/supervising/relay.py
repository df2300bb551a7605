"""Giving the command each signal that we get, unless it has got that one by itself.

A signal is held for a moment. If the witness gets the same from the same sender, it was sent to
all, and is dropped. Else it was meant for the command, which the sender takes us to be.
"""

import os
import signal
import time
from dataclasses import dataclass

from ddms_server.system.supervising import pending
from ddms_server.system.supervising.witness import Sent, Witness

GRACE = 0.1  # for a sender such as systemd to go from one process to the next, on a busy machine
# `timeout` signals its child and then the group. The kernel makes one of two that are so close.
MERGED_WITHIN = 0.02

_JOB_CONTROL = {*pending.JOB_STOPS, signal.SIGCONT}


@dataclass(eq=False)
class _Held:
    got: signal.struct_siginfo
    at: float

    @property
    def sent(self) -> Sent:
        return Sent(self.got.si_signo, self.got.si_pid)


@dataclass(eq=False)
class _Witnessed:
    sent: Sent
    at: float
    is_matched: bool = False


class Relay:
    def __init__(self, command: int, witness: Witness) -> None:
        self._command = command
        self._witness = witness
        self._held: list[_Held] = []
        self._witnessed: list[_Witnessed] = []
        self._is_witness_in_group = True

    def hold(self, got: signal.struct_siginfo) -> None:
        if got.si_pid not in (os.getpid(), self._witness.pid):
            self._held.append(_Held(got, time.monotonic()))

    def seconds_until_due(self) -> float | None:
        """Return how long `settle` can wait, or None if no signal is held."""
        return max(0, self._held[0].at + GRACE - time.monotonic()) if self._held else None

    def settle(self) -> None:
        """Drop the signals that were sent to all, and pass on those whose grace is over."""
        self._keep_witness_beside_command()
        self._drop_shared()
        while self.seconds_until_due() == 0:
            self._pass_on(self._held.pop(0))

    def finish(self) -> None:
        """Pass on what the command, which has ended, sent to its parent."""
        self._drop_shared()
        for held in self._held:
            if held.sent.sender == self._command:
                self._pass_on(held)

    def _keep_witness_beside_command(self) -> None:
        """Once the command has left our group, a signal to the group must miss the witness too."""
        if self._is_witness_in_group and os.getpgid(self._command) != os.getpgrp():
            self._witness.leave_our_group()
            self._witness.report()
            self._is_witness_in_group = False

    def _drop_shared(self) -> None:
        if not self._held:
            return
        oldest = self._held[0].at - GRACE
        self._witnessed = [each for each in self._witnessed if each.at >= oldest]
        self._witnessed += [_Witnessed(sent, time.monotonic()) for sent in self._witness.report()]
        kept: list[_Held] = []
        for held in self._held:
            if not self._match(held):
                kept.append(held)
            elif held.sent.number in _JOB_CONTROL:  # it wipes out earlier ones, in the witness too
                kept = [each for each in kept if each.sent.number not in _JOB_CONTROL]
        self._held = kept

    def _match(self, held: _Held) -> bool:
        """Pair a signal with one of the witness's, and return whether there was one."""
        alike = [each for each in self._witnessed if each.sent == held.sent]
        if unmatched := next((each for each in alike if not each.is_matched), None):
            unmatched.is_matched = True
            return True
        can_merge = held.sent.number < signal.SIGRTMIN
        return can_merge and any(abs(each.at - held.at) < MERGED_WITHIN for each in alike)

    def _pass_on(self, held: _Held) -> None:
        is_for_parent = held.sent.sender == self._command  # as a server says that it is ready
        receiver = os.getppid() if is_for_parent else self._command
        if receiver:  # else our parent is outside the container
            pending.send_again(held.got, receiver)
