"""Many processes and dumps, several tabs, files, and a daemon that goes away."""

import gzip
import re
import threading

from playwright.sync_api import expect

from tests.benchmarks.store import fill
from tests.support import wire
from tests.support.daemon import until
from tests.support.pages import COMPILING, button, fits, link, region, rows, shop_heap

# With no window every tab counts as shown, so all would refresh themselves and move their bars.
AS_IF_BEHIND = """() => {
  Object.defineProperty(document, "hidden", { value: true });
  document.styleSheets[0].insertRule("progress { display: none !important }");
}"""


def listed(page):
    """The rows' texts, without the last one's state: opening that dump can show it as damaged."""
    *others, last = rows(page, "Dumps").all_inner_texts()
    return others, [cell for cell in last.split("\t") if not re.match("complete|damaged", cell)]


def test_search_sort_pages_and_back(serve, data_dir, page, visit):
    stored = fill(data_dir, 300)
    daemon = serve()
    for number in range(30):
        daemon.vm(name=f"app{number}", pid=1000 + number, wait=number == 29)
    visit(daemon)
    expect(region(page, "Processes")).to_contain_text("1\u201310 of 30")
    expect(rows(page, "Dumps").first).to_contain_text(stored[-1].id)

    page.get_by_role("searchbox").press_sequentially("app2")
    expect(region(page, "Processes")).to_contain_text("1\u201310 of 11")
    expect(region(page, "Dumps")).to_contain_text("1\u201315 of 66")
    link(region(page, "Dumps"), "Host").click()
    expect(rows(page, "Dumps").first).to_contain_text("host0")
    link(region(page, "Dumps"), "Next").press("Enter")
    expect(region(page, "Dumps")).to_contain_text("16\u201330 of 66")
    expect(link(region(page, "Dumps"), "Next")).to_be_focused()

    rows(page, "Dumps").last.get_by_role("checkbox").check()
    shown, place = listed(page), page.evaluate("scrollY")
    assert place > 0
    link(rows(page, "Dumps").last, "Report").click()
    expect(page.locator(".tabs")).to_be_visible()
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(rows(page, "Dumps").last.get_by_role("checkbox")).to_be_checked()
        assert listed(page) == shown
        expect(rows(page, "Dumps").last).to_be_in_viewport()
        assert page.evaluate("scrollY") == place
        expect(page.get_by_role("searchbox")).to_have_value("app2")
    page.set_viewport_size({"width": 360, "height": 700})
    until(lambda: fits(page))


def test_the_focus_comes_back_after_a_slow_answer(serve, data_dir, page, visit):
    fill(data_dir, 50)
    visit(serve())
    dumps, may_answer, held = region(page, "Dumps"), False, []
    expect(dumps).to_contain_text("1\u201315 of 50")
    page.route(
        re.compile("/ui/dumps"),
        lambda route: route.continue_() if may_answer else held.append(route),
    )
    for name in ("Next", "Host"):
        may_answer = False
        (control := dumps.get_by_role("link", name=name)).press("Enter")
        expect(dumps).to_contain_text("Loading")
        may_answer = True
        while held:
            held.pop().continue_()
        expect(control).to_be_focused()


def test_new_tabs_are_unlocked_and_none_stalls_another(serve, cleanup, page, visit):
    daemon = serve("--sample-every", "0")
    may_send = threading.Event()
    cleanup.callback(may_send.set)

    def send_when_told(vm, _):
        may_send.wait()
        vm.send(wire.dump(vm.dump))

    for number in range(7):
        daemon.vm(name=f"slow{number}", pid=1000 + number, on_HPDS=send_when_told)
    quick = daemon.vm(name="quick")
    visit(daemon)
    tabs = []
    for number in range(7):
        with page.context.expect_page() as opened:
            link(page, f"slow{number}").click(modifiers=["Control"])
        tabs.append(tab := opened.value)
        expect(button(tab, "Dump")).to_be_enabled()
        tab.evaluate(AS_IF_BEHIND)
    for tab in tabs:
        button(tab, "Dump").dispatch_event("click")
        expect(button(tab, "Dumping…")).to_be_visible()
    until(lambda: daemon.client.status().receiving == 7)
    link(page, "quick").click()
    button(page, "Dump").click()
    expect(rows(page, "Dumps")).to_contain_text("complete")
    assert "HPDS" in quick.heard
    page.go_back()
    expect(rows(page, "Dumps")).to_contain_text("quick")
    may_send.set()
    expect(tabs[-1].locator(".message")).to_contain_text("of slow6")


def test_the_daemon_is_killed_during_a_dump(daemon, serve, page, visit):
    visit(daemon).vm(on_HPDS=lambda vm, _: vm.send(wire.dump(wire.hprof(30, 1000))[:20_499]))
    button(page, "Dump").click()
    expect(rows(page, "Dumps")).to_contain_text("receiving20.0 KiB of")
    daemon.kill()
    expect(page.get_by_role("alert")).to_contain_text("The daemon does not answer")
    expect(page.locator(".message")).to_contain_text("the daemon does not answer")
    expect(rows(page, "Dumps").locator(".badge")).to_have_text("interrupted?")
    expect(page.locator(".states")).to_have_text("Unknown")
    for name in ("Dump", "Collect", "Upload a dump"):
        expect(button(page, name)).to_be_disabled()

    serve("--api", daemon.api.removeprefix("http://"))
    expect(rows(page, "Dumps").locator(".badge")).to_have_text("partial")
    expect(page.locator(".process")).to_contain_text("the daemon was killed, or crashed")


def test_only_a_sound_dump_is_called_complete(daemon, page, visit, tmp_path):
    data = shop_heap(tmp_path / "a", 50).read_bytes()
    middle = data.index(b"\0\x19" * 500) - 14  # the tag of an array's record
    broken = data[:middle] + b"\x7f" + data[middle + 1 :]
    contents = {"text": b"words\n", "broken": broken, "rotten": data, "gone": data, "sound": data}
    dumps = {name: daemon.client.import_dump([each], name) for name, each in contents.items()}
    dumps["rotten"].path.write_bytes(data[:-100] + bytes([data[-100] ^ 1]) + data[-99:])
    daemon.client.verify(dumps["rotten"])
    visit(daemon, f"dump/{dumps['broken'].id}")
    expect(page.locator(".failure, .warning").first).to_be_visible(timeout=COMPILING)

    link(page, "Overview").click()
    badges = rows(page, "Dumps").locator(".badge")
    expect(badges).to_have_text(["complete", "complete", "partial", "damaged", "not a dump"])
    page.route(re.compile("/ui/dumps"), lambda route: route.abort())  # so the list stays as it is
    with page.expect_download() as download:
        button(rows(page, "Dumps").first, "Download").click()
    assert download.value.path().read_bytes() == data
    dumps["gone"].path.unlink()
    button(rows(page, "Dumps").nth(1), "Download").click()
    expect(page.locator(".message")).to_contain_text("Its file is gone")
    page.unroute_all()
    expect(badges.nth(1)).to_have_text("partial")

    button(rows(page, "Dumps").first, "Delete").click()
    page.keyboard.press("Escape")
    button(rows(page, "Dumps").last, "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(badges).to_have_count(4)
    assert [dump.process for dump in daemon.client.dumps()] == list(contents)[1:]


def test_files_are_chosen_or_dropped(daemon, page, visit, tmp_path):
    data = wire.hprof(40, 50_000)
    (tmp_path / "plain.hprof").write_bytes(data)
    (tmp_path / "packed.hprof.gz").write_bytes(gzip.compress(data))
    visit(daemon)
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    slowly = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 1e6}
    network.send("Network.emulateNetworkConditions", slowly)
    with page.expect_file_chooser() as chooser:
        button(page, "Upload a dump").press("Enter")
    chooser.value.set_files([tmp_path / "plain.hprof", tmp_path / "packed.hprof.gz"])
    expect(page.locator(".message").first).to_contain_text(re.compile(r"[KM]iB of 1\.9 MiB"))
    expect(page.locator(".message").last).to_contain_text("Stored packed.hprof.gz")
    assert [dump.path.read_bytes() for dump in daemon.client.dumps()] == [data, data]

    dropped = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['hi'], 'a.txt')); return d; }"
    )
    page.dispatch_event("main", "drop", {"dataTransfer": dropped})
    expect(page.locator(".message.bad")).to_contain_text("a.txt is no heap dump or profile")

    network.send("Network.emulateNetworkConditions", slowly | {"uploadThroughput": 20_000})
    page.locator(".chooser").set_input_files(
        [tmp_path / "plain.hprof", tmp_path / "packed.hprof.gz"]
    )
    button(page, "Cancel").last.click()
    expect(page.locator(".messages")).to_contain_text("Cancelled packed.hprof.gz; nothing was kept")
    until(lambda: daemon.client.status().receiving)
    button(page, "Cancel").click()
    expect(page.locator(".messages")).to_contain_text("are kept as a partial dump")
    assert [dump.state for dump in daemon.client.dumps()] == ["complete", "complete", "partial"]


def test_locking_unlocking_and_both_themes(daemon, page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.goto(f"{daemon.api}/#/attach")
    page.get_by_label("Or paste that address").fill(daemon.client._transport.dashboard(once=False))
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Attach")
    link(page, "Overview").click()
    button(page, "Lock this browser").click()
    expect(page.locator("main")).to_contain_text("ddms ui")
    page.goto(daemon.client._transport.dashboard(once=True))
    expect(page.locator("main")).to_contain_text("Connect your first program")

    other = page.context.new_page()
    other.goto(f"{daemon.api}/#token=old")
    expect(other.locator(".message")).to_contain_text("That link is out of date")
    expect(link(other, "Attach")).to_be_visible()
    other.goto(f"{daemon.api}/#token={daemon.contact['read_token']}")
    expect(other.get_by_role("note")).to_contain_text("This view is read-only")
    for tab in (other, page):
        tab.reload()
    expect(other.get_by_role("note")).to_contain_text("This view is read-only")
    expect(link(page, "Attach")).to_be_visible()
    other.close()

    light = background()
    page.emulate_media(color_scheme="dark")
    until(lambda: background() != light)
    button(page, "Light").click()
    page.reload()
    expect(button(page, "Dark")).to_be_visible()
    assert background() == light
