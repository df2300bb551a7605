"""`serve --adb` and `attach adb:NAME`."""

import time

from tests.support.daemon import until


def listed(daemon, *apps):
    expected = {(app.name, app.pid, f"adb:{app.device.serial}/{app.pid}") for app in apps}
    until(lambda: {(p.name, p.pid, p.address) for p in daemon.client.processes()} == expected)


def test_through_plugging_and_restarts(adb, plug_in, serve):
    daemon = serve("--adb")
    new, old = plug_in(34), plug_in(23)
    first, other = new.start_app(), old.start_app("com.example.other")
    new.start_app("com.example.release", debuggable=False)
    listed(daemon, first, other)

    new.kill_app(first)
    second = new.start_app("<pre-initialized>")
    listed(daemon, other)
    second.name = "com.example.app"
    listed(daemon, second, other)

    old.unplug()
    listed(daemon, second)
    adb.plug_in(old)
    listed(daemon, second, other)

    adb.close()
    listed(daemon)
    adb.start().plug_in(new)
    listed(daemon, second)

    assert first.connections == second.connections == other.connections == []
    assert daemon.client.dump("com.example.app").pid == second.pid
    listed(daemon, second)


def test_attach_follows_one_name(plug_in, daemon):
    device = plug_in(30)
    app, _ = device.start_app(), device.start_app("com.example.other")
    assert daemon.client.attach(f"adb:{app.pid}").name == app.name
    device.kill_app(app)
    app = device.start_app()
    listed(daemon, app)
    assert daemon.client.status().attached == [f"adb:{device.serial}/{app.name}"]
    daemon.client.detach(app.name)
    assert daemon.client.processes() == daemon.client.status().attached == []


def test_an_attachment_outlasts_the_daemon_and_the_app(plug_in, serve):
    device, daemon = plug_in(30), serve()
    app, _ = device.start_app(), device.start_app("com.example.other")
    daemon.client.attach(f"adb:{app.pid}")
    daemon.kill()
    device.kill_app(app)
    daemon = serve()
    listed(daemon, device.start_app())


def test_attach_before_the_app_runs(plug_in, daemon):
    device = plug_in(30)
    assert daemon.client.attach("adb:com.example.app", keep_trying=True) is None
    assert daemon.client.status().awaited == ["adb:com.example.app"]
    listed(daemon, device.start_app())
    assert daemon.client.status().awaited == []
    daemon.client.detach("adb:com.example.app")
    listed(daemon)


def test_with_no_adb_the_daemon_says_so_once_and_serves_on(serve, tmp_path):
    daemon = serve("--adb", env={"PATH": str(tmp_path)})
    until(lambda: "no adb on PATH" in daemon.log)
    time.sleep(1.2)
    daemon.vm()
    assert daemon.log.count("no adb on PATH") == 1


def test_only_named_apps_are_sampled_and_dumped(plug_in, configured):
    device = plug_in(34)
    ruled, attached, other = (device.start_app(f"com.{name}") for name in ("shop", "mail", "other"))
    daemon = configured(
        'adb = true\nattach = ["adb:com.mail"]\n'
        '[[rule]]\nprocess = "com.sh*"\nabove = "10MB"\n[[rule]]\nevery = "50ms"'
    )
    [dump] = daemon.ended_dumps()
    until(lambda: ruled.collections > 3)
    assert (dump.process, dump.state, dump.rule) == (ruled.name, "complete", "rule 1")
    assert attached.collections == other.collections == 0 and len(daemon.client.dumps()) == 1
    assert ruled.connections == attached.connections == other.connections == []
