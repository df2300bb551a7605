"""Libraries that are bound deeply, loaded apart, overwritten or deleted while a program runs."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from ddms_server.native.symbols import files
from ddms_server.native.symbols.binary import Binary
from ddms_server.native.symbols.naming import CodeAddress, Symbols
from protocol.pprof import Module
from tests.support import needs
from tests.support.daemon import DDMS, environment

# A malloc that passes on to libc's, which it finds only after the hooks have started.
WRAPPER = """
#include <dlfcn.h>
void *malloc(long size) {
    char *block = ((void *(*)(long))dlsym(RTLD_NEXT, "malloc"))(size);
    return *(char *volatile *)&block;
}
"""


def address_of(function, library):
    listing = subprocess.check_output([needs.program("nm"), library], text=True)
    return int(re.search(rf"(\w+) [tT] {function}\n", listing)[1], 16)


@pytest.fixture(scope="session")
def host(build):
    source = Path(__file__).with_name("host.c").read_text()
    return build("host", "-ldl", "-Wl,--enable-new-dtags,-rpath,$ORIGIN", source=source)


@pytest.fixture(scope="session")
def plugin(build):
    source = Path(__file__).with_name("plugin.c").read_text()

    @cache
    def plugin(name, size, *flags):
        settings = f"-DNAME={name}", f"-DSIZE={size}"
        return build(f"{name}.so", "-shared", "-fPIC", *settings, *flags, source=source)

    return plugin


@pytest.fixture
def run_host(ddms, host):
    """Return the result as JSON, with the bytes that each function holds and what was printed."""

    def run(*steps, options=(), **how):
        words = [word for step in steps for word in step]
        done = ddms("native", "--interval", 1, "--json", *options, "--", host, *words, **how)
        result, held = json.loads(done.stdout), Counter()
        for stack in result["stacks"]:
            held[stack["frames"][0]["function"]] += stack["live_bytes"]
        return result | {"held": held, "printed": done.stderr}

    return run


def test_a_deeply_bound_plugin_is_seen_and_found_by_the_programs_runpath(run_host, plugin):
    name = plugin("deep", 3000, "-DEVERY_WAY").name
    calls = ("call", "run"), ("call", "every_way"), ("lend", "release"), ("handle", "libc.so.6")
    result = run_host(("deep", name), *calls)
    expected = {"deep": 3000, "at_load": 33, "every_way": 1_111_111, "call_by_handle": 55}
    assert {function: result["held"][function] for function in expected} == expected
    assert (result["held"]["lend"], result["losses"]) == (0, [])


@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_a_deeply_bound_plugin_keeps_libcs_allocator_beside_another(run_host, plugin, allocator):
    if not list(Path("/usr/lib").glob(f"*/{allocator}")):
        needs.missing(f"{allocator} is not installed")
    steps = ("deep", plugin("deep", 3000, "-DEVERY_WAY")), ("call", "every_way")
    result = run_host(*steps, env={"LD_PRELOAD": allocator})
    assert (result["held"]["every_way"], result["printed"]) == (1_111_111, "libc\n")
    assert result["losses"] == []


def test_a_block_that_a_wrapper_passes_on_to_libc_counts_once(
    ddms, build, subject, pprof, tmp_path
):
    wrapper = build("wrapper.so", "-shared", "-fPIC", "-D_GNU_SOURCE", source=WRAPPER)
    command = "sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {wrapper}" exec {subject} leak 7'
    ddms("native", "--interval", 1, "-o", tmp_path / "heap.pb.gz", "--", *command)
    assert pprof(tmp_path / "heap.pb.gz", "alloc_space")["leak"][1] == 7000


def test_what_cannot_be_seen_is_a_loss_on_which_no_gate_passes(run_host, plugin, ddms, tmp_path):
    own = plugin("own", 10, "-DOWN_MALLOC", "-Wl,--hash-style=sysv")
    assert run_host(("open", own), ("call", "run"))["losses"] == []
    file = tmp_path / "heap.pb.gz"
    result = run_host(("deep", own), ("apart", plugin("alpha", 3000)), options=("-o", file))
    deep, apart = result["losses"]
    assert "RTLD_DEEPBIND may use the malloc of own.so" in deep
    assert "alpha.so, which dlmopen loads apart" in apart
    assert "partial" in ddms("analyze", file, "--max-bytes", "1GB", status=1).stderr


@pytest.mark.parametrize("ending", [(), ("close", "-")])
def test_the_malloc_of_a_plugin_with_no_start_files_is_a_loss_too(run_host, plugin, ending):
    bare = plugin("bare", 10, "-DOWN_MALLOC", "-nostartfiles")
    [loss] = run_host(("deep", bare), ending)["losses"]
    assert "the malloc of bare.so" in loss


@pytest.mark.parametrize(
    ("opening", "name", "flags", "is_partial"),
    [
        ("apart", "lone", (), True),
        ("deep", "bare", ("-DOWN_MALLOC", "-nostartfiles"), True),
        ("deep", "plain", ("-nostartfiles",), False),
    ],
)
def test_a_daemons_dump_has_the_loss_too(
    serve, host, plugin, data_dir, cleanup, opening, name, flags, is_partial
):
    client = serve().client
    command = [DDMS, "native", "--", host, opening, plugin(name, 10, *flags), "wait", "loaded"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    native = cleanup.enter_context(subprocess.Popen(command, env=environment(data_dir), **pipes))
    assert native.stdout.readline() == b"loaded\n"
    assert client.histogram(client.dump(client.wait_for("host")))["partial"] == is_partial


def test_each_version_of_an_overwritten_plugin_has_its_own_names(profile, host, plugin, tmp_path):
    live, steps = tmp_path / "live.so", []
    for name, size in (("older", 3000), ("newer", 5000)):
        version = plugin(name, size, "-Wl,--build-id=none")
        steps += ["shell", f"cp {version} {live}", "open", live, "call", "run", "close", "it"]
    found = profile(host, *steps, "shell", f": > {live}")
    assert (found["older"][0], found["newer"][0]) == (3000, 5000)


def test_a_library_that_has_lost_its_path_keeps_its_names(run_host, plugin, tmp_path):
    alpha, beta = plugin("alpha", 3000), plugin("beta", 5000)
    deleted = shutil.copy(alpha, tmp_path / "deleted.so")
    replaced = shutil.copy(alpha, tmp_path / "replaced.so")
    replacing = ("shell", f"rm {replaced}; cp {beta} {replaced}")
    result = run_host(
        *[("open", deleted), ("delete", deleted), ("call", "run")],
        *[("open", replaced), replacing, ("call", "run")],
        *[("memory", beta), ("call", "run")],
    )
    assert (result["held"]["alpha"], result["held"]["beta"]) == (2 * 3000, 5000)


@pytest.mark.parametrize(("largest_copy", "name"), [(1 << 20, "run"), (0, "live.so+0x0")])
def test_an_overwritten_file_with_no_copy_gives_no_names(
    plugin, tmp_path, monkeypatch, largest_copy, name
):
    monkeypatch.setattr(files, "LARGEST_COPY", largest_copy)
    live = Path(shutil.copy(plugin("alpha", 3000), tmp_path / "live.so"))
    address = address_of("run", live)
    symbols = Symbols()
    listed = files.FileId.listed_as(bytes(live), b"00:00", live.stat().st_ino)
    file = symbols.files.open(listed, os.getpid())
    symbols.files.keep(file)
    live.write_bytes(plugin("beta", 5000).read_bytes())
    location = CodeAddress(address, Module(str(live), address, address + 1, 0), file)
    [[frame]] = symbols.frames_of([(location,)])
    assert frame.function == name


def test_a_stripped_file_does_not_borrow_the_names_of_its_successor(plugin, tmp_path):
    successor = plugin("older", 3000, "-Wl,--build-id=none")
    live = tmp_path / "live.so"
    subprocess.check_call([needs.program("strip"), successor, "-o", live])
    with live.open("rb") as stripped:
        binary = Binary(bytes(live), stripped.fileno())
    live.unlink()
    shutil.copy(successor, live)
    assert binary.calls_at(address_of("older", successor))[0].function == b""


def test_a_file_that_took_the_name_of_a_deleted_one_is_not_read(tmp_path):
    (usurper := tmp_path / "plugin.so").touch()
    listed = files.FileId.listed_as(
        bytes(usurper) + b" (deleted)", b"00:00", usurper.stat().st_ino + 1
    )
    assert files.MappedFiles().open(listed, os.getpid()) is None
