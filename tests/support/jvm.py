"""A real JVM. DDMS_TEST_JAVA names another than the one on PATH."""

import atexit
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support import needs
from tests.support.adb import free_port

VISUALVM = Path("/usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar")
HERE = Path(__file__).parent
QUICK_JIT = "-XX:TieredStopAtLevel=1"  # a tool ends before the optimising compiler has paid off


def javac(folder, *arguments):
    quick = f"-J{QUICK_JIT}"
    subprocess.run([needs.program("javac"), quick, "-nowarn", "-d", folder, *arguments], check=True)


def compile_workload(folder):
    sources = [HERE / f"{name}.java" for name in ("Workload", "Leak", "Stock")]
    javac(folder, "--release", "8", *sources)
    return folder


def visualvm(path, *classes):
    """What VisualVM's library finds, by (kind of finding, name)."""
    rows = visualvm_rows("HeapReader", path, *classes)
    return {(what, name): value for what, name, value in rows}


def visualvm_rows(program, *arguments):
    if not VISUALVM.exists():
        needs.missing("Debian's visualvm is not installed")
    class_path = f"{VISUALVM}{os.pathsep}{_compiled_readers()}"
    command = [needs.program("java"), QUICK_JIT, "-cp", class_path, program, *arguments]
    return [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]


@functools.cache
def _compiled_readers():
    folder = tempfile.mkdtemp(prefix="visualvm-readers-")
    atexit.register(shutil.rmtree, folder)
    javac(folder, "-cp", VISUALVM, HERE / "HeapReader.java", HERE / "ObjectReader.java")
    return folder


def java_program():
    return os.environ.get("DDMS_TEST_JAVA") or needs.program("java")


def java_home():
    return Path(java_program()).resolve().parents[1]


def java_installation():
    """The folder with all that the JVM needs, which for conda's is more than its home."""
    return Path(java_program()).parents[1]


def jcmd(pid, *words):
    """The JDK's own client, as a witness."""
    return subprocess.check_output([needs.program("jcmd"), str(pid), *words], text=True)


@functools.cache
def java_release():
    said = subprocess.run([java_program(), "-version"], capture_output=True, text=True).stderr
    return int(re.search(r'version "(?:1\.)?(\d+)', said)[1])


class Jvm:
    """It dials `dial`, or else listens at `target`."""

    def __init__(
        self, classes, tmp, *flags, dial=None, suspend="n", load="idle", mebibytes=1, agent=""
    ):
        tmp.mkdir(exist_ok=True)
        self.tmp, self.port = tmp, free_port()
        self.target = f"jdwp:127.0.0.1:{self.port}"
        where = f"server=n,address={dial}" if dial else f"server=y,address=127.0.0.1:{self.port}"
        command = [
            java_program(),
            f"-agentlib:jdwp=transport=dt_socket,quiet=y,suspend={suspend},{where}{agent}",
            *(f"-Djava.io.tmpdir={tmp}", *flags, "-cp", classes, "Workload", load, str(mebibytes)),
        ]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=classes)
        self.pid = self.process.pid

    def wait_until_running(self):
        assert "running\n" in iter(self.process.stdout.readline, "")
        return self

    def ask(self, line=""):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        return self.process.stdout.readline().strip()

    def finish(self):
        assert self.ask().startswith("fine")
        self.process.communicate(timeout=30)
        assert self.process.returncode == 0

    def close(self):
        with self.process:
            self.process.kill()
