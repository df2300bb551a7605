"""The routes of "Check for leaks". A check's verdict is tested with the page that shows it."""

import httpx
import psutil

from tests.support.daemon import until


def test_a_check_is_the_owners_alone_and_ends_with_its_daemon(serve, launch, ddms):
    daemon, program = serve(), launch()
    url = f"{daemon.api}/v1/ui/leak-checks/{daemon.client.wait_for('app').id}"

    def ask(method, suffix="", token=daemon.contact["token"]):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.request(method, url + suffix, headers=headers, trust_env=False)

    assert ask("GET").json() is None
    assert "between 10ms and a day" in ask("POST", "?every=30d").json()["error"]
    assert ask("POST", "?every=10min").json()["state"] == "running"
    assert "being checked already" in ask("POST").json()["error"]
    for request in (("POST", ""), ("GET", ""), ("GET", "/answer"), ("DELETE", "")):
        assert ask(*request, token=daemon.contact["read_token"]).status_code == 403

    until(lambda: "and then a dump" in str(ask("GET").json()["steps"]), timeout=60)
    children = psutil.Process(daemon.contact["pid"]).children()
    [check] = [each for each in children if "leaks" in each.cmdline()]
    assert len(daemon.client.dumps()) == 1
    ddms("stop")
    assert not check.is_running()
    assert ddms.json("dumps") == []
    assert program.ask("6 * 7") == 42
