"""Optimised and stripped programs get the names and lines that their authors wrote."""

import gzip
import json
import re
import shutil
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import pytest

from ddms_server.callstacks.names import signature, title
from protocol.pprof import Profile
from tests.support import needs

HERE = Path(__file__).parent


def place_of_leak(source):
    lines = (HERE / source).read_text().splitlines()
    return f"{source}:{1 + next(n for n, line in enumerate(lines) if '// the leak' in line)}"


def run(program, *arguments):
    return subprocess.check_output([needs.program(program), *map(str, arguments)], text=True)


def build_id_of(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "--notes", program))[1]


@pytest.fixture
def largest_stack(ddms):
    def name(*command, env=None):
        done = ddms("native", "--json", "--peak", "--", *command, env=env)
        return json.loads(done.stdout)["stacks"][0]["name"]

    return name


@pytest.fixture
def stripped(tmp_path):
    """`wrapped.c` with no symbols, and the debug file that has them."""
    program, debug_file = tmp_path / "wrapped", tmp_path / "elsewhere" / "wrapped.debug"
    debug_file.parent.mkdir()
    run("gcc", "-g", "-O2", "-Wl,--build-id", HERE / "wrapped.c", "-o", program)
    shutil.copy(program, debug_file)
    run("strip", program)
    return program, debug_file


@pytest.mark.parametrize(
    "flags", ["-O0", "-O2", "-O2 -flto", "-O2 -gsplit-dwarf", "-O2 -gdwarf-4 -gz -no-pie"]
)
def test_cxx_is_titled_by_the_users_own_method(largest_stack, tmp_path, flags):
    run("g++", "-g", *flags.split(), HERE / "shop.cc", "-o", tmp_path / "shop")
    assert largest_stack(tmp_path / "shop") == (
        f"shop::Receipts<…>::keep ({place_of_leak('shop.cc')})"
    )


@pytest.mark.parametrize("level", ["0", "3"])
def test_rust_is_titled_by_the_users_own_method(ddms, tmp_path, level):
    run("rustc", "-g", f"-Copt-level={level}", HERE / "shop.rs", "-o", tmp_path / "shop")
    table = ddms("native", "--", tmp_path / "shop").stderr
    first = re.search(r"x  (.*)\n(?: {20,}.*\n)+", table)
    assert re.search(rf"shop::Cache<…>>?::remember \({place_of_leak('shop.rs')}\)", first[0])
    assert "shop::main (shop.rs:" in first[0] and "lang_start" not in first[0]


def test_inlined_calls_are_in_the_file_and_folded_in_its_report(ddms, pprof, tmp_path):
    run("g++", "-g", "-O2", HERE / "shop.cc", "-o", tmp_path / "shop")
    file = tmp_path / "heap.pb.gz"
    table = ddms(
        "native", "--peak", "--interval", 1, "-o", file, "--", tmp_path / "shop", 500
    ).stderr
    [kept] = [sizes for name, sizes in pprof(file).items() if "::keep(" in name]
    assert kept[1] >= 500 * 1001
    top = ddms.json("analyze", file)["suspects"][0]
    assert (top["retained_bytes"], top["instances"]) == (500 * 1001, 500)
    assert [(line["title"], bool(line["folded"])) for line in top["stack"]] == [
        ("std::basic_string<…>::basic_string<…>", True),
        ("shop::Receipts<…>::keep", False),
        ("main", False),
    ]
    assert "_M_construct" not in table + ddms("analyze", file).stdout
    assert ddms.json("why", file, "keep")[0]["retained_bytes"] == 500 * 1001


WITH_NO_LINES = """
#include <string>
#include <thread>
#include <vector>
void *volatile kept;
int main() {
    std::thread([] { for (int n = 0; n < 9; n++) kept = new std::string(99999, 'x'); }).join();
    for (int n = 0; n < 3; n++) kept = new std::string(99999, 'x'), kept = new char[50000];
}
"""


def test_with_no_lines_a_stack_claims_no_more_than_is_known(ddms, tmp_path):
    (tmp_path / "app.cc").write_text(WITH_NO_LINES)
    run("g++", "-O2", tmp_path / "app.cc", "-o", tmp_path / "app")
    file = tmp_path / "heap.pb.gz"
    table = ddms("native", "--interval", 1, "-o", file, "--", tmp_path / "app").stderr
    result = ddms.json("analyze", file)
    in_thread, in_main, *_ = result["suspects"]
    assert in_thread["name"] == "std::thread::_State_impl<…>::_M_run (app)"
    assert "build with -g" in table and "build with -g" in result["notes"][-1]
    assert [line["title"] for line in in_main["stack"]] == ["main"]


def test_a_debug_file_is_found_by_its_link(largest_stack, stripped):
    program, debug_file = stripped
    assert largest_stack(program, 9000).startswith("wrapped+0x")
    run("objcopy", f"--add-gnu-debuglink={debug_file}", program)
    debug_file.parent.rename(program.with_name(".debug"))
    assert largest_stack(program, 9000) == f"take_order ({place_of_leak('wrapped.c')})"


def test_a_program_is_not_taken_for_its_debug_file_of_the_same_name(largest_stack, stripped):
    program, debug_file = stripped
    debug_file = debug_file.rename(debug_file.with_name(program.name))
    run("objcopy", f"--add-gnu-debuglink={debug_file}", program)
    debug_file.parent.rename(program.with_name(".debug"))
    assert largest_stack(program, 9000) == f"take_order ({place_of_leak('wrapped.c')})"


def test_debians_debug_package_is_found_by_build_id(ddms, subject):
    if subprocess.run([needs.program("dpkg"), "-s", "libc6-dbg"], capture_output=True).returncode:
        needs.missing("libc6-dbg is not installed")
    done = ddms("native", "--json", "--interval", 1, "--", subject, "leak", 5)
    frames = json.loads(done.stdout)["stacks"][0]["frames"]
    assert frames[2]["function"] == "__libc_start_call_main"
    assert frames[2]["place"].startswith("libc_start_call_main.h:")


def test_pprof_names_a_stripped_profile_later(ddms, stripped, tmp_path):
    program, debug_file = stripped
    build_id = build_id_of(program)
    ddms("native", "--interval", 1, "-o", tmp_path / "heap.pb.gz", "--", program, 9000)
    profile = Profile.decode(gzip.decompress((tmp_path / "heap.pb.gz").read_bytes()))
    assert profile.held()[0].frames[0].module.build_id == build_id
    program.unlink()
    top = run("go", "tool", "pprof", "-top", "-unit=B", debug_file, tmp_path / "heap.pb.gz")
    assert re.search(r" 14000000B +100% +xmalloc\n(.*\n)*.* 5000000B +\S+% +load_settings", top)


def test_debuginfod_is_asked_only_where_it_is_set_up(largest_stack, stripped, child, tmp_path):
    if not find_library("debuginfod"):
        needs.missing("libdebuginfod1 is not installed")
    program, debug_file = stripped
    served = tmp_path / "served" / "buildid" / build_id_of(program) / "debuginfo"
    served.parent.mkdir(parents=True)
    debug_file.rename(served)
    where = "--bind", "127.0.0.1", "--directory", tmp_path / "served", 0
    server = child(sys.executable, "-u", "-m", "http.server", *where)
    url = re.search(r"http://[\d.:]+", server.process.stdout.readline())[0]
    assert largest_stack(program, 9000).startswith("wrapped+0x")
    set_up = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(tmp_path / "fetched")}
    assert largest_stack(program, 9000, env=set_up | {"no_proxy": "127.0.0.1"}) == (
        f"take_order ({place_of_leak('wrapped.c')})"
    )


def test_growth_names_the_caller_and_a_leak_gate_does_not_pass(ddms, stripped, tmp_path):
    files = [tmp_path / f"{orders}.pb.gz" for orders in (100, 600)]
    for file in files:
        ddms("native", "--interval", 1, "-o", file, "--", stripped[1], file.name)
    [grown] = ddms.json("diff", *files)["holders"]
    assert (grown["name"], grown["bytes_delta"], grown["entries_delta"]) == (
        f"take_order ({place_of_leak('wrapped.c')})",
        500_000,
        500,
    )
    assert "take_order" in ddms("diff", *files).stdout
    refusal = ddms("analyze", files[1], "--fail-on-leak", status=1).stderr
    assert "load_settings" in refusal and "--max-bytes" in refusal


@pytest.mark.parametrize(
    ("function", "shortened", "titled"),
    [
        ("leak", "leak", "leak"),
        (
            "void std::vector<int, std::allocator<int> >::_M_insert<int const&>(int const&)",
            "std::vector<…>::_M_insert<…>(int const&)",
            "std::vector<…>::_M_insert<…>",
        ),
        (
            "shop::Cart::operator<<(std::__cxx11::basic_string<char> const&) const",
            "shop::Cart::operator<<(std::basic_string<…> const&) const",
            "shop::Cart::operator<<",
        ),
        (
            "(anonymous namespace)::name[abi:cxx11](int) [clone .isra.0]",
            "(anonymous namespace)::name(int)",
            "(anonymous namespace)::name",
        ),
        (
            "<shop::Cache<u32> as core::clone::Clone>::clone",
            "<shop::Cache<…> as core::clone::Clone>::clone",
            "<shop::Cache<…> as core::clone::Clone>::clone",
        ),
        ("alloc::vec::from_elem::<u8>", "alloc::vec::from_elem", "alloc::vec::from_elem"),
        ("main.(*Cache).Add", "main.(*Cache).Add", "main.(*Cache).Add"),
    ],
)
def test_shortening_keeps_the_functions_own_name(function, shortened, titled):
    assert (signature(function), title(function)) == (shortened, titled)
