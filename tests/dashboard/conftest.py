import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import needs

expect.set_options(timeout=20_000)


@pytest.fixture
def page():
    """A page of a real Chromium. It may ask nothing of the network, and report no error."""
    complaints = []

    def screen(route):
        if route.request.url.startswith(("http://127.0.0.1:", "file:")):
            route.continue_()
        else:
            complaints.append(route.request.url)
            route.abort()

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    program = needs.program("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=quiet) as browser,
    ):
        page = browser.new_page()
        page.route("**", screen)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("console", lambda said: "Policy" in said.text and complaints.append(said.text))
        yield page
    assert complaints == []
