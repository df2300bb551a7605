"""The archive, trends and a wall display, in Chromium."""

from playwright.sync_api import expect

from tests.support import wire
from tests.support.fleet import shop_dump
from tests.support.pages import COMPILING, MARKUP, button, link, region, rows


def test_from_a_trend_to_another_host_s_dumps(host, page, visit, tmp_path):
    other = host(MARKUP.replace("/", ""))
    for build, kib in (("41", 200), ("42", 800)):
        other.archived(shop_dump(tmp_path / "dump", kib).read_bytes(), build=build)
    visit(host())
    expect(rows(page, "Dumps").first).to_contain_text("in the archive only")
    link(page, "Trend").click()
    page.get_by_label("Process").fill("sh*")
    page.get_by_label("By a label").fill("build")
    page.keyboard.press("Enter")
    button(page, "Analyse 2 dumps").click()
    said = "Shop.CACHE is 4 times larger in build 42, on 1 of 1 host"
    expect(page.locator(".finding")).to_contain_text(said, timeout=COMPILING)
    with page.expect_request(lambda request: "/v1/trend?" in request.url):
        button(page, "Show").click()
    page.reload()
    expect(rows(page, "Holders that grew")).to_contain_text("<img src=x")
    link(page, "Compare").click()
    expect(page.locator(".finding .path")).to_contain_text("CACHE", timeout=COMPILING)


def test_what_waits_is_shown_and_deleting_takes_two_steps(host, bucket, proxy, page, visit):
    proxy.stalls = "PUT"
    visit(host()).client.import_dump([wire.hprof()], "shop")
    expect(rows(page, "Dumps")).to_contain_text("waiting for the archive")
    expect(region(page, "This daemon")).to_contain_text("1 dump waits for the archive")
    proxy.mend()
    for state, question in (("archived", "The archive keeps it"), ("archive only", "every host")):
        expect(rows(page, "Dumps")).to_contain_text(state)
        assert len(bucket.listed()) == 2
        button(rows(page, "Dumps"), "Delete").click()
        expect(page.get_by_role("dialog")).to_contain_text(question)
        button(page.get_by_role("dialog"), "Delete").click()
    expect(rows(page, "Dumps")).to_have_count(0)
    assert not bucket.listed()


def test_a_wall_display_offers_nothing_that_it_cannot_do(daemon, ddms, page):
    daemon.vm(on_HPDS=lambda vm, _: vm.send(wire.dump(wire.hprof())))
    dump = daemon.client.dump("com.example.app")
    page.goto(ddms.json("ui", "--read-only")["url"])
    expect(rows(page, "Dumps")).to_contain_text(dump.id)
    expect(page.get_by_role("button")).to_have_text(["Dark", "Lock this browser"])
    link(region(page, "Processes"), "com.example.app").click()
    expect(rows(page, "What happened").first).to_contain_text(f"Dump {dump.id}")
    expect(page.locator("a[href^='#/dump']")).to_have_count(0)
    page.goto(f"{daemon.api}/#/dump/{dump.id}")
    expect(page.get_by_role("alert")).to_contain_text("has only lists and figures")
