"""The overview and a process's page, with real programs."""

import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ddms_server.model.text import format_size
from tests.support import needs, wire
from tests.support.child import PYTHON_CONSOLE
from tests.support.daemon import DDMS, environment, until
from tests.support.pages import COMPILING, MARKUP, button, figure, fits, link, region, rows

MIB = 1 << 20


@pytest.fixture
def clock(tmp_path):
    """A file with the offset of a daemon's clock, and the variables that make it read that."""
    needs.program("faketime")
    (offset := tmp_path / "offset").write_text("+0")
    return offset, {
        "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }


def samples_of(ddms):
    trace = ddms("timeline", "-o", "-").stdout
    return [int(each) for each in re.findall(r'"allocated_bytes": (\d+)', trace)]


def take(daemon, program, mib):
    program.do(f"KEPT.append(bytearray(b'x') * ({mib} << 20))")
    daemon.client.heap("app")


def test_the_morning_after_a_crash(serve, launch, ddms, clock, page, visit):
    offset, shifted = clock
    offset.write_text("-9h")
    daemon = serve("--dump-above", "50MiB", env=shifted)
    (program := launch()).do("KEPT = []")
    daemon.client.heap(daemon.client.wait_for("app"))
    for _ in range(14):
        take(daemon, program, 5)
    [dump] = daemon.ended_dumps()
    program.process.kill()
    until(lambda: not daemon.client.processes())
    offset.write_text("+0")
    first, *_, last = samples_of(ddms)

    visit(daemon)
    card = region(page, "Needs attention").get_by_role("article")
    expect(card.locator(".level")).to_contain_text(f"+{format_size(last - first)}Died")
    expect(card).to_contain_text("9 h ago")
    expect(card).to_contain_text(f"--dump-above fired: {dump.reason}")
    assert card.locator(".allocated").bounding_box()["width"] > 100  # not a sliver of the night
    expect(page.get_by_text("Connect your first program")).to_have_count(0)
    expect(region(page, "This daemon")).to_contain_text("when it is above 50.0 MiB")

    daemon.kill()
    daemon = serve("--api", daemon.api.removeprefix("http://"))
    link(card, "app").click()
    expect(figure(page, "Last sample")).to_have_text(format_size(last))
    expect(rows(page, "What happened").first).to_contain_text("it may have been killed")
    page.locator(".chart .mark path").click()
    expect(page.locator(".finding").first).to_contain_text("__main__.KEPT", timeout=COMPILING)


def test_a_spike_changes_no_headline_at_any_zoom(serve, launch, ddms, page, visit):
    daemon = serve("--sample-every", "0")
    (program := launch()).do("KEPT = []")
    process = daemon.client.wait_for("app")
    for mib in (0, 1, 170):
        take(daemon, program, mib)
    program.do("KEPT.clear()")
    daemon.client.gc("app")
    for _ in range(400):
        daemon.client.heap("app")
    program.finish()
    samples = samples_of(ddms)

    visit(daemon)
    expect(page.locator(".level")).to_contain_text("Exited")
    expect(region(page, "Needs attention")).to_have_count(0)
    visit(daemon, f"process/{process.id}")
    expect(page.locator(".chart .gc")).to_have_count(1)
    box, whole = page.locator(".zooming").bounding_box(), page.locator("output").text_content()
    page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.9, box["y"] + 100)
    page.mouse.up()
    expect(page).to_have_url(re.compile(r"from=\d+&to=\d+"))
    page.reload()
    expect(link(page, "Whole life")).not_to_have_attribute("aria-current", "true")
    expect(figure(page, "Last sample")).to_have_text(format_size(samples[-1]))
    expect(figure(page, "Peak")).to_have_text(format_size(max(samples)))

    page.mouse.move(0, 0)
    page.locator(".zooming").press("Escape")
    expect(page.locator("output")).to_have_text(whole)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("output")).to_contain_text(f"· {format_size(samples[-1])} of")
    page.keyboard.press("+")
    expect(page).to_have_url(re.compile("from="))
    page.set_viewport_size({"width": 360, "height": 700})
    until(lambda: fits(page))


def test_a_heaps_limit_is_not_set_against_the_whole_process(daemon, page, visit):
    """The figures are simulated: the process has passed its heap's limit, which does no harm."""
    daemon.vm(name="app")
    process, heap = daemon.client.wait_for("app"), {"bytes": 10 * MIB}
    daemon.client.heap(process)

    def with_figures(route):
        found = route.fetch().json()
        time = found["last"]["time"]
        machine = {"limit": 64_000 * MIB, "is_machine_limit": True, "others_bytes": 0}
        found["memory"] = {"names": ["heap", "malloc"], "last": machine}
        found["memory"]["rows"] = [[time, heap["bytes"], 120 * MIB - heap["bytes"]]]
        found |= {"limit": 100 * MIB, "samples": [[time, -1, heap["bytes"]]]}
        route.fulfill(json=found)

    page.route(f"**/ui/processes/{process.id}*", with_figures)
    visit(daemon, f"process/{process.id}")
    expect(figure(page, "The whole process")).to_have_text("120.0 MiB")
    expect(region(page, "Memory")).to_contain_text("<1% of the machine's memory")
    expect(page.locator(".chart .limit")).to_have_count(0)
    heap["bytes"] = 60 * MIB
    page.reload()
    expect(page.locator(".chart .of-heap")).to_have_text("limit of the heap alone")
    page.unroute_all(behavior="ignoreErrors")


def test_restarts_of_the_daemon_leave_one_process(serve, launch, page, visit):
    daemon, program = serve(), launch()
    visit(daemon)
    for end in ("stop", "kill", "stop"):
        daemon.client.heap(daemon.client.wait_for("app"))
        if end == "stop":
            daemon.client.stop()
        daemon.kill()
        daemon = serve("--api", daemon.api.removeprefix("http://"))
    expect(page.locator(".process .gap")).to_have_count(3)
    expect(page.locator(".process .states")).to_have_text(["Running"])
    link(page, "app").click()
    expect(rows(page, "What happened").filter(has_text="the daemon stopped")).to_have_count(2)
    expect(rows(page, "What happened").filter(has_text="was killed")).to_have_count(1)

    program.process.stdin.write("[0] * 2**50\n")
    program.process.stdin.flush()
    expect(page.locator(".warning")).to_contain_text(re.compile("Crashed .*uncaught MemoryError"))


def test_a_dump_shows_from_the_press_to_the_end_and_silence_shows(daemon, launch, page, visit):
    program = launch()
    visit(daemon)
    expect(page.locator(".states")).to_have_text("Running")
    program.process.send_signal(signal.SIGSTOP)
    expect(region(page, "Needs attention")).to_contain_text("It has not answered for")
    button(page, "Dump").press("Enter")
    expect(button(page, "Cancel")).to_be_visible()
    expect(page.locator(".under-way")).to_contain_text("Waiting for it to answer…")
    expect(page.locator(".states")).to_have_text("Silent")
    button(page, "Cancel").click()
    expect(page.locator(".under-way")).to_have_count(0)
    expect(page.locator(".message")).to_contain_text("Cancelled the dump of app")
    button(page, "Close the message").click()
    button(page, "Dump").press("Enter")
    expect(button(page, "Dumping…")).to_be_disabled()
    program.process.send_signal(signal.SIGCONT)
    expect(page.locator(".message")).to_contain_text(re.compile("Dumped .* of app. Open it"))
    expect(page.locator(".states")).to_have_text("Running")
    expect(rows(page, "Dumps")).to_contain_text("complete")
    assert len(daemon.client.dumps()) == 1


def test_a_card_says_what_a_rule_cannot_do(serve, launch, page, visit):
    """The Python has no limit, so the machine's memory is its limit. The other VM is simulated."""
    daemon = serve("--dump-above", "0.0001%", "--max-dump", "1KB", "--sample-every", "50ms")
    launch()
    daemon.vm(name="boundless", on_HPIF=lambda vm, _: vm.send(wire.heap_info(limit=0)))
    visit(daemon)
    failed = region(page, "Needs attention").get_by_role("article", name="app")
    expect(failed.locator(".states")).to_contain_text("Rule failed")
    expect(failed).to_contain_text("--dump-above could not dump it")
    expect(page.get_by_role("article", name="boundless")).to_contain_text(
        "--dump-above does not cover it: its heap has no known limit"
    )
    link(failed, "app").click()
    expect(rows(page, "What happened").filter(has_text="could not dump it")).to_have_count(1)


def test_from_the_empty_page_by_its_own_commands(serve, tmp_path, plain_java, page, visit):
    daemon, jvm = visit(serve(folder=tmp_path / "my data")), plain_java()
    assert daemon.contact["token"] not in page.url + page.evaluate("JSON.stringify(localStorage)")
    shown = re.search("ddms attach .*pid:4211", page.locator(".welcome").inner_text())[0]
    command = [DDMS, *shlex.split(shown.replace("pid:4211", jvm.target))[1:]]
    subprocess.run(command, env=environment(tmp_path / "another"), check=True)
    expect(page.locator(".process")).to_contain_text(f"pid {jvm.pid}")
    button(page, "Detach").click()
    expect(page.locator(".states")).to_have_text("Let go")
    assert not daemon.client.status().attached


def test_attaching_by_pid_and_by_address(daemon, child, listening_vm, page, visit):
    python = child(sys.executable, "-c", PYTHON_CONSOLE).wait_until_running()
    vm = listening_vm(name=MARKUP)
    visit(daemon, "attach")
    field = page.get_by_label("Pid or address")
    field.fill("nonsense")
    field.press("Enter")
    expect(page.locator(".message")).to_contain_text("Cannot attach to pid:nonsense")
    field.fill(str(python.pid))
    field.press("Enter")
    expect(page.locator(".page-title")).to_contain_text(f"pid {python.pid}")

    page.go_back()
    field.fill(f"127.0.0.1:{vm.port}")
    field.press("Enter")
    expect(page.locator("h1")).to_have_text(MARKUP)
    vm.sessions[0].allocated = 250 * MIB
    link(page, "Overview").click()
    expect(region(page, "Needs attention")).to_contain_text("It holds 98% of its limit")
    button(region(page, "Needs attention"), "Collect").press("Enter")
    expect(region(page, "Needs attention").locator(".gc")).to_have_count(1)
    expect(button(region(page, "Needs attention"), "Collect")).to_be_focused()
    assert page.locator("main img").count() == 0
