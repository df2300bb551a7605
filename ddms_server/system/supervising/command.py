"""A command as our child on Linux, which gets our signals, and with which we stop and go on."""

import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import NoReturn

from ddms_server.system.supervising import inherited, pending
from ddms_server.system.supervising.ending import cannot_run
from ddms_server.system.supervising.pending import CATCHABLE, JOB_STOPS
from ddms_server.system.supervising.relay import Relay
from ddms_server.system.supervising.witness import Witness

# Between looks at whether the command has left our group. Most that do so, do it at their start.
SHORTEST_PAUSE, LONGEST_PAUSE, PAUSE_PER_AGE = 0.02, 2.0, 0.1

_INTERRUPTS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


class SupervisedCommand:
    """Make it before any thread: they must all inherit the signals that it blocks.

    If we stand `in_its_place`, it is killed with us, we stop whenever it does, and it alone keeps
    what we inherited. Otherwise we work beside it, and stop only when the whole job is to stop.
    """

    def __init__(self, *, in_its_place: bool = False) -> None:
        self._is_in_its_place = in_its_place
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
        self._on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # else no status may come
        self._defaults = inherited.signals_only_python_ignores()
        self._our_pid = os.getpid()
        self._stopped_by: int | None = None
        self._is_job_stopping = False

    def start(
        self,
        executable: str,
        words: Sequence[str],
        environment: Mapping[str, str],
        *,
        keep_stdout: bool = True,
    ) -> int:
        """Start it, and return its pid. Raises `DdmsError`."""
        try:
            self._witness = Witness(words)
            reader, writer = os.pipe()
            self._pid = os.fork()
        except OSError as error:
            raise cannot_run(executable, error) from None
        if not self._pid:
            self._become_command(executable, words, environment, keep_stdout, failures=writer)
        os.close(writer)
        with os.fdopen(reader, "rb") as failures:
            failure = int(failures.read() or 0)
        if failure:
            self._witness.close()
            os.waitpid(self._pid, 0)
            raise cannot_run(executable, OSError(failure, os.strerror(failure)))
        if self._is_in_its_place:
            inherited.release_descriptors()
        return self._pid

    def wait(self) -> int:
        """Return its exit status, or minus the signal that ended it."""
        relay, began = Relay(self._pid, self._witness), time.monotonic()
        with closing(self._witness):
            while (status := self._reap()) is None:
                relay.settle()
                if (pause := relay.seconds_until_due()) is None:
                    self._stop_if_it_has()
                    pause = PAUSE_PER_AGE * (time.monotonic() - began)
                    pause = min(max(SHORTEST_PAUSE, pause), LONGEST_PAUSE)
                pending.wait(pause)
                self._receive(relay)
            self._receive(relay)
            relay.finish()
        return status

    def allow_interrupt(self) -> None:
        """Once the command has ended, let a new signal be meant for us."""
        for _ in pending.take():
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def is_interrupted_within(self, seconds: float) -> bool:
        """Wait for Ctrl-C or the like, where there is no command to wait for."""
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask | _INTERRUPTS)
        time.sleep(seconds)
        return any(pending.take(_INTERRUPTS))

    def _become_command(
        self,
        executable: str,
        words: Sequence[str],
        environment: Mapping[str, str],
        keep_stdout: bool,
        failures: int,
    ) -> NoReturn:
        try:
            self._witness.report()  # what it got before our fork has not reached the command
            if self._is_in_its_place:
                self._witness.kill_if_we_die(os.getpid())
            if not keep_stdout:
                os.dup2(2, 1)
            variables = inherited.environment_for(executable, environment, self._our_pid)
            self._restore_signals()
            os.execve(executable, list(words), variables)
        except OSError as error:
            os.write(failures, str(error.errno).encode())
        finally:
            os._exit(127)

    def _restore_signals(self) -> None:
        caught = [each for each in CATCHABLE if callable(signal.getsignal(each))]
        for number in (*caught, *self._defaults):
            signal.signal(number, signal.SIG_DFL)
        if self._on_child == signal.SIG_IGN:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def _receive(self, relay: Relay) -> None:
        for got in pending.take():
            is_news_of_child = got.si_signo == signal.SIGCHLD and got.si_code > 0
            if not is_news_of_child:
                relay.hold(got)
            self._is_job_stopping |= got.si_signo in JOB_STOPS

    def _reap(self) -> int | None:
        """Return the command's status if it has ended, and else note whether it is stopped."""
        reaped = -1 if self._our_pid == 1 else self._pid  # a container's first inherits orphans
        while True:
            pid, status = os.waitpid(reaped, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            if not pid:
                return None
            if pid != self._pid:
                continue
            if os.WIFSTOPPED(status):
                self._stopped_by = os.WSTOPSIG(status)
            elif os.WIFCONTINUED(status):
                self._stopped_by, self._is_job_stopping = None, False
            else:
                return os.waitstatus_to_exitcode(status)

    def _stop_if_it_has(self) -> None:
        """Stop by the signal that stopped the command, so that a shell sees the job stop."""
        if not self._stopped_by or not (self._is_in_its_place or self._is_job_stopping):
            return
        if signal.sigpending():  # a stop would discard a SIGCONT among them
            return
        number, self._stopped_by = self._stopped_by, None
        self._witness.wake_us_with(self._pid)
        signal.raise_signal(number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        signal.pthread_sigmask(signal.SIG_BLOCK, {number})
        self._witness.stop_waking_us()
