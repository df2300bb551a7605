"""Debian's sqlite3, redis and nginx, which are optimised and stripped, beside heaptrack."""

import json
import re
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.daemon import DDMS, until

TABLE = """
create table t as with recursive n(i) as (select 1 union all select i + 1 from n limit 30000)
select randomblob(1000) from n; drop table t; vacuum;
"""
NGINX = """
daemon off; worker_processes 2; pid {folder}/pid; error_log stderr;
events {{ worker_connections 8000; }}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{ listen unix:{folder}/s; return 200 "welcome"; }}
}}
"""
HEAPTRACK_UNITS = {"B": 1, "K": 1e3, "M": 1e6, "G": 1e9}


def ask(path, request):
    """The first of a server's reply, or None while it is not there yet."""
    with socket.socket(socket.AF_UNIX) as connection:
        if connection.connect_ex(str(path)):
            return None
        connection.sendall(request)
        return connection.recv(4096)


def heaptrack_at_peak(command, folder):
    """Its peak in bytes, and the bytes of each stack then, whose functions are outermost first."""
    tracing = [needs.program("heaptrack"), "-o", folder / "trace", *command]
    subprocess.run(tracing, check=True, capture_output=True)
    [trace] = folder.glob("trace.*")
    options = "--flamegraph-cost-type", "peak", "--print-flamegraph", folder / "stacks"
    text = subprocess.check_output(["heaptrack_print", trace, *options], text=True)
    number, unit = re.search(r"peak heap memory consumption: ([\d.]+)(\w)", text).groups()
    rows = (line.rpartition(" ") for line in (folder / "stacks").read_text().splitlines())
    return float(number) * HEAPTRACK_UNITS[unit], [(row[0], int(row[2])) for row in rows]


def test_sqlites_peak_and_its_stacks_are_heaptracks(ddms, tmp_path):
    command = needs.program("sqlite3"), ":memory:", TABLE
    peak, stacks = heaptrack_at_peak(command, tmp_path)
    ours = json.loads(ddms("native", "--json", "--peak", "--", *command).stdout)
    assert peak > 30e6 > 100 * ours["exit_bytes"]
    assert abs(ours["peak_bytes"] - peak) < 2 * ours["peak_error_bytes"] + 100_000 < peak * 0.05
    assert ours["live_bytes"] == pytest.approx(peak, 0.05)
    their_functions, their_bytes = max(stacks, key=lambda stack: stack[1])
    named = [f["function"] for f in ours["stacks"][0]["frames"] if f["function"][:8] == "sqlite3_"]
    assert named and named[::-1] == re.findall(r"\bsqlite3_\w+", their_functions)
    assert ours["stacks"][0]["live_bytes"] == pytest.approx(their_bytes, 0.05)
    told = ddms("native", "--", *command).stderr
    assert re.search(r"the peak was \d\d\.\d MiB, give or take .*; --peak shows its stacks", told)


def test_the_peak_is_exact_at_an_interval_of_one(ddms, build):
    source = """
    void *malloc(long), free(void *), *volatile first, *volatile second;
    int main() { free(first = malloc(900)); first = malloc(700);
                 second = malloc(300); free(first);
                 first = malloc(600); free(second); }
    """
    done = ddms("native", "--json", "--peak", "--interval", 1, "--", build("peak", source=source))
    ours = json.loads(done.stdout)
    assert (ours["peak_bytes"], ours["peak_error_bytes"], ours["exit_bytes"]) == (1000, 0, 600)
    assert [stack["live_bytes"] for stack in ours["stacks"]] == [700, 300]


def test_redis_has_its_own_name_and_its_command_holds_the_memory(daemon, child, tmp_path):
    where = "--port", 0, "--unixsocket", "r.sock", "--save", "", "--enable-debug-command", "yes"
    server = child(DDMS, "native", "--", needs.program("redis-server"), *where, cwd=tmp_path)
    until(lambda: ask(tmp_path / "r.sock", b"PING\r\n"))
    assert ask(tmp_path / "r.sock", b"DEBUG POPULATE 20000 key 1000\r\n") == b"+OK\r\n"
    [process] = until(daemon.client.processes)
    assert process.name == "redis-server"
    top = daemon.client.analyze(daemon.client.dump(process))["suspects"][0]
    assert top["retained_bytes"] == pytest.approx(20e6, 0.1)
    assert "debugCommand" in top["short_path"] and "alloc" not in top["name"]
    ask(tmp_path / "r.sock", b"SHUTDOWN\r\n")
    assert "the peak was 2" in server.finish()[1]


@pytest.mark.parametrize("options", [(), ("--children",)])
def test_nginxs_workers_are_followed_or_said_to_be_left_out(child, tmp_path_factory, options):
    folder = tmp_path_factory.mktemp("n")
    (folder / "conf").write_text(NGINX.format(folder=folder))
    nginx = needs.program("nginx"), "-e", "stderr", "-c", folder / "conf"
    server = child(DDMS, "native", "--json", *options, "--", *nginx)
    assert b"200 OK" in until(lambda: ask(folder / "s", b"GET / HTTP/1.0\r\n\r\n"))
    master = int((folder / "pid").read_text())
    until(lambda: len(Path(f"/proc/{master}/task/{master}/children").read_text().split()) == 2)
    server.process.terminate()
    said, told = server.finish()
    processes = json.loads(said)["processes"]
    assert [each["name"] for each in processes] == ["nginx"] * (3 if options else 1)
    assert ("--children adds them" in told) == (not options)
    if options:
        assert processes[0]["pid"] != master and processes[0]["peak_bytes"] > 2e6
