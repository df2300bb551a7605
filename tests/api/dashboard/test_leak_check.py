"""A process's whole memory, and "Check for leaks", with a real program."""

import sys

from playwright.sync_api import expect

from tests.support.pages import COMPILING, button, fits, link, region

LEAK = """
import threading, time
KEPT = [bytes(20_000) for _ in range(50)]
def serve():
    while True:
        KEPT.append(bytes(20_000))
        time.sleep(0.05)
threading.Thread(target=serve, daemon=True).start()
print("ready", flush=True)
input()
"""


def test_from_the_chart_to_what_leaks(daemon, child, page, visit, tmp_path):
    (script := tmp_path / "shop.py").write_text(LEAK)
    shop = child(sys.executable, script)
    shop.process.stdout.readline()
    process = daemon.client.attach(shop.target)
    visit(daemon, f"process/{process.id}")
    memory, check = region(page, "Memory"), region(page, "Leak check")
    expect(memory.locator(".legend.parts")).to_contain_text("malloc")
    expect(memory).to_contain_text("The whole process holds")

    def with_short_rounds(route):
        route.continue_(url=route.request.url.replace("every=5s", "every=1s"))

    page.route("**/leak-checks/*every=*", with_short_rounds)
    button(page, "Check for leaks").click()
    expect(check).to_contain_text("confirming that with a longer series", timeout=COMPILING)
    button(check, "Cancel").click()
    expect(check.locator(".verdict")).to_be_visible(timeout=COMPILING)
    page.reload()
    found = check.locator(".finding").first
    expect(found.locator(".title")).to_have_text("__main__.KEPT")
    expect(found.locator(".lines")).to_contain_text("shop.py:6")
    expect(found.locator(".sizes a[href]")).to_have_count(2)
    assert fits(page)
    assert len(daemon.client.dumps()) == 2
    link(check, "its last dump").click()
    expect(page.locator(".page-title")).to_contain_text("leak-check=")

    page.go_back()
    expect(found).to_be_visible()
    daemon.client.remove(daemon.client.dumps()[0])
    expect(check).to_have_count(0)
