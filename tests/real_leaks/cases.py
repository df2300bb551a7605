"""A case: a small program round a real library, in a `leaky` and a `fixed` variant.

Its folder has one driver and `case.json`. The driver takes the variant as its argument, prints
`ready`, and then does one batch of work and prints `done` for each line of its input.

| key | meaning |
| --- | --- |
| `runtime` | `jvm`, `python` or `node` |
| `leaky`, `fixed` | The packages of each variant. `fixed` is null if there is no cure |
| `apt`, `jars` | For a JVM, Debian's packages and the class path that they give |
| `holder` | The first headline must have one of these |
| `outside_heap` | True if no object holds the leak |
| `lines` | The lines to change. One of them must be among the first holder's first three |
| `cause`, `source` | Why it leaks, and the public report |

The answers are model-labelled, from the upstream fix where there is one.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from tests.support import needs
from tests.support.jvm import java_program, javac

CASES = Path(__file__).with_name("cases")
INSTALLED = Path(os.environ.get("DDMS_REAL_LEAKS") or Path(__file__).parents[2] / "build/leaks")
COMPILERS = {"Main.scala": "scalac", "Main.kt": "kotlinc"}


class Case:
    def __init__(self, folder):
        self.folder, self.name = folder, folder.name
        self.facts = json.loads((folder / "case.json").read_text())
        [self.driver] = (path for path in folder.glob("*.*") if path.name != "case.json")
        self.variants = ["leaky"] if self.facts.get("fixed", []) is None else ["leaky", "fixed"]

    @contextmanager
    def running(self, variant):
        """Yield the program once it is ready, and end it afterwards."""
        folder = self.install(variant)
        variables = os.environ | {"PYTHONPATH": str(folder / "site-packages")}
        command, pipe = [*self._command(folder), variant], subprocess.PIPE
        with subprocess.Popen(
            command, cwd=folder, env=variables, stdin=pipe, stdout=pipe, text=True
        ) as process:
            try:
                yield Driver(process)
            finally:
                process.kill()

    def install(self, variant):
        """Return a folder with the driver and its packages, which are fetched only once."""
        folder = INSTALLED / self.name / variant
        folder.mkdir(parents=True, exist_ok=True)
        recipe, stamp = json.dumps(self.facts) + self.driver.read_text(), folder / "installed"
        with FileLock(folder / "lock"):
            if not stamp.exists() or stamp.read_text() != recipe:
                shutil.copy(self.driver, folder)
                if self.facts["runtime"] == "jvm":
                    self._compile(folder)
                elif packages := self.facts[variant]:
                    _fetch(self.facts["runtime"], packages, folder)
                stamp.write_text(recipe)
        return folder

    def _compile(self, folder):
        if not all(Path(jar).exists() for jar in self.facts["jars"]):
            needs.missing(f"Debian's {' and '.join(self.facts['apt'])} must be installed")
        arguments = ["-cp", self._class_path(folder), folder / self.driver.name]
        if self.driver.suffix == ".java":
            javac(folder, *arguments)
        elif compiler := COMPILERS.get(self.driver.name):
            subprocess.run([needs.program(compiler), "-d", folder, *arguments], check=True)

    def _command(self, folder):
        if self.facts["runtime"] == "python":
            return [sys.executable, self.driver.name]
        if self.facts["runtime"] == "node":
            return [needs.program("node"), "--inspect-port=0", self.driver.name]
        main = {".clj": ["clojure.main", self.driver.name], ".kt": ["MainKt"]}
        java = [java_program(), "-cp", self._class_path(folder)]
        return java + main.get(self.driver.suffix, ["Main"])

    def _class_path(self, folder):
        return os.pathsep.join([str(folder), *self.facts["jars"]])


class Driver:
    def __init__(self, process):
        self.pid, self._process = process.pid, process
        self._expect("ready")

    def do_batch(self):
        print(file=self._process.stdin, flush=True)
        self._expect("done")

    def _expect(self, word):
        lines = iter(self._process.stdout.readline, "")
        assert word in map(str.strip, lines), f"the program ended before it said {word}"


def cases_in(folder=CASES):
    return {path.parent.name: Case(path.parent) for path in sorted(folder.glob("*/case.json"))}


def _fetch(runtime, packages, folder):
    if runtime == "python":
        target = ["--upgrade", "--target", folder / "site-packages"]
        command = [sys.executable, "-m", "pip", "install", "--quiet", *target]
    else:
        options = ["--silent", "--no-save", "--no-audit", "--ignore-scripts", "--prefix", folder]
        command = [needs.program("npm"), "install", *options]
    subprocess.run([*command, *packages], check=True)
