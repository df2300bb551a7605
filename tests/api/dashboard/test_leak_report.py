"""The page of `ddms leaks --html`."""

import pytest
from playwright.sync_api import expect

from tests.support.pages import fits, link, region
from tests.support.shops import shop_command, visit_command


@pytest.mark.parametrize(
    ("habit", "section", "name"),
    [("leaky", "Holders that grew", "__main__.ORDERS"), ("malloc", "Outside the heap", "malloc")],
)
def test_it_opens_with_the_verdict(page, ddms, child, tmp_path, habit, section, name):
    shop = child(*shop_command("python", tmp_path), habit, 0)
    report, visit = tmp_path / "leak.html", visit_command(shop)
    ddms("leaks", shop.target, "--rounds", 100, "--html", report, "--", *visit, status=3)
    page.goto(report.as_uri())
    expect(page.locator(".note").first).to_contain_text("It leaks: ")
    expect(region(page, section).locator(".title").first).to_have_text(name)
    assert fits(page)
    if habit == "leaky":
        expect(region(page, section).locator(".lines li").first).to_contain_text("shop.py:")
        assert "ORDERS.extend" not in report.read_text()
        link(region(page, section), name).click()
        expect(page.locator("main")).to_contain_text("Order")
        expect(region(page, section)).to_have_count(0)
