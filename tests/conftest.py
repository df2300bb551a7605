import gc
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from ddms_server.store.store import Store
from tests.support import forked, needs
from tests.support.child import Child, needs_linux
from tests.support.daemon import Command, Daemon, environment
from tests.support.jvm import Jvm, compile_workload, java_program
from tests.support.program import Program
from tests.support.vm import ListeningVm

LARGEST_KEPT_FILE = 256 << 10  # logs and settings are smaller, and explain a failure

# A shell starts background jobs with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tests read heaps into millions of objects, which the default of 700 would scan again and again.
gc.set_threshold(20_000)


@pytest.fixture(autouse=True, scope="session")
def cache_of_wider_fixtures(tmp_path_factory):
    os.environ["DDMS_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """Each test has its own cache of indexes, and so have the commands that it starts."""
    monkeypatch.setenv("DDMS_CACHE_DIR", str(folder := tmp_path_factory.mktemp("cache")))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def tmp_path(tmp_path):
    """pytest's folder, whose large files are deleted after the test, since a run writes 10 GB.

    The folder stays, or a later test would get its name, and meet any process that lingers.
    """
    yield tmp_path
    for folder, _, names in os.walk(tmp_path):
        for name in names:
            with suppress(OSError):
                if (file := Path(folder, name)).lstat().st_size > LARGEST_KEPT_FILE:
                    file.unlink()


@pytest.fixture
def slow():
    needs.time_to_spare()


@pytest.fixture
def cleanup(tmp_path):
    """It asks for `tmp_path` so that its processes end before their files are deleted."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def data_dir(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def reopen(data_dir, cleanup):
    """Opens a store on the test's folder, with no daemon."""
    return lambda folder=data_dir: cleanup.enter_context(closing(Store(folder)))


@pytest.fixture(scope="session")
def shared_fork_servers():
    with closing(forked.ForkServers()) as servers:
        yield servers


@pytest.fixture
def fork_servers(request, shared_fork_servers):
    """None if the test's daemons and commands are each to start a new interpreter."""
    if request.node.get_closest_marker("new_interpreters") or not forked.is_supported():
        return None
    return shared_fork_servers


@pytest.fixture
def serve(data_dir, cleanup, fork_servers):
    """Starts a daemon on the test's folder. No test may make one print a traceback."""

    def check_log(daemon):
        assert "Traceback" not in daemon.log, daemon.log

    def start(*options, folder=data_dir, **how):
        if fork_servers and not how:
            daemon = forked.ForkedDaemon(fork_servers, folder, *options)
        else:
            daemon = Daemon(folder, *options, **how)
        cleanup.enter_context(closing(daemon))
        cleanup.callback(check_log, daemon)
        return daemon

    return start


@pytest.fixture
def daemon(serve):
    return serve()


@pytest.fixture
def configured(serve, tmp_path):
    """Starts a daemon that samples often, with the given text as its settings file."""

    def start(text, *options):
        (tmp_path / "ddms.toml").write_text(text)
        return serve("--config", tmp_path / "ddms.toml", "--sample-every", "20ms", *options)

    return start


@pytest.fixture
def ddms(data_dir, fork_servers):
    return forked.ForkedCommand(fork_servers, data_dir) if fork_servers else Command(data_dir)


@pytest.fixture
def listening_vm(cleanup):
    return lambda **options: cleanup.enter_context(closing(ListeningVm(**options)))


@pytest.fixture
def small_disk(tmp_path, cleanup):
    folder = tmp_path / "small"
    folder.mkdir()
    mount = [needs.program("mount"), "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        needs.missing("cannot mount a small file system")
    cleanup.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
    return folder


@pytest.fixture
def cgroup(cleanup):
    """Makes a memory cgroup below our own, and gives the words that start a command in it."""

    def make(limit):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in ("memory", ""):
                folder = Path(f"/sys/fs/cgroup/{controllers}/{path}/ddms-test-{os.getpid()}")
                break
        try:
            folder.mkdir()
            cleanup.callback(folder.rmdir)
            (folder / ("memory.limit_in_bytes" if controllers else "memory.max")).write_text(
                str(limit)
            )
        except OSError as error:
            needs.missing(f"cannot make a memory cgroup: {error}")
        return ("sh", "-c", 'echo $$ > "$0" && exec "$@"', folder / "cgroup.procs")

    return make


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    return compile_workload(tmp_path_factory.mktemp("classes"))


@pytest.fixture
def java(classes, tmp_path, cleanup):
    def start(*flags, tmp=tmp_path / "tmp", **how):
        return cleanup.enter_context(closing(Jvm(classes, tmp, *flags, **how)))

    return start


@pytest.fixture
def child(cleanup, data_dir):
    """Starts any program, with the test's folder as DDMS_DATA_DIR."""
    needs_linux()

    def start(*command, env=None, **options):
        started = Child(*command, env=environment(data_dir, **(env or {})), **options)
        return cleanup.enter_context(closing(started))

    return start


@pytest.fixture
def plain_java(child, classes):
    """Starts a JVM with no debugger's port."""

    def start(*flags, main=("Workload", "idle", 1), before=(), wait=True):
        jvm = child(*before, java_program(), *flags, "-cp", classes, *main)
        return jvm.wait_until_running() if wait else jvm

    return start


@pytest.fixture
def launch(data_dir, cleanup, tmp_path):
    def start(script="console.py", *options, **how):
        program = Program(data_dir, script, *options, cwd=tmp_path, **how)
        cleanup.enter_context(closing(program)).ask("None")
        return program

    return start


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    from tests.support.fleet import Minio

    with closing(Minio(tmp_path_factory.mktemp("minio"))) as server:
        yield server


@pytest.fixture
def bucket(minio, monkeypatch):
    """A new one, whose keys the test's daemons and commands have."""
    from tests.support.fleet import Bucket, aws_variables

    for name, value in aws_variables(minio.endpoint).items():
        monkeypatch.setenv(name, value)
    return Bucket(minio)


@pytest.fixture
def s3(cleanup, monkeypatch):
    """A simulated store, whose keys the test and all that it starts have."""
    from tests.support.fleet import aws_variables
    from tests.support.strict_s3 import StrictS3

    store = cleanup.enter_context(closing(StrictS3()))
    for name, value in aws_variables(store.endpoint).items():
        monkeypatch.setenv(name, value)
    return store


@pytest.fixture
def proxy(minio, bucket, cleanup, monkeypatch):
    """The way to the bucket for all that the test starts from now on."""
    from tests.support.fleet import Proxy

    monkeypatch.setenv("AWS_ENDPOINT_URL", (started := Proxy(minio.port)).endpoint)
    return cleanup.enter_context(closing(started))


@pytest.fixture
def host(serve, bucket, tmp_path):
    """Starts a daemon on the bucket, with a folder for each name. The first is `data_dir`."""

    def start(name="data", *options):
        return serve("--archive", bucket.url, "--host-name", name, *options, folder=tmp_path / name)

    return start


def pytest_terminal_summary(terminalreporter, config):
    """List the skipped tests, so that `pytest @FILE` can run them once their peers are there."""
    skipped = (report.nodeid for report in terminalreporter.stats.get("skipped", []))
    (config.cache.mkdir("skipped") / "tests").write_text("".join(f"{t}\n" for t in skipped))
