"""The code for Windows, under Wine. The tests share one install and one daemon."""

import json
import shutil
from contextlib import closing

import httpx
import pytest

from tests.support import wire
from tests.support.daemon import ANY_PORTS, until
from tests.support.wine import TIMEOUT, Wine

pytestmark = pytest.mark.timeout(3 * TIMEOUT)

DATA = "données du démon"
SHOP = "class Order: pass\norders = [Order() for _ in range(50_000)]\n"


class Ddms:
    """The installed command."""

    def __init__(self, wine):
        self.wine, self.program = wine, wine.install()

    def __call__(self, *arguments, status=0):
        return self.wine.run(self.program, *arguments, status=status)

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wine")
    with closing(Wine(folder)) as wine:
        wine.env["DDMS_DATA_DIR"] = f"C:\\{DATA}"
        wine.boot()
        yield wine
    shutil.rmtree(folder)  # it has 700 MB


@pytest.fixture(scope="module")
def ddms(wine):
    return Ddms(wine)


@pytest.fixture(scope="module")
def daemon(wine, ddms):
    served = wine.start(ddms.program, "serve", *ANY_PORTS, "--log-file", "daemon.log")
    contact = wine.drive / DATA / "daemon.json"
    until(lambda: contact.exists() or served.poll() is not None, TIMEOUT)
    assert served.poll() is None, served.stderr.read()
    yield
    ddms("stop")
    assert served.wait(TIMEOUT) == 0
    assert "Traceback" not in (wine.drive / "daemon.log").read_text(errors="replace")


@pytest.fixture(scope="module")
def shop(wine, ddms):
    """The name under which a Python's dump at exit is stored."""
    (wine.drive / "la boutique.py").write_text(SHOP)
    ddms("run", "--name", "shop", "--dump-at-exit", "la boutique.py")
    return "shop"


def test_the_demo_names_the_leak_and_advises_nothing_that_needs_linux(ddms):
    done = ddms("demo")
    said = done.stdout
    assert "cannot delete" not in done.stderr
    assert "recent_visits" in said and "demo_shop.py:" in said and "health-check" in said
    assert "pid:" not in said and "--local" not in said


def test_a_dump_at_exit_is_analyzed(ddms, shop):
    assert "orders" in ddms.json("analyze", shop)["suspects"][0]["name"]


def test_a_query_reaches_the_dump_as_it_was_typed(ddms, shop):
    query = "select count(*) || ' $$ %%' as n from \"Order\""
    assert "50000 $$ %%" in ddms("sql", shop, query).stdout


def test_a_sent_file_is_stored_byte_for_byte(wine, ddms, daemon):
    content = wire.hprof(segments=30, size=100_000)  # with the bytes that text mode would change
    (wine.drive / "à envoyer.hprof").write_bytes(content)
    ddms("send", "à envoyer.hprof", "--name", "sent")
    [stored] = (wine.drive / DATA).glob("dumps/*-sent-*.hprof")
    assert stored.read_bytes() == content


def test_a_simulated_vm_is_dumped_over_jdwp(wine, ddms, daemon, listening_vm):
    vm = listening_vm()
    ddms("dump", vm.target, "-o", "app.hprof")
    assert (wine.drive / "app.hprof").read_bytes().startswith(wire.hprof())


def test_the_dashboard_is_served(ddms, daemon):
    page = httpx.get(ddms.json("ui")["url"], timeout=TIMEOUT, trust_env=False)
    assert page.status_code == 200 and "<script" in page.text


def test_a_pid_is_refused_with_a_way_out(ddms, daemon):
    assert "`ddms run`" in ddms("dump", "pid:4211", status=1).stderr
