"""The dashboard and the one-file report, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import wire
from tests.support.art import Art
from tests.support.daemon import until

MARKUP = "</script><img src=x onerror=alert(1)>&amp;"
COMPILING = 150_000  # the first report compiles the analyser
CLASS = MARKUP.replace("/", ".")


def heap(path, orders):
    art = Art()
    art.define("java.lang.String", value="L")
    art.define(MARKUP, **{"<b>items</b>": "L", "notes": "L"})
    art.define("shop.Order", payload="L")
    payloads = (art.bytes(bytes([number]) * 1000) for number in range(orders))
    items = art.array(*(art.new("shop.Order", payload=payload) for payload in payloads))
    notes = art.array(
        *(art.new("java.lang.String", value=art.bytes(MARKUP.encode())) for _ in "12")
    )
    art.root(art.new(MARKUP, **{"<b>items</b>": items, "notes": notes}))
    return art.save(path)


@pytest.fixture
def daemon(serve, ddms, page):
    daemon = serve("--sample-every", "50ms")
    page.goto(ddms.json("ui")["url"])
    expect(page.get_by_role("status").first).to_have_text("Live")
    return daemon


def check_report(page):
    expect(page.locator(".finding").first).to_be_visible(timeout=COMPILING)
    expect(page.locator(".finding").first).to_contain_text("alert(1)>&amp;.<b>items</b>")
    expect(page.get_by_text(f'copies of "{MARKUP}"')).to_be_visible()
    assert page.locator("main img, main b").count() == 0

    page.get_by_role("button", name=re.compile("^<.script>.*by ")).focus()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".crumbs button")).to_have_text(["all", CLASS, "Object[]"])
    expect(page.locator(".cell").first).to_contain_text("shop.Order \u00d7 50")
    page.keyboard.press("Escape")
    expect(page.locator(".crumbs button")).to_have_count(2)

    names = page.locator("table").first.locator("td.name")
    expect(names.first).to_have_text(CLASS)
    page.get_by_role("button", name="Objects", exact=True).click()
    expect(names.first).to_have_text("byte[]")
    page.get_by_label("Search classes").fill("ORDER")
    expect(names).to_have_text(["shop.Order"])


def test_from_the_empty_page_to_a_report(daemon, page, tmp_path):
    expect(page.locator(".welcome")).to_contain_text(f"ddms run --to {daemon.listen} app.py")
    assert "token" not in page.url
    vm = daemon.vm(name=MARKUP)
    vm.dump = heap(tmp_path / "a", 50).read_bytes()
    expect(page.locator(".process h3")).to_have_text(MARKUP)
    vm.allocated = 64 << 20
    expect(page.locator(".level")).to_contain_text("64.0 MiB25% of 256.0 MiB")
    page.get_by_role("button", name="Collect").press("Enter")
    expect(page.locator(".chart .gc")).to_have_count(1)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".dumps .badge")).to_have_text("complete")
    expect(page.get_by_role("button", name="Dump", exact=True)).to_be_focused()
    page.locator(".chart .mark path").click()
    check_report(page)


def test_progress_download_compare_and_delete(daemon, page, tmp_path):
    before, after = (heap(tmp_path / "a", orders).read_bytes() for orders in (10, 30))
    daemon.client.import_dump([before], "app")
    peer = daemon.peer()
    peer.send(wire.dump(after)[:20_499])
    expect(page.locator(".dumps .state").first).to_contain_text("receiving20.0 KiB of")
    peer.send(wire.dump(after)[20_499:])
    expect(page.locator(".dumps .badge")).to_have_text(["complete"] * 2)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").first.click()
    assert download.value.path().read_bytes() == after

    for box in page.get_by_role("checkbox").all():
        box.check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("row", name="shop.Order")).to_contain_text("+20", timeout=COMPILING)
    page.go_back()

    page.get_by_role("button", name="Delete").first.click()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Delete").last.click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator(".dumps .badge")).to_have_count(1)
    assert [dump.received_bytes for dump in daemon.client.dumps()] == [len(after)]


def test_it_recovers_from_a_restart_with_the_history(daemon, page, serve):
    vm = daemon.vm(name="before")
    until(lambda: len(vm.asked_when) > 5)
    daemon.kill()
    expect(page.locator("#link")).to_contain_text("trying again")
    serve("--api", daemon.api.removeprefix("http://")).vm(name="after")
    expect(page.locator(".process h3")).to_have_text(["after", "before"])
    expect(page.locator(".process.ended .level")).to_contain_text("20.0 MiB")


def test_a_ticket_unlocks_it_and_both_themes_work(serve, page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    daemon = serve()
    page.goto(daemon.api)
    expect(page.locator("main")).to_contain_text("ddms ui")
    page.goto(daemon.client._transport.dashboard(once=True))
    expect(page.locator("main")).to_contain_text("Connect your first program")
    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.get_by_role("button", name="Light").click()
    page.reload()
    assert background() == light


def test_the_report_as_one_file(page, ddms, tmp_path):
    ddms("analyze", heap(tmp_path / "<i>.hprof", 50), "--html", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text("<i>.hprof")
    check_report(page)
