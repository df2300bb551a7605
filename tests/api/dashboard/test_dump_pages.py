"""From a dump's findings down to one object; comparisons; and dumps with no daemon."""

import json
import re
import signal
import subprocess

from playwright.sync_api import expect

from protocol.pprof import Profile, ProfileFrame, Sample
from tests.heap.answers.findings.test_library_mechanisms import loggers_heap
from tests.heap.answers.test_threads import pool_heap
from tests.support import needs
from tests.support.art import Art
from tests.support.daemon import DDMS, until
from tests.support.pages import (
    COMPILING,
    MARKUP,
    button,
    figure,
    fits,
    link,
    region,
    rows,
    shop_heap,
)

JAVAS_ARRAY = re.compile(r"(byte|list|dict|tuple|Object)\[]")
HOLDER = "alert(1)>&amp;.<b>items</b>"


def store(daemon, path, name="app"):
    return daemon.client.import_dump([path.read_bytes()], name).id


def first_finding(page):
    expect(page.locator(".finding").first).to_be_visible(timeout=COMPILING)
    return page.locator(".finding").first


def test_every_page_of_a_real_jvm(daemon, plain_java, page, visit):
    dump = daemon.client.dump(plain_java().target)
    visit(daemon, f"dump/{dump.id}")
    link(first_finding(page), "Workload.KEPT").press("Enter")
    expect(region(page, "Entries")).to_contain_text("1\u201325 of 1,024")
    link(region(page, "Entries"), "Last").click()
    expect(rows(page, "Entries").last).to_contain_text("1023")
    link(rows(page, "Entries").last, "Workload$Planted").click()
    expect(region(page, "Fields")).to_contain_text("payloadbyte[] of 1,024")
    expect(region(page, "Why it lives")).to_contain_text("[1023]")
    page.reload()
    link(page.locator(".subject"), "Workload$Planted").click()
    expect(region(page, "Its objects, largest first")).to_contain_text("of 1,024")
    expect(region(page, "Who holds them")).to_contain_text("Workload.KEPT")

    link(page, "Threads").click()
    link(page, "main").click()
    expect(region(page, "The stack of main")).to_contain_text("Workload.main Workload.java:")

    link(page, "SQL").click()
    examples = region(page, "Examples and tables").get_by_role("link")
    expect(examples).to_have_count(6)
    for example in examples.all():
        example.click()
        query = page.evaluate("new URLSearchParams(location.hash.split('?')[1]).get('query')")
        expect(page.get_by_label("Query")).to_have_value(query)
        expect(rows(page, "Result").first).to_be_visible()
        ids = region(page, "Result").locator("a[href*='/object/']")
        assert ids.evaluate_all("all => all.every((id) => id.getClientRects().length === 1)")
    page.get_by_label("Query").clear()
    page.keyboard.type("select nonsense")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("nonsense")
    page.get_by_label("Query").fill('select id, payload, 1 as id_2 from "Workload$Planted" limit 1')
    button(page, "Run").click()
    expect(rows(page, "Result").get_by_role("link")).to_have_count(2)
    rows(page, "Result").get_by_role("link").first.click()
    expect(page.locator(".subject")).to_contain_text("Workload$Planted")

    page.set_viewport_size({"width": 360, "height": 700})
    for tab in ("Findings", "Classes", "Dominators", "Threads", "Waste", "SQL"):
        link(page.locator(".tabs"), tab).click()
        expect(page.locator(".tabs [aria-current]")).to_have_text(tab)
        expect(page.locator("section").first).to_be_visible(timeout=COMPILING)
        assert fits(page), tab


LISTENERS = """
HOOKS = []
def listen(page):
    def on_reload(): return page
    HOOKS.append(on_reload)
print(flush=True), input()
for n in range(3000): listen(bytes(3000))
print(flush=True), input()
"""


def test_a_python_programs_pages_have_its_own_words(daemon, child, page, visit, tmp_path):
    (tmp_path / "app.py").write_text(LISTENERS)
    app = child(DDMS, "run", tmp_path / "app.py")
    app.process.stdout.readline()
    before = daemon.client.dump(daemon.client.wait_for("app.py"))
    app.ask("")
    after = daemon.client.dump("app.py")
    path = "HOOKS -> list -> page in function listen.<locals>.on_reload (app.py:4) -> bytes"

    visit(daemon, f"compare/{before.id}/{after.id}")
    expect(first_finding(page)).to_contain_text(path)
    expect(rows(page, "What changed").first).to_contain_text("(contents of str and bytes)")

    visit(daemon, f"dump/{after.id}")
    expect(first_finding(page)).to_contain_text(path)
    link(first_finding(page), re.compile("^function .*on_reload")).click()
    expect(page.locator(".subject")).to_contain_text("builtins.function")
    expect(page.locator(".fact .place")).to_contain_text("app.py:4")
    link(page.locator(".tabs"), "Classes").click()
    expect(region(page, "Classes")).to_contain_text("(contents of str and bytes)")
    expect(region(page, "Classes")).not_to_contain_text("java.lang")
    link(region(page, "Classes"), "(contents of str and bytes)").click()
    link(rows(page, "Its objects, largest first").first, "(contents of str and bytes)").click()
    expect(region(page, "Why it lives")).to_contain_text(".value(contents of str and bytes)")
    expect(page.locator("main")).not_to_contain_text(JAVAS_ARRAY)
    link(page.locator(".tabs"), "Dominators").click()
    expect(region(page, "What it dominates")).to_contain_text("builtins.")
    expect(page.locator("main")).not_to_contain_text(JAVAS_ARRAY)


def check_shop(page):
    """What the daemon's pages and the one-file report both have."""
    expect(first_finding(page)).to_contain_text(HOLDER)
    first_finding(page).locator(".title").click()
    expect(region(page, "Entries")).to_contain_text("of 50")
    expect(page.locator(".path")).to_contain_text("<b>items</b>")

    link(page, "Waste").click()
    expect(rows(page, "Copies").first).to_contain_text(f'"{(MARKUP * 5)[:160]}…"')

    link(page, "Dominators").click()
    page.locator(".cell").first.press("Enter", timeout=COMPILING)
    expect(page.locator(".crumbs > *")).to_have_count(2)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".crumbs > *")).to_have_text(["all", MARKUP.replace("/", "."), "Object[]"])
    expect(page.locator(".cell").first).to_contain_text("shop.Order \u00d7 50")
    page.keyboard.press("Escape")
    expect(page.locator(".crumbs > *")).to_have_count(2)

    link(page, "Classes").click()
    link(page, "Objects").click()
    expect(rows(page, "Classes").first).to_contain_text("byte[]52")
    assert page.locator("main img, main b").count() == 0


def test_heap_text_stays_text_and_numbers_keep_their_digits(daemon, page, visit, tmp_path):
    visit(daemon, f"dump/{store(daemon, shop_heap(tmp_path / 'a', 50))}")
    check_shop(page)
    link(page, "shop.Order").click()
    link(rows(page, "Its objects, largest first").first, "shop.Order").click()
    expect(rows(page, "Fields").filter(has_text="number")).to_contain_text(str(2**62 + 1))
    link(page, "Dominators").click()
    for name in (MARKUP.replace("/", "."), "java.lang.Object[]", "shop.Order", "byte[]"):
        link(rows(page, "What it dominates").first, name).click()
    expect(region(page, "The objects of this group, largest first")).to_contain_text("of 50")


def test_the_report_as_one_file(page, ddms, tmp_path):
    dump = shop_heap(tmp_path / "<i>.hprof", 50)
    ddms("analyze", dump, "--with-values", "--html", tmp_path / "report.html")
    assert str(tmp_path) not in (tmp_path / "report.html").read_text()
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text("<i>.hprof")
    check_shop(page)
    expect(link(page, "shop.Order")).to_have_class("absent")
    expect(page.locator(".tabs .absent")).to_have_text(["Threads", "SQL"])
    link(page, "shop.Order").click()
    expect(page.get_by_role("alert")).to_contain_text("needs the dump and the daemon. Run ddms ui")


def test_a_card_names_the_mechanism(daemon, page, ddms, tmp_path):
    told = re.compile("Many loggers have a number .* Usual cure: Give loggers fixed names")
    dumps = [loggers_heap(tmp_path / str(count), count=count) for count in (40, 120)]
    ddms("analyze", dumps[1], "--html", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(first_finding(page)).to_contain_text(told)
    page.goto(ddms.json("ui", *(store(daemon, dump) for dump in dumps))["url"])
    expect(first_finding(page)).to_contain_text(told)


def test_the_report_of_a_redacted_dump_says_what_is_unknown(page, ddms, tmp_path):
    ddms("export", shop_heap(tmp_path / "raw", 50), "--redact", "-o", tmp_path / "out")
    ddms("analyze", tmp_path / "out", "--html", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.get_by_text("This dump is redacted")).to_be_visible()
    link(page, "Waste").click()
    expect(region(page, "Copies")).to_contain_text("Unknown, since the dump is redacted")


def test_a_file_opens_with_no_set_up(page, child, data_dir, tmp_path):
    (folder := tmp_path / "files").mkdir()
    files = [shop_heap(folder / f"{orders}.hprof", orders) for orders in (10, 30)]
    viewer = child(DDMS, "ui", "--no-open", *files)
    page.goto(viewer.process.stdout.readline())
    first_finding(page).locator(".sizes a").last.click()
    expect(page.locator("h1")).to_have_text("30.hprof")
    expect(figure(page, "Length")).to_have_text("30")
    viewer.process.send_signal(signal.SIGINT)
    viewer.finish()
    assert sorted(folder.iterdir()) == files and not data_dir.exists()


def test_ui_says_what_is_no_dump(ddms, tmp_path):
    (tmp_path / "notes").write_text("words")
    assert "is no heap dump" in ddms("ui", tmp_path / "notes", status=1).stderr
    assert "No such file" in ddms("ui", tmp_path / "absent", status=1).stderr


def test_comparisons(daemon, ddms, page, visit, tmp_path):
    store(daemon, shop_heap(tmp_path / "later", 30, time_ms=2000), "later")
    earlier = store(daemon, shop_heap(tmp_path / "earlier", 10, time_ms=1000), "earlier")
    visit(daemon)
    for number in range(2):
        page.get_by_role("checkbox").nth(number).check()
    link(page, "Compare 2").click()
    expect(first_finding(page)).to_contain_text(re.compile(re.escape(HOLDER) + r".*\+20 entries"))
    expect(page.locator(".page-title")).to_contain_text(re.compile("earlier at .* → later at"))
    expect(page.locator(".page-title")).to_contain_text(f"(dump {earlier}")
    expect(page.locator(".verdict .badge")).to_have_text("Unknown")
    first_finding(page).locator(".sizes a").first.click()
    expect(figure(page, "Length")).to_have_text("10")
    page.go_back()
    link(page, "Swap").click()
    expect(rows(page, "What changed").filter(has_text="shop.Order")).to_contain_text("-20")
    expect(page.locator(".warning")).to_contain_text("the earliest goes first")

    script = f"require('v8').writeHeapSnapshot({json.dumps(str(tmp_path / 'node'))})"
    subprocess.run([needs.program("node"), "-e", script], check=True)
    page.goto(ddms.json("ui", earlier, store(daemon, tmp_path / "node"))["url"])
    expect(page.locator(".warning")).to_contain_text("different runtimes", timeout=COMPILING)
    expect(page.locator(".finding, table, .figures")).to_have_count(0)


def test_all_that_the_command_says_of_an_app(daemon, page, visit, tmp_path):
    """The dump is made up, in ART's shape."""
    art = Art()
    art.define("android.app.Activity", mDestroyed="Z")
    art.define("android.graphics.Bitmap", mWidth="I", mHeight="I")
    art.define("app.Large", "android.app.Activity", data="L")
    art.define("app.Small", "android.app.Activity")
    art.heap("zygote")
    art.root(art.bytes(bytes(102_388)))
    art.heap("app")
    art.root(art.new("android.graphics.Bitmap", mWidth=640, mHeight=480))
    large = [art.new("app.Large", mDestroyed=True, data=art.bytes(bytes(99))) for _ in range(60)]
    statics = {f"kept{number}": each for number, each in enumerate(large)}
    art.define("app.Cache", statics=statics | {"last": art.new("app.Small", mDestroyed=True)})
    visit(daemon, f"dump/{store(daemon, art.save(tmp_path / 'a'))}")
    first_finding(page)
    expect(figure(page, "zygote heap")).to_have_text("100.0 KiB")
    expect(rows(page, "The largest bitmaps")).to_contain_text("640 \u00d7 480")
    expect(region(page, "Leaks")).to_contain_text("1\u201310 of 61")
    link(page, "app.Small 1").click()
    expect(region(page, "Leaks").locator(".title")).to_have_text(["Cache.last"])


def test_a_files_second_dump(daemon, page, visit):
    data = needs.real_dump("jdk6-agent-two-dumps.hprof.xz")
    visit(daemon, f"dump/{daemon.client.import_dump([data], 'two').id}")
    first_finding(page)
    objects = figure(page, "Objects").text_content()
    link(page, "dump 2").click()
    expect(figure(page, "Objects")).not_to_have_text(objects)
    link(page, "Classes").click()
    expect(page.locator(".warning")).to_contain_text("this is dump 2")


def test_a_profile_has_a_flame_graph(daemon, page, visit):
    def stack(size, *functions):
        return Sample(tuple(map(ProfileFrame, reversed(functions))), "malloc", 1, size, 1, size)

    stacks = [stack(3000, "main", MARKUP, "grow"), stack(1000, "main", "parse")]
    data = Profile(stacks, interval=4096).encode()
    visit(daemon, f"dump/{daemon.client.import_dump([data], 'server').id}")

    def width(name):
        return page.locator(".cell", has_text=name).bounding_box()["width"]

    expect(page.locator(".warning")).to_contain_text("are estimates", timeout=COMPILING)
    assert round(width("grow") / width("parse")) == 3
    page.locator(".cell", has_text="parse").press("Enter")
    until(lambda: width("parse") == width("main"))
    link(page, "The stacks through this function").click()
    expect(first_finding(page)).to_contain_text("1000 B")


def test_a_slow_query_can_be_stopped(daemon, page, visit, tmp_path):
    def queries():
        """The page also asks for the dump's analysis, which may run beside them."""
        jobs = daemon.client._transport.call("GET", "jobs")
        return [job for job in jobs if job["question"] == "sql"]

    visit(daemon, f"dump/{store(daemon, shop_heap(tmp_path / 'a', 5))}/sql")
    page.get_by_label("Query").fill("select sum(hash(range)) from range(1000000000000000)")
    button(page, "Run").click()
    expect(page.locator(".waiting")).to_have_text("Running the query…", timeout=COMPILING)
    [job] = queries()
    daemon.client._transport.call("DELETE", f"jobs/{job['id']}")
    button(page, "Try again").click()
    expect(page.locator(".waiting")).to_have_text("Running the query…")
    link(page, "Stop").click()
    until(lambda: not queries(), timeout=10)
    expect(page.get_by_label("Query")).to_have_value(re.compile("^select sum"))


def test_threads_statics_and_the_box(daemon, page, visit, tmp_path):
    visit(daemon, f"dump/{store(daemon, pool_heap(tmp_path / 'a'))}/threads")
    expect(rows(page, "Threads").first).to_contain_text("12 threads", timeout=COMPILING)
    link(region(page, "The stack of thread 12"), "Next").click()
    expect(page.locator(".stack > li")).to_have_count(10)
    link(region(page, "Threads"), "Next").click()
    expect(page.locator(".stack > li")).to_have_text(["run Pool.java:4"])

    link(page, "Classes").click()
    page.goto(f"{page.url}?classes.search=sett")  # so few classes have no search field
    link(region(page, "Classes with no objects"), "shop.Settings").click()
    expect(rows(page, "Fields").first).to_contain_text("RETRIES7")
    own_id = page.locator(".subject .id").text_content()
    for typed, subject in (("Thread", "java.lang.Thread"), (own_id, "class shop.Settings")):
        page.get_by_label("Open an id or a name").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator(".subject")).to_contain_text(subject)
