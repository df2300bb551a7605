"""The Attach page, with a real Node, and the real adb with a simulated device."""

from contextlib import closing

from playwright.sync_api import expect

from tests.support import needs
from tests.support.adb import AdbServer
from tests.support.child import NODE_CONSOLE, listening_ports
from tests.support.device import Device
from tests.support.pages import button, rows


def test_through_an_inspector_and_adb(serve, child, cleanup, monkeypatch, tmp_path, page, visit):
    adb = cleanup.enter_context(closing(AdbServer(tmp_path)))
    adb.stand_in_for_the_default(monkeypatch)
    device = cleanup.enter_context(closing(Device(api=30)))
    adb.start().plug_in(device)
    app = device.start_app()
    (script := tmp_path / "shop.js").write_text(NODE_CONSOLE)
    command = [needs.program("node"), "--inspect=127.0.0.1:0", script, "--password", "hunter2"]
    node = child(*command).wait_until_running()

    visit(serve(), f"attach?programs.search={node.pid}")
    found = rows(page, "Running on the daemon's machine").first
    expect(found).to_contain_text(f"{script} --password …")
    assert "hunter2" not in page.content()

    inspector = f"127.0.0.1:{listening_ports(node.pid)[0]}"
    for kind, place, name in [("inspect", inspector, "shop.js"), ("adb", app.name, app.name)]:
        page.get_by_label("What to attach to").select_option(kind)
        page.get_by_label("Pid or address").fill(place)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text(name)
        button(page, "Dump").click()
        expect(rows(page, "Dumps")).to_contain_text("complete")
        page.go_back()
