"""`ddms leaks` on each kind of target. The recipes cover Android, and a JVM or Node by pid."""

import subprocess
import sys

import pytest

from tests.support import needs, shops
from tests.support.child import listening_ports
from tests.support.daemon import DDMS, until
from tests.support.shops import visit_command

pytestmark = pytest.mark.usefixtures("slow")

DEBUGGERS = {
    "jdwp": (
        "jvm",
        "-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,quiet=y,address=127.0.0.1:0",
    ),
    "inspect": ("node", "--inspect=127.0.0.1:0"),
}
# A master that only waits, and two workers that take turns, of which the second leaks.
WORKERS = """
import os, socket
SEEN = []
server = socket.create_server(("127.0.0.1", 0))
turns = os.pipe(), os.pipe()
os.write(turns[0][1], b".")
for number in range(2):
    if not os.fork():
        while os.read(turns[number][0], 1):
            with server.accept()[0] as connection:
                if number:
                    SEEN.append(os.urandom(5000))
                connection.sendall(b"done\\n")
            os.write(turns[1 - number][1], b".")
print(server.getsockname()[1], flush=True)
os.wait()
"""


@pytest.mark.parametrize("kind", DEBUGGERS)
def test_a_healthy_program_passes_through_its_debuggers_port(leaks, shop, kind):
    runtime, flag = DEBUGGERS[kind]
    program = shop(runtime, "healthy", flag)
    [port] = (each for each in listening_ports(program.pid) if f"/{each}" not in program.visit[-1])
    target = f"{kind}:127.0.0.1:{port}"
    leaks(target, *program.visit, status=0)


@pytest.mark.parametrize("runtime", ["jvm", "node"])
def test_housekeeping_and_the_daemons_samples_are_no_work(serve, leaks, shop, runtime):
    program = shop(runtime, "leaky")
    serve("--sample-every", "800ms").client.attach(program.target)
    assert "idle" in leaks(program.target, "--every", "1s", status=1)["verdict_text"]


def test_a_name_covers_its_workers(daemon, leaks, child, tmp_path):
    (tmp_path / "shop.py").write_text(WORKERS)
    visit = visit_command(child(DDMS, "run", sys.executable, "shop.py", cwd=tmp_path))
    until(lambda: len(daemon.client.processes()) == 3)
    answer = leaks("shop.py", "--rounds", 40, "--", *visit, status=3)
    assert sorted(answer["processes"].values()) == ["growing", "steady", "steady"]
    assert "worker" in answer["process"] and answer["holders"][0]["name"] == "__main__.SEEN"


def test_a_remote_daemon_does_the_work(daemon, leaks, shop, tmp_path):
    python = shop("python", "tiny")
    env = {"DDMS_TOKEN": daemon.contact["token"], "DDMS_DATA_DIR": str(tmp_path / "elsewhere")}
    arguments = python.target, "--url", daemon.api, "--rounds", 20, *python.visit
    answer = leaks(*arguments, status=3, env=env)
    [holder] = answer["holders"]
    assert (holder["name"], holder["entries_delta"]) == ("__main__.ORDERS", answer["rounds"])
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(("habit", "status"), [("leaky", 3), ("healthy", 0)])
def test_a_native_program(daemon, leaks, child, tmp_path, monkeypatch, habit, status):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    source, program = shops.HERE / "shop.c", tmp_path / "shop"
    subprocess.run([needs.program("gcc"), "-g", source, "-o", program], check=True)
    visit = visit_command(child(DDMS, "native", "--", program, habit))
    daemon.client.wait_for("shop")
    answer = leaks("shop", "--rounds", 200, "--", *visit, status=status)
    assert [holder["name"].split()[0] for holder in answer["holders"]] == ["take_orders"][:status]
