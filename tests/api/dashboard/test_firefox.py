"""The main path, in Firefox."""

from tests.support.firefox import firefox_tab
from tests.support.pages import shop_heap


def test_from_a_process_to_its_dump_and_a_comparison(daemon, tmp_path):
    daemon.vm(name="shop").dump = shop_heap(tmp_path / "before.hprof", 50).read_bytes()
    with firefox_tab(tmp_path / "firefox") as tab:
        tab.driver.navigate(f"{daemon.api}/#token={daemon.contact['token']}")
        tab.click(".process a", "shop")
        tab.find(".zooming .allocated")
        tab.click("button", "Dump")
        tab.click("td a", "Report")
        tab.find(".finding", "items")
        tab.click(".tabs a", "Classes")
        tab.find("td a", "shop.Order")
        tab.click(".tabs a", "Dominators")
        tab.find(".treemap .cell")

        tab.click("a", "Overview")
        tab.find("button", "Upload a dump")
        tab.choose_file(shop_heap(tmp_path / "after.hprof", 400, time_ms=1000))
        tab.find("tbody tr", "imported")
        for row in (2, 1):
            tab.click(f"tbody tr:nth-child({row}) .tick input")
        tab.click("a", "Compare 2")
        tab.find("main", "<b>items</b>")
        assert tab.errors() == []
