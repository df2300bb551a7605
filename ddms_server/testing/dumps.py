"""Dumps that a process takes of itself, and has compared by another."""

import json
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from ddms_server.agent.agent import DUMP_TIMEOUT
from ddms_server.agent.dumping import dumper
from ddms_server.agent.interpreter import threads
from ddms_server.agent.launching import exit_facts
from ddms_server.agent.launching.exit_dump import ExitDumpFile
from ddms_server.files.temporary import temporary_dump
from ddms_server.model.probes import PythonProbe
from ddms_server.model.sightings import Sightings
from ddms_server.testing.counters import Gain
from ddms_server.testing.outcome import Outcome, Terms


class NoAnswer(Exception):
    """A dump could not be taken, or the dumps could not be compared."""


class DumpSeries:
    """Dumps with the same number of `repeats` from each to the next. `close` deletes them.

    `probes` are those of the holders that the last verdict has named.
    """

    def __init__(self, terms: Terms, *, repeats: int) -> None:
        self.probes: list[PythonProbe] = []
        self._terms = terms
        self._repeats = repeats
        self._paths: list[str] = []
        self._files = ExitStack()

    def __len__(self) -> int:
        return len(self._paths)

    def close(self) -> None:
        self._files.close()

    def take(self) -> None:
        """Take one more dump. Raises `NoAnswer`."""
        failures: list[str] = []

        def write() -> None:
            try:
                path = self._files.enter_context(temporary_dump())
                self._paths.append(str(path))
                _write_dump(path)
            except Exception as error:
                failures.append(str(error))

        threads.run_apart(write)  # a dump leaves out the stack of the thread that takes it
        if failures:
            raise NoAnswer(f"no dump could be taken: {failures[0]}")

    def judge(self, gains: list[Gain], seen: Sequence[Sightings] = ()) -> Outcome:
        """Return the verdict on the dumps, given the counters' gains between. Raises `NoAnswer`.

        Its text has what was `seen` by the `probes`.
        """
        question = {
            "paths": self._paths,
            "repeats": self._repeats,
            "gains": gains,
            "terms": self._terms,
            "seen": [each.to_json() for each in seen],
        }
        # With -P, no module in the tested project's folder can take the place of one of ours.
        command = [sys.executable, "-P", "-m", "ddms_server.testing.judge"]
        try:
            ended = subprocess.run(
                command, input=json.dumps(question).encode(), capture_output=True, check=True
            )
        except subprocess.CalledProcessError as error:
            last_line = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise NoAnswer(f"its dumps could not be compared: {last_line or error}") from None
        except OSError as error:
            raise NoAnswer(f"its dumps could not be compared: {error}") from None
        answer = json.loads(ended.stdout.splitlines()[-1])
        self.probes = list(map(PythonProbe.from_json, answer["probes"]))
        return Outcome(*answer["outcome"])


def _write_dump(path: Path) -> None:
    with ExitDumpFile(path, "w") as file:
        facts = exit_facts.record()
        dumper.dump(file, in_process=False, timeout=DUMP_TIMEOUT)
        file.write(facts)
