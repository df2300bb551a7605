import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import needs
from tests.support.jvm import javac


class Values(NamedTuple):
    """The dump of Values.java, and the lines that it printed."""

    dump: Path
    printed: list[str]


@pytest.fixture(scope="session")
def values_on(tmp_path_factory):
    """Given the variable that names a JDK's folder, or None for the one on PATH."""
    folder, made = tmp_path_factory.mktemp("values"), {}

    def run(variable=None):
        java = (
            needs.folder(variable, "bin/java") / "bin/java" if variable else needs.program("java")
        )
        if not made:
            javac(folder, "--release", "8", Path(__file__).with_name("Values.java"))
        if variable not in made:
            dump = folder / f"{variable}.hprof"
            flags = ["-Xmx32m", "-XX:+HeapDumpOnOutOfMemoryError", f"-XX:HeapDumpPath={dump}"]
            done = subprocess.run(
                [java, *flags, "-cp", folder, "Values"], capture_output=True, text=True
            )
            made[variable] = Values(dump, done.stdout.splitlines())
        return made[variable]

    return run


@pytest.fixture
def values(values_on):
    return values_on().dump
