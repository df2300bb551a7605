"""Real programs under the hooks, read back by Go's pprof."""

import errno
import gzip
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.daemon import DDMS, environment, until

NEW = """
namespace shop { struct Cart { char items[500]; __attribute__((noipa)) static Cart *make(int); }; }
shop::Cart *volatile kept;
shop::Cart *shop::Cart::make(int) { return kept = new Cart; }
int main() { for (int n = 0; n < 200; n++) { shop::Cart::make(n); if (n % 2) delete kept; } }
"""


@pytest.fixture
def serving(subject, data_dir, cleanup):
    """`ddms native` on a program that leaks as many blocks as each line of its input says."""

    def start(*options):
        command = [DDMS, "native", "--interval", "1", *options, "--", subject, "serve"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        native = subprocess.Popen(command, env=environment(data_dir), text=True, bufsize=1, **pipes)
        cleanup.enter_context(native)
        native.program_pid = int(native.stdout.readline())
        native.leak = lambda count: (print(count, file=native.stdin), native.stdout.readline())[1]
        return native

    return start


def test_a_planted_leak_is_exact(profile, subject, pprof, tmp_path):
    found = profile(subject, "leak", 20_000, env={"SECRET": "hunter2"})
    assert found["leak"] == (20_000_000, 20_000_000) and "churn" not in found
    assert found["main"] == (0, 20_000_000) and "_start" in found
    assert pprof(tmp_path / "heap.pb.gz", "inuse_objects")["leak"][0] == 20_000
    assert pprof(tmp_path / "heap.pb.gz", "alloc_space")["churn"][0] == 20_000 * 140
    assert b"hunter2" not in gzip.decompress((tmp_path / "heap.pb.gz").read_bytes())


@pytest.mark.parametrize("options", [(), ("--interval", "4096"), ("--interval", "16KiB")])
def test_a_sampled_leak_is_within_5_percent(profile, subject, pprof, tmp_path, options):
    assert profile(subject, "leak", 200_000, options=options)["leak"][0] == pytest.approx(2e8, 0.05)
    count = pprof(tmp_path / "heap.pb.gz", "inuse_objects")["leak"][0]
    assert count == pytest.approx(200_000, 0.05)


def test_a_full_ring_blocks_or_adapts(ddms, subject):
    def interval(when_full):
        options = ("--interval", 64, "--when-full", when_full, "--json")
        return ddms("native", *options, "--", subject, "churn", 200_000).stdout

    assert '"interval": 64,' in interval("block") and '"interval": 64,' not in interval("adapt")


def test_every_entry_point_and_every_kind_of_realloc(profile, subject):
    found = profile(subject, "entries")
    assert [found[name][0] for name in ("every_entry", "first_owner", "reallocs")] == [
        *(31_111_111, 123, 5_000_007)
    ]


def test_stacks_that_differ_in_one_return_address(profile, subject):
    found = profile(subject, "callers", 500)
    assert (found["left"], found["right"]) == ((0, 5000), (0, 500_000))


def test_many_threads(profile, subject):
    found = profile(subject, "threads", 2000)
    assert (found["leak"][0], found["worker"][0]) == (32 * 20 * 1000, 0)


@pytest.mark.parametrize(("options", "blocks"), [((), 3), (("--children",), 3 + 50 * 7 + 40 * 5)])
def test_a_hundred_forks_under_load(profile, subject, options, blocks):
    found = profile(subject, "forks", options=("--interval", 999, *options))
    assert found["leak"][0] == blocks * 1000


def test_a_coroutine_whose_stack_ends_at_a_guard_page(profile, subject):
    assert profile(subject, "coroutine")["in_coroutine"] == (0, 2000)


def test_an_exec_starts_afresh_and_a_crash_loses_nothing(profile, subject):
    assert profile("sh", "-c", 'exec "$0" exec', subject)["leak"][0] == 7000
    assert profile(subject, "crash", status=-signal.SIGABRT)["leak"][0] == 7000


@pytest.mark.parametrize(("variables", "not_profiled"), [((), 0), (("X=1", "Y=2"), 10)])
def test_children_without_the_hooks_are_named(ddms, subject, variables, not_profiled):
    command = subject, "ways", needs.program("printenv"), *variables
    done = ddms("native", "--json", "--children", "--", *command, env={"X": "1", "Y": "2"})
    result = json.loads(done.stdout)
    assert done.stderr.startswith("1\n2\n" * 10)
    assert [each["name"] for each in result["not_profiled"]] == ["printenv"] * not_profiled
    assert len(result["processes"]) == 11 - not_profiled
    assert ("did not start: 10, such as printenv (pid" in done.stderr) == bool(not_profiled)


def test_an_exec_that_fails_keeps_its_errno_and_its_profile(ddms, subject):
    done = ddms("native", "--json", "--children", "--", subject, "ways", "/dev/null")
    result = json.loads(done.stdout)
    assert done.stderr == f"{errno.EACCES}\n" * 8
    assert (result["not_profiled"], len(result["processes"])) == ([], 9)


OWN_EXECVPE = """
int execvpe(char *name, char **words, char **variables) { return execvp(name, words); }
int main() { execvpe("echo", (char *[]){"echo", "ran", 0}, 0); }
"""
OLD_SPAWN = """
__asm__(".symver posix_spawn, posix_spawn@GLIBC_2.2.5");
int main(int count, char **words) { posix_spawn(0, words[1], 0, 0, words + 1, 0), wait(0); }
"""


def test_a_programs_own_ways_to_start_another_still_work(ddms, build, tmp_path):
    assert ddms("native", "--", build("shim", source=OWN_EXECVPE)).stdout == "ran\n"
    if platform.machine() == "x86_64":
        (script := tmp_path / "script").write_text("echo ran with no first line")
        script.chmod(0o700)
        done = ddms("native", "--", build("old", source=OLD_SPAWN), script)
        assert done.stdout == "ran with no first line\n"


def test_a_child_with_its_own_environment_is_said_to_be_left_out(ddms):
    needs.program("gcc")
    script = "import subprocess; subprocess.run(['/bin/true'], env={})"
    assert "--children adds them" in ddms("native", "--", sys.executable, "-c", script).stderr


def test_what_was_held_before_an_exec_is_never_the_result(ddms, subject, build):
    static = build("static", "-static", source="int main() {}")
    for command, name in (
        (("env", "-i", subject, "leak"), "subject"),
        (("sh", "-c", 'exec "$0"', static), "static"),
    ):
        told = ddms("native", "--", *command, status=1).stderr
        assert told.startswith(f"ddms: no profile: the hooks did not start in {name};")


def test_a_program_that_takes_over_our_descriptor(profile, subject, tmp_path):
    assert profile(subject, "closes", tmp_path / "file")["leak"][0] == 7000
    assert (tmp_path / "file").read_bytes() == b""


def test_plugins_that_are_loaded_at_one_address(profile, subject, build):
    text = "void *malloc(); void *kept; __attribute__((noipa)) void %s() { kept = malloc(%d); }"
    plugins = [
        build(
            f"{name}.so",
            "-shared",
            "-fPIC",
            source=f"{text % (name, size)} void run() {{ {name}(); }}",
        )
        for name, size in (("one", 11), ("two", 22))
    ]
    found = profile(subject, "plugins", *plugins)
    assert (found["one"][0], found["two"][0]) == (11, 22)


def test_node_which_maps_its_own_code_a_second_time(ddms):
    needs.program("gcc")
    script = "require('child_process').spawn('nonesuch').on('error', () => {})"
    command = "native", "--json", "--", needs.program("node"), "-e", script
    done = ddms(*command, env={"MALLOC_PERTURB_": "165"})  # so that freed memory shows
    assert "node::Start" in json.dumps(json.loads(done.stdout)["stacks"])


@pytest.mark.parametrize("heap", ["libc.malloc", "tcmalloc"])
def test_operator_new_with_names_demangled(profile, build, heap, tmp_path):
    flags = ["-ltcmalloc_minimal"] * (heap == "tcmalloc")
    if flags and not list(Path("/usr/lib").glob("*/libtcmalloc_minimal.so")):
        needs.missing("libgoogle-perftools-dev is not installed")
    found = profile(build(f"new-{heap}", *flags, source=NEW, compiler="g++"))
    assert found["shop::Cart::make(int)"][0] == 100 * 500
    assert heap.encode() in gzip.decompress((tmp_path / "heap.pb.gz").read_bytes())


def test_an_operator_new_that_bypasses_malloc_is_a_loss(ddms, build, subject, profile):
    if not list(Path("/usr/lib").glob("*/libjemalloc.so.2")):
        needs.missing("libjemalloc2 is not installed")
    cxx = build(
        "new-jemalloc", "-Wl,--no-as-needed", "-l:libjemalloc.so.2", source=NEW, compiler="g++"
    )
    assert json.loads(ddms("native", "--json", "--", cxx).stdout)["losses"] == [
        "operator new of libjemalloc.so.2 is not seen; put libstdc++.so.6 first in LD_PRELOAD"
    ]
    as_advised = profile(cxx, env={"LD_PRELOAD": "libstdc++.so.6"})
    assert as_advised["shop::Cart::make(int)"][0] == 100 * 500
    assert profile(subject, "leak", 7, env={"LD_PRELOAD": "libjemalloc.so.2"})["leak"][0] == 7000


def test_a_programs_own_malloc_is_a_loss_but_its_address_of_ours_is_not(ddms, build, profile):
    own = "void *__libc_malloc(); void *malloc(long n) { return __libc_malloc(n); } int main() {}"
    told = ddms("native", "--", build("own", source=own)).stderr
    assert "the profile is incomplete: own has a malloc of its own" in told
    taking = "void *malloc(), *(*volatile f)(); int main() { (f = malloc)(9); }"
    assert profile(build("taking", "-fno-pie", "-no-pie", source=taking))["main"][0] == 9


def test_python_itself(profile):
    needs.program("gcc")
    keep = (
        "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object([bytes(10**6) for _ in 'abc']))"
    )
    assert 3e6 < profile(sys.executable, "-S", "-c", keep)["_PyEval_EvalFrameDefault"][1] < 5e6


def test_streams_and_status_pass_through(ddms):
    needs.program("gcc")
    done = ddms("native", "--", "sh", "-c", "cat; echo oops >&2; exit 42", input="hi", status=42)
    assert done.stdout == "hi" and done.stderr.startswith("oops\nddms: ")
    state = ("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
    ours, plain = ddms("native", "--", *state).stdout, subprocess.check_output(state, text=True)
    low = [
        [int(line.split()[1], 16) % 2**31 for line in each.splitlines()] for each in (ours, plain)
    ]
    assert low[0] == low[1]


def test_a_signal_passes_through_and_the_table_still_comes(serving):
    native = serving()
    native.leak(2000)
    native.terminate()
    assert native.wait(30) == -signal.SIGTERM
    assert "2,000x  leak (" in native.stderr.read()


def test_the_program_outlives_the_collector(serving):
    native = serving()
    native.kill()
    assert native.leak(-1) == native.leak(-1) == f"{native.program_pid}\n"


def test_as_a_process_of_the_daemon(serve, serving, ddms, pprof):
    daemon = serve("--dump-above", "5MB", "--sample-every", "50ms")
    native, client = serving(), daemon.client
    process = client.wait_for("subject")
    assert (process.runtime, process.pid) == ("native", native.program_pid)
    native.leak(10)
    ddms("reset", "subject")
    native.leak(2000)
    figures = client.heap(process)
    assert (figures.allocated_bytes, figures.objects) == (2_000_000, 2000)
    before = client.dump(process)
    assert (before.format, pprof(before.path)["leak"][0]) == ("pprof", 2_000_000)
    assert "no garbage collector" in ddms("gc", "subject", status=1).stderr
    native.leak(4000)
    after = daemon.ended_dumps(2)[1]
    [top] = client.analyze(after)["suspects"]
    assert after.rule and [step["class"] for step in top["path"]][-2:] == ["main", "leak"]
    assert "2,000x  leak" in ddms("analyze", before.id).stdout
    assert ddms.json("diff", before.id, after.id)["classes"][0]["name"] == "leak"
    native.stdin.close()
    until(lambda: not client.processes())
    serving()
    os.kill(client.wait_for("subject").pid, signal.SIGSEGV)
    until(lambda: not client.processes())
    assert daemon.endings() == ["it shut down", "it shut down after an uncaught signal 11"]


def test_what_cannot_be_profiled_says_why(ddms, subject, build, tmp_path):
    def refusal(program, **env):
        return ddms("native", "--", program, "leak", status=1, env=env).stderr

    assert "statically linked" in refusal(build("static", "-static", source="int main() {}"))
    os.chmod(setuid := shutil.copy(subject, tmp_path), 0o4755)  # noqa: PTH101
    assert "setuid" in refusal(setuid)
    assert "not a program" in refusal(tmp_path / "none")
    fresh = {"XDG_CACHE_HOME": str(tmp_path / "a cache")}
    assert "install gcc" in refusal(subject, PATH=str(tmp_path), **fresh)
    ddms("native", "--", subject, "leak", env=fresh)
    ddms("native", "--", subject, "leak")
    ddms("native", "--", subject, "leak", env={"PATH": str(tmp_path)})  # from the cache
