"""A Python program under `ddms run`, which evaluates the lines that it is sent."""

import ast
import os
import subprocess
import sys
from pathlib import Path

from tests.support.daemon import DDMS, environment

PROGRAMS = Path(__file__).parents[1] / "agent" / "programs"
PYTHON = os.environ.get("DDMS_TEST_PYTHON", sys.executable)


class Program:
    """DDMS_TEST_PYTHON names another interpreter for it."""

    def __init__(self, data_dir, script, *options, before=(), cwd=None, agent=True, ddms=DDMS):
        python = os.environ.get("DDMS_TEST_PYTHON")
        options = [*options, "--python", python] if python else options
        command = [*before, ddms, "run", "--name", "app", *map(str, options), PROGRAMS / script]
        if not agent:
            command = [*before, PYTHON, PROGRAMS / script]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command,
            env=environment(data_dir),
            cwd=cwd,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
        )
        self.pid = self.process.pid

    def ask(self, expression):
        self.process.stdin.write(expression + "\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return ast.literal_eval(answer)

    def do(self, statements):
        self.ask(f"exec({statements!r}, globals())")

    def finish(self):
        """It must end well, and have printed nothing."""
        assert self.process.communicate(timeout=30) == ("", "")
        assert self.process.returncode == 0

    def close(self):
        with self.process:
            self.process.kill()
