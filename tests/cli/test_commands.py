"""The installed `ddms` command."""

import gzip
import hashlib
import lzma
import os
import pty
import resource
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import needs, wire
from tests.support.art import Art
from tests.support.daemon import DDMS, environment

DUMP = wire.hprof()
PACKINGS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "gzip members": lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:]),
    "xz": lzma.compress,
}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "app.hprof").write_bytes(DUMP)
    return tmp_path / "app.hprof"


@pytest.mark.parametrize("command", ["send", "import"])
def test_real_dumps_land_byte_for_byte(daemon, ddms, command):
    for name in needs.HPROF_FILES:
        dump = daemon.client.get_dump(ddms.json(command, needs.corpus(f"hprof/{name}"))["id"])
        assert (dump.state, dump.process) == ("complete", name.partition(".")[0])
        assert hashlib.sha256(dump.path.read_bytes()).hexdigest() == needs.expected(name)["sha256"]


@pytest.mark.parametrize("packing", PACKINGS)
def test_send_tells_compression_from_content(daemon, ddms, file, packing):
    file.write_bytes(PACKINGS[packing](DUMP))
    ddms("send", file, "--to", daemon.listen, "--name", "mine", "--data-dir", file.parent / "none")
    [dump] = daemon.client.dumps()
    assert (dump.process, dump.path.read_bytes()) == ("mine", DUMP)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (DUMP[:-9], "is partial: the dump ends between heap segments"),
        (wire.hprof(30), "is refused"),
        (b"", "empty"),
        (gzip.compress(DUMP)[:-20], "cut off or damaged"),
        (lzma.compress(DUMP)[:-20], "cut off or damaged"),
    ],
    ids=["cut", "over the limit", "empty", "cut gzip", "cut xz"],
)
def test_send_fails_unless_the_dump_is_complete(serve, ddms, file, data, words):
    serve("--max-dump", "1000")
    file.write_bytes(data)
    assert words in ddms("send", file, status=1).stderr


@pytest.mark.new_interpreters
def test_send_points_to_import_for_a_file_too_long(daemon, ddms, file):
    os.truncate(file, 2**32)
    assert "ddms import" in ddms("send", file, status=1).stderr
    assert daemon.client.dumps() == []


@pytest.mark.new_interpreters
@pytest.mark.usefixtures("slow")
def test_stored_dumps_with_no_daemon(ddms, file, tmp_path):
    assert ddms.json("dumps") == []
    dump = ddms.json(
        "import", "/dev/stdin", "--name", "piped", input=gzip.compress(DUMP), text=False
    )
    assert ddms.json("dumps") == [dump]
    assert ddms("dumps").stdout.splitlines()[1].split()[-4:] == ["complete", "384", "B", "piped"]
    ddms("get", dump["id"], "-o", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == DUMP
    assert ddms("get", dump["id"], "-o", "/dev/stdout", text=False).stdout == DUMP
    assert ddms("verify").stdout == f"{dump['id']}  ok\n"
    with open(dump["path"], "r+b") as stored:  # noqa: PTH123
        stored.write(b"X")
    assert not ddms.json("verify", dump["id"], status=3)[0]["ok"]
    ddms("rm", dump["id"], "00000000", status=1)
    ddms("rm", dump["id"])
    assert ddms.json("dumps") == []


@pytest.mark.parametrize("records", [100, 300, 1000])
def test_importing_a_cut_archive_keeps_what_it_holds_as_partial(ddms, file, records):
    whole = wire.hprof(records, 4096)
    file.write_bytes(lzma.compress(whole, preset=0)[:-200])
    assert "cut off or damaged" in ddms("import", file, status=1).stderr
    [dump] = ddms.json("dumps")
    assert dump["state"] == "partial" and len(whole) / 2 < dump["received_bytes"] < len(whole)
    assert Path(dump["path"]).read_bytes() == whole[: dump["received_bytes"]]


def test_a_folder_whose_name_is_not_text(ddms, file, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    assert ddms.json("import", file, "--data-dir", folder)["path"].startswith(str(folder))


def test_imports_side_by_side(ddms, file):
    with ThreadPoolExecutor(4) as pool:
        imported = list(pool.map(lambda _: ddms.json("import", file), range(4)))
    assert sorted(imported, key=lambda dump: dump["time"]) == ddms.json("dumps")


@pytest.mark.new_interpreters
def test_live_processes(daemon, ddms, listening_vm, tmp_path):
    assert daemon.listen in ddms("ps").stderr
    vm = listening_vm()
    assert "(com.example.app, pid 4211)" in ddms("attach", vm.target).stdout
    own = ddms.json("ps")[0]["id"]
    assert ddms("ps").stdout.split()[5:] == [own, "4211", "android", "com.example.app", vm.target]
    assert "20.0 MiB (8% of the limit)" in ddms("heap", 4211).stdout
    assert ddms.json("gc", own) == {"target": own, "collected": True}
    assert ".hprof" in ddms("dump", "com.example.app", "-o", tmp_path / "copy").stdout
    assert (tmp_path / "copy").read_bytes() == DUMP
    assert ddms("dump", own, "-o", "-", text=False).stdout == DUMP
    ddms("detach", vm.target)
    remote = {"DDMS_TOKEN": daemon.contact["token"], "DDMS_DATA_DIR": str(tmp_path / "none")}
    assert len(ddms.json("dumps", "--url", daemon.api, env=remote)) == 2


def test_a_failed_dump_is_still_printed_as_json(daemon, ddms):
    daemon.vm().dump = DUMP[:-9]
    assert ddms.json("dump", 4211, status=1)["state"] == "partial"


def test_the_progress_bar_shows_rate_and_time_left(daemon):
    def slowly(vm, _):
        data = wire.dump(wire.hprof(500, 4096))
        for start in range(0, len(data), 200_000):
            vm.send(data[start : start + 200_000])
            time.sleep(0.1)

    daemon.vm(on_HPDS=slowly)
    screen, terminal = pty.openpty()
    env = environment(daemon.data_dir, TERM="xterm", COLUMNS="100", NO_COLOR="1")
    with subprocess.Popen([DDMS, "dump", "4211"], stderr=terminal, env=env) as command:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while piece := os.read(screen, 4096):
                shown += piece
    os.close(screen)
    assert command.returncode == 0
    assert b"/2.0 MiB" in shown and b"B/s" in shown and b"0:00:0" in shown


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["ps"], 1, "ddms serve"),
        (["heap", "app"], 1, "ddms serve"),
        (["heap", "jdwp:nowhere"], 2, "such as jdwp:"),
        (["serve", "--max-dump", "lots"], 2, "such as 300MB"),
        (["serve", "--stall-timeout", "0"], 2, "more than 0"),
        (["serve", "--allow", "lab"], 2, "network"),
        (["import", "missing.hprof"], 1, "cannot read missing.hprof"),
        (["import", "."], 1, "Is a directory"),
        (["send", "missing.hprof"], 1, "cannot read missing.hprof"),
        (["verify"], 1, "the right --data-dir"),
        (["get", "00000000", "--data-dir", "."], 1, "ddms dumps"),
        (["get", "../x", "--data-dir", "."], 1, "no dump '../x'"),
        (["get", "00000000", "-o", "-", "--json"], 2, "stdout is taken"),
        (["get", "00000000", "-o", "~nobody-here/x"], 1, "there is no folder"),
        (["get", "00000000", "-o", "x" * 300], 1, "too long"),
        (["dump", "app", "-o", "no/such/folder"], 1, "there is no folder"),
        (["dumps", "--data-dir", "/dev/null/x"], 1, "--data-dir"),
        (["dumps", "--url", "ftp://localhost"], 2, "not a URL"),
    ],
)
def test_errors_name_the_way_out(ddms, tmp_path, arguments, status, words):
    done = ddms(*arguments, status=status, cwd=tmp_path)
    assert words in done.stderr and not done.stdout


def test_a_copy_is_compressed_if_its_name_says_so(ddms, daemon, tmp_path):
    dump = daemon.client.import_dump([wire.hprof()], "app")
    ddms("get", dump.id, "-o", tmp_path / "copy.gz")
    assert gzip.decompress((tmp_path / "copy.gz").read_bytes()) == wire.hprof()


def test_listing_makes_no_store(ddms, data_dir):
    assert ddms.json("dumps") == [] and not data_dir.exists()


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "ascii"])
def test_a_name_that_the_terminal_cannot_encode(daemon, ddms, encoding):
    daemon.vm(name="\u65e5\u672c caf\xe9")
    daemon.client.dump(4211)
    for command in ("ps", "dumps"):
        shown = ddms(command, env={"PYTHONIOENCODING": encoding}, text=False).stdout
        assert b" caf" in shown and (encoding == "ascii" or b"\\u65e5\\u672c caf\xe9" in shown)


@pytest.mark.parametrize(("limit", "mebibytes"), [("AS", 200), ("DATA", 60), ("DATA", 250)])
def test_memory_running_out(ddms, tmp_path, limit, mebibytes):
    def lower():
        resource.setrlimit(getattr(resource, f"RLIMIT_{limit}"), (mebibytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2)  # else files would take its place

    art = Art()
    art.root(art.array(art.bytes(b"x")))
    small = art.save(tmp_path / "small.hprof")
    ddms("analyze", small)  # so that it is compiled
    count = 100_000_000  # of references, each of which takes four bytes to analyse
    with small.open("r+b") as file:
        file.seek(-len(wire.END), os.SEEK_END)
        file.write(struct.pack(">BIIB4I", 0x1C, 0, 17 + 4 * count, 0x22, 8, 0, count, 0))
        file.seek(4 * count, os.SEEK_CUR)
        file.write(wire.END)
    said = ddms("analyze", small, status=1, preexec_fn=lower).stderr
    assert "out of memory, and `ulimit -" in said and f"allows {mebibytes}.0 MiB" in said
