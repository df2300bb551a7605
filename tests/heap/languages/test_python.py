"""What `diff` calls each of the leaks of one Python program."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from ddms_server import heap
from ddms_server.heap.formats.hprof.class_table import ClassTable
from ddms_server.heap.formats.hprof.python_classes import MANY_ALIKE, made_at_run_time
from ddms_server.heap.formats.hprof.records import Records
from tests.support.art import Art
from tests.support.daemon import DDMS, Daemon, environment
from tests.support.program import PYTHON

PROGRAM = Path(__file__).with_name("programs") / "leaking.py"


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    daemon, pipe, paths = Daemon(tmp_path_factory.mktemp("leaking") / "data"), subprocess.PIPE, []
    command = [DDMS, "run", "--name", "leaking", "--python", PYTHON, PROGRAM]
    variables = environment(daemon.data_dir)
    with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, text=True) as program:
        try:
            assert program.stdout.readline()
            for _ in range(3):
                print(file=program.stdin, flush=True)
                assert program.stdout.readline()
                paths.append(daemon.client.dump(daemon.client.wait_for("leaking")).path)
        finally:
            program.kill()
            daemon.close()
    return paths


@pytest.fixture(scope="module")
def holders(dumps):
    return heap.diff(*dumps, probes=True).holders


@pytest.mark.parametrize(
    "words",
    [
        ["__main__.row_types"],
        ["__main__.colour_types"],
        ["__main__.settings"],
        ["__main__.plugin_for"],
        ["after_fork", "in the hooks of os.register_at_fork"],
        ["find_codec", "in the search functions of codecs.register"],
        ["on_collection", "in gc.callbacks"],
        ["atexit"],
        ["__main__.owners"],
        ["__main__.CLOSED"],
        ["__main__.nested"],
        ["Manager.loggerDict"],
        ["Event._waiters in Service.reset"],
        ["Service.reloaded"],
        ["coroutine poll", "in the event loop"],
    ],
)
def test_a_leak_is_named_once_with_its_entries(holders, words):
    [found] = (each for each in holders if all(word in each.name for word in words))
    assert (found.course, found.entries_delta) == ("growing", 80)


def test_a_subclass_of_dict_is_watched_itself(holders):
    [found] = (each for each in holders if each.name == "__main__.visits")
    assert found.probe.container_ids == [int(found.id, 16)]


def test_a_chain_of_signal_handlers_is_held_by_the_signal_module(holders):
    [found] = (each for each in holders if "on_signal" in each.short_path)
    assert found.short_path.startswith("_signal.<handlers>")


def test_what_a_weak_dict_keeps_for_a_live_key_is_charged_to_the_key(holders):
    [sessions] = (each for each in holders if each.name == "__main__.sessions")
    assert sessions.bytes_delta > 80 * 2000


def test_threads_that_pile_up_are_named_with_their_target(holders):
    [found] = (each for each in holders if each.new_threads)
    assert found.name.startswith('threads "Thread-*') and "that run function watch" in found.name
    assert found.new_threads.threads == 8


def test_a_local_of_pooled_threads_names_their_function_once(holders):
    [found] = (each for each in holders if "local finished" in each.name)
    assert found.name.endswith(' in threads "server-*"')


@pytest.mark.parametrize(
    "innocent", ["class ", "notes", "by_name", "Weak", "_abc_impl", "held by C"]
)
def test_what_only_follows_a_leak_or_is_garbage_is_not_listed(holders, innocent):
    assert [each.name for each in holders if innocent in each.name] == []


def _namespace(art, name, **variables):
    names = [] if name.endswith("<module>") else ["__module__", "__mro__"]
    art.define(name, statics=dict.fromkeys(names, 0) | variables)
    return art.id_of(name)


def _mortal(art, path, root_ids):
    records = Records(np.fromfile(art.save(path), np.uint8), which=1)
    return made_at_run_time(ClassTable(records), np.array(root_ids)).tolist()


def test_only_a_class_that_an_import_leads_to_lasts(tmp_path):
    art = Art()
    order = _namespace(art, "app.Order", Meta=_namespace(art, "app.Order.Meta"))
    form, plugin = _namespace(art, "app.Form"), _namespace(art, "unloaded.Plugin")
    app = _namespace(art, "app.<module>", Order=order, latest=form)
    _namespace(art, "unloaded.<module>", Plugin=plugin)
    art.define("builtins.function")
    assert _mortal(art, tmp_path / "dump", root_ids=[app]) == [form, plugin]


def test_modules_that_a_loop_has_named_do_not_last(tmp_path):
    art = Art()
    ids = [_namespace(art, f"template_{number:x}0.<module>") for number in range(MANY_ALIKE)]
    assert _mortal(art, tmp_path / "all", root_ids=ids) == ids
    assert _mortal(art, tmp_path / "few", root_ids=ids[:3]) == []
