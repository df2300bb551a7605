"""The dashboard in Chromium, by the page's own clock."""

import resource
import selectors
import shutil
import threading
import time
from contextlib import closing, contextmanager
from statistics import median

import psutil
from playwright.sync_api import sync_playwright

from tests.benchmarks.analysis import big_heap
from tests.benchmarks.figures import Figure
from tests.benchmarks.store import DUMPS, fill
from tests.support import wire
from tests.support.daemon import Daemon
from tests.support.pages import link, rows

PROCESSES = 1000
WARM_UP = 60  # seconds

# Milliseconds until a frame is drawn with `selector` in it, and `text` in that.
WAIT = """async ({selector, text, since}) => {
  const isShown = () => document.querySelector(selector)?.textContent.includes(text);
  do await new Promise(requestAnimationFrame); while (!isShown());
  await new Promise((resolve) => setTimeout(resolve));
  return performance.now() - since;
}"""
WATCH_TASKS = """() => {
  window.longest = 0;
  const note = (list) => list.getEntries().forEach((e) => longest = Math.max(longest, e.duration));
  new PerformanceObserver(note).observe({type: "longtask"});
}"""


@contextmanager
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet) as started,
    ):
        yield started


def address(daemon, page=""):
    return f"{daemon.api}/#token={daemon.contact['token']}&page={page}"


def until_shown(page, selector, text="", since=0):
    return page.evaluate(WAIT, {"selector": selector, "text": text, "since": since})


def timed_click(page, target, selector, text=""):
    return target.evaluate(
        f"(link, shown) => {{ const since = performance.now(); link.click(); "
        f"return ({WAIT})({{...shown, since}}); }}",
        {"selector": selector, "text": text},
    )


@contextmanager
def simulated_agents(daemon):
    """Every tenth one grows."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
    began, is_over = time.monotonic(), threading.Event()

    def answer():
        while not is_over.is_set():
            for key, _ in ready.select(0.05):
                peer, pid = key.data
                packet_id, _, when = peer.read_packet()
                if when == b"\1":
                    grown = int((time.monotonic() - began) * 200_000) if pid % 10 == 0 else 0
                    peer.send(wire.heap_info(allocated=(20 << 20) + grown))
                peer.send(wire.reply(packet_id))

    with selectors.DefaultSelector() as ready:
        (thread := threading.Thread(target=answer)).start()
        try:
            for pid in range(1, PROCESSES + 1):
                (peer := daemon.peer()).send(wire.command(wire.hello(f"app{pid}", pid)))
                ready.register(peer.socket, selectors.EVENT_READ, (peer, pid))
            yield
        finally:
            is_over.set()
            thread.join()


def overview(folder):
    """1,000 simulated agents at the default pace, and 100,000 dumps. The cache is empty."""
    fill(folder / "data", DUMPS)
    with (
        closing(Daemon(folder / "data")) as daemon,
        simulated_agents(daemon),
        browser() as chromium,
    ):
        time.sleep(WARM_UP)
        process, loads = psutil.Process(daemon.process.pid), []
        for _ in range(5):
            with chromium.new_context() as context:
                (page := context.new_page()).goto(address(daemon), wait_until="commit")
                loads.append(until_shown(page, "main:has(.process):has(.tick)"))
        yield Figure("from the address to the whole overview", median(loads), "ms", at_most=1000)
        process.cpu_percent()
        time.sleep(10)
        unwatched = process.cpu_percent() / 100
        (page := chromium.new_page()).goto(address(daemon))
        until_shown(page, ".tick")
        page.evaluate(WATCH_TASKS)
        process.cpu_percent()
        time.sleep(10)
        yield Figure("the daemon's CPU for it", process.cpu_percent() / 100 - unwatched, "cores")
        yield Figure("the longest redraw, if over 50 ms", page.evaluate("longest"), "ms")
        by_size = link(page, "Size")
        yield Figure(
            "sorting the dumps", timed_click(page, by_size, "[aria-sort]:has([href*=size])"), "ms"
        )
        since = page.evaluate("performance.now()")
        page.get_by_role("searchbox").fill("app7")
        dumps = "[aria-label=Dumps] .pager"
        yield Figure("a search", until_shown(page, dumps, "of 2,000", since), "ms")


def dump_pages(folder):
    """Clicks in the 1 GB dump, once it is indexed. Each object is one not shown before."""
    large = big_heap(folder, 1)
    with closing(Daemon(folder / "data")) as daemon, browser() as chromium:
        with large.open("rb") as file:
            dump = daemon.client.import_dump(iter(lambda: file.read(1 << 20), b""), "big")
        daemon.client.analyze(dump)
        daemon.kill()
        with closing(Daemon(folder / "data")) as daemon:
            (page := chromium.new_page()).goto(address(daemon, f"dump/{dump.id}"))
            yield Figure("its findings, on a new daemon", until_shown(page, ".finding"), "ms")
            seen, clicks = set(), []
            while len(clicks) < 30:
                links = page.locator("main a[href*='/object/']")
                hrefs = links.evaluate_all("all => all.map((each) => each.hash)")
                if not (new := [at for at, href in enumerate(hrefs) if href not in seen]):
                    page.go_back()
                    time.sleep(0.2)
                    continue
                seen.add(href := hrefs[chosen := new[len(clicks) * 7 % len(new)]])
                object_id = href.rpartition("/")[2]
                clicks.append(timed_click(page, links.nth(chosen), ".subject .id", object_id))
            yield Figure("a click on an object, median", median(clicks), "ms", at_most=200)
            yield Figure("  the slowest of 30", max(clicks), "ms", at_most=200)
            opening = timed_click(page, link(page, "Dominators"), ".treemap")
            yield Figure("the dominator tree", opening, "ms")
            first = rows(page, "What it dominates").first.get_by_role("link").first
            yield Figure("  its largest branch", timed_click(page, first, ".crumbs a"), "ms")


BENCHMARKS = [overview, dump_pages]
