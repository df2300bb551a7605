"""heap, gc and dump on simulated devices, behind the real adb server."""

import os
import random
import subprocess
import time
from pathlib import Path

import pytest

from ddms_server import Busy
from ddms_server.runtimes.android import scratch
from tests.support import needs
from tests.support.adb import ddmlib_command
from tests.support.daemon import until

APP = "adb:com.example.app"
LEVELS = [23, 27, 28, 30, 34]
each_level = pytest.mark.parametrize("api", LEVELS)


def whole(app):
    return b"".join(app.dump)


@each_level
def test_heap_gc_and_dump(plug_in, daemon, api):
    device = plug_in(api)
    app = device.start_app()
    app.dump = [needs.real_dump("android19-dialer.hprof.xz")]
    device.overstates = 500 * (api < 28)
    figures = daemon.client.heap(APP)
    by_meminfo, by_hpif = (None, 30000 << 10, 18000 << 10), (256 << 20, 32 << 20, 20 << 20)
    assert (figures.max_bytes, figures.size_bytes, figures.allocated_bytes) == (
        by_meminfo if api > 30 else by_hpif
    )
    app.collections = 0
    daemon.client.gc(f"adb:{device.serial}/{app.pid}")
    dump = daemon.client.dump(APP)
    assert dump.path.read_bytes() == whole(app)
    assert (dump.process, dump.pid, dump.runtime) == ("com.example.app", app.pid, "android")
    assert (dump.device, dump.api_level) == (device.serial, api)
    assert dump.method == ("am dumpheap" if api >= 28 else "hpds")
    assert ("HPDS" in app.heard) == (api < 28)
    daemon.client.dump(APP, gc=False)
    assert app.collections == 2
    assert device.files == {}
    assert all(isinstance(what, str) and what != "reply" for what in app.heard)
    until(lambda: not app.debugger.locked() and not daemon.client.processes())


@each_level
def test_while_a_debugger_holds_the_app(plug_in, daemon, api):
    device = plug_in(api)
    app = device.start_app()
    app.debugger.acquire()
    dump = daemon.client.dump(APP)
    assert (dump.method, dump.path.read_bytes()) == ("am dumpheap", whole(app))
    assert (device.files, app.collections) == ({}, api >= 26)
    assert daemon.client.heap(APP).allocated_bytes == 18000 << 10
    if api < 26:
        with pytest.raises(Busy, match="a debugger holds"):
            daemon.client.gc(APP)
    else:
        daemon.client.gc(APP)
        assert app.collections == 3


def test_a_build_that_ignores_hpds(plug_in, daemon):
    plug_in(27).start_app().ignores_hpds = True
    assert daemon.client.dump(APP).method == "am dumpheap"


def test_a_pause_in_writing_is_not_the_end(plug_in, daemon):
    app = plug_in(28).start_app()
    app.midway = lambda: time.sleep(1.5)
    dump = daemon.client.dump(APP)
    assert dump.path.read_bytes() == whole(app)
    assert dump.announced_bytes == dump.received_bytes and dump.seconds >= 1.5


@pytest.mark.parametrize("api", [30, 34])
def test_with_no_daemon(plug_in, ddms, tmp_path, api):
    device = plug_in(api)
    app = device.start_app()
    assert ddms.json("heap", APP)["allocated_bytes"]
    ddms("gc", APP)
    dump = ddms.json("dump", APP, "-o", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == whole(app)
    assert ddms.json("dumps") == [dump] and device.files == {}


@pytest.mark.parametrize("api", [23, 30])
def test_ddmlib_gets_the_same_dump(plug_in, ddms, tmp_path, api):
    app = plug_in(api).start_app()
    app.dump = [needs.real_dump("android19-leaked-service.hprof.xz")]
    ours = Path(ddms.json("dump", APP)["path"]).read_bytes()
    subprocess.run(ddmlib_command(tmp_path, tmp_path / "theirs"), check=True, timeout=90)
    assert (tmp_path / "theirs").read_bytes() == ours == whole(app)


def test_many_captures_with_random_delays(plug_in, daemon):
    chance = random.Random(4)
    apps = [plug_in(api).start_app() for api in LEVELS]
    for _ in range(20):
        app = chance.choice(apps)
        app.device.longest_delay = chance.choice([0, 0.01, 0.04])
        app.ignores_hpds = app.device.api > 30 or chance.random() < 0.3
        assert daemon.client.dump(f"adb:{app.device.serial}/{app.name}").path.read_bytes() == whole(
            app
        )
        assert app.device.files == {}


def test_names_never_reach_the_shell(plug_in, daemon):
    device = plug_in(34)
    app = device.start_app("a';$(reboot)`x`")
    device.files["/data/local/tmp/ddms-server-;reboot;.hprof"] = []
    assert daemon.client.dump(f"adb:{app.name}").process == app.name
    assert "reboot" not in str(device.commands)


def test_what_a_kill_left_is_swept_and_nothing_else(plug_in, serve):
    device, daemon = plug_in(34), serve()
    app = device.start_app()
    app.midway = daemon.kill
    with pytest.raises(Exception, match="no answer from a daemon"):
        daemon.client.dump(APP)
    [left] = device.files
    until(lambda: not device.files)
    device.files[left] = []  # as when the cable was pulled
    now = int(time.time())
    spared = {
        "/data/local/tmp/mine.hprof",
        f"/data/local/tmp/ddms-server-{scratch._MACHINE}-{os.getpid()}-{now}-00000000.hprof",
        f"/data/local/tmp/ddms-server-0000ffff-1-{now}-00000000.hprof",
    }
    old = f"/data/local/tmp/ddms-server-0000ffff-1-{now - 7200}-00000000.hprof"
    device.files |= {path: [] for path in (*spared, old)}
    serve().client.heap(APP)
    assert left not in device.files and set(device.files) == spared
