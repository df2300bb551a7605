"""A simulated app is made to collect only for a watcher, or for a rule that can fire."""

import time

import pytest

from tests.support.daemon import until

ATTACHED = 'attach = ["adb:com.example.app"]\n'
SEVERAL_SAMPLES = 1.3  # seconds, of which the first sample waits one


def samples_of(app):
    return [command for command in app.device.commands if command[0] == "dumpsys"]


@pytest.mark.parametrize("scope", ["", 'process = "com.*"'])
def test_a_percentage_of_no_limit_takes_no_sample(plug_in, configured, scope):
    app = plug_in(34).start_app()
    daemon = configured(f'{ATTACHED}[[rule]]\nabove = "75%"\n{scope}')
    until(lambda: "its heap has no known limit" in daemon.log)
    time.sleep(SEVERAL_SAMPLES)
    assert (samples_of(app), app.collections) == ([], 0)


def test_a_percentage_has_free_samples_up_to_android_11(plug_in, configured):
    app = plug_in(30).start_app()
    configured(f'{ATTACHED}[[rule]]\nabove = "75%"')
    until(lambda: app.heard.count("HPIF") > 2)
    assert app.collections == 0


@pytest.mark.parametrize("rule", ["", '[[rule]]\nabove = "75%"'])
def test_the_shell_does_not_stand_in_for_a_debuggers_connection(plug_in, configured, rule):
    app = plug_in(27).start_app()
    app.debugger.acquire()
    daemon = configured(ATTACHED + rule)
    until(lambda: "would make it collect" in daemon.log)
    app.debugger.release()
    until(lambda: "HPIF" in app.heard)
    assert samples_of(app) == []


@pytest.mark.parametrize("api", [27, 34])
def test_a_rule_with_a_size_has_samples_until_it_is_spent(plug_in, configured, api):
    app = plug_in(api).start_app()
    app.debugger.acquire()
    daemon = configured(f'{ATTACHED}[[rule]]\nabove = "10MB"\nmax_dumps = 1')
    assert daemon.ended_dumps()[0].state == "complete"
    time.sleep(0.6)  # for a sample that was under way
    collections = app.collections
    time.sleep(0.6)
    assert app.collections == collections


def test_a_watcher_has_samples(plug_in, configured):
    app = plug_in(34).start_app()
    daemon = configured(ATTACHED)
    figures = daemon.client.watch(daemon.client.wait_for(app.name))
    assert [next(figures).allocated_bytes for _ in range(3)] == [18000 << 10] * 3
    figures.close()
