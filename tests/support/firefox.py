"""A real Firefox, driven through Marionette, since Playwright can drive only its own builds."""

import json
import os
import re
import subprocess
from contextlib import ExitStack, contextmanager, suppress

from marionette_driver import By, errors
from marionette_driver.marionette import Marionette

from tests.support import needs
from tests.support.daemon import until

PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,  # fewer processes start sooner
}
# With this, Firefox ends rather than connect to another machine.
NO_NETWORK = {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"}
SCREEN = {
    "MOZ_HEADLESS_WIDTH": "1400",
    "MOZ_HEADLESS_HEIGHT": "1400",
}  # messages stay out of the way
# The page's modules have `data:` addresses. Firefox logs errors of its own too.
PAGE_ERROR = re.compile(r"JavaScript error: (?:data|http):\S*, (.*)")
PATIENCE = 150  # seconds: the first report compiles the analyser


class Tab:
    def __init__(self, driver, log):
        self.driver, self._log = driver, log

    def errors(self):
        """Return what the pages' scripts have thrown, and nothing has caught."""
        return PAGE_ERROR.findall(self._log.read_text(errors="replace"))

    def find(self, selector, text=""):
        """Wait for an element that holds a text, and return it."""
        script = """const [selector, text] = arguments;
            return [...document.querySelectorAll(selector)].find(
                (each) => each.textContent.includes(text) && !each.ariaDisabled)"""
        try:
            return until(lambda: self.driver.execute_script(script, [selector, text]), PATIENCE)
        except AssertionError as error:
            shown = self.driver.find_element(By.TAG_NAME, "body").text
            error.add_note(f"No {selector} holds {text!r}. The page says:\n{shown}")
            raise

    def click(self, selector, text=""):
        """Click an element. Try again if it was drawn anew meanwhile, or a message covers it."""

        def has_clicked():
            with suppress(errors.StaleElementException, errors.ElementClickInterceptedException):
                self.find(selector, text).click()
                return True

        until(has_clicked, PATIENCE)

    def choose_file(self, path):
        self.driver.find_element(By.CSS_SELECTOR, "input[type=file]").send_keys(str(path))


@contextmanager
def firefox_tab(home):
    """Start a Firefox that reaches no network and keeps its files in `home`, and yield its tab."""
    program, profile = needs.program("firefox-esr"), home / "profile"
    profile.mkdir(parents=True)
    lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in PREFERENCES.items()]
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    env = {"PATH": os.environ["PATH"], "HOME": str(home), **NO_NETWORK, **SCREEN}
    with ExitStack() as held:
        log = home / "firefox.log"
        output = held.enter_context(log.open("wb"))
        process = held.enter_context(subprocess.Popen(command, env=env, stderr=output))
        held.callback(process.kill)
        announcement = profile / "MarionetteActivePort"
        port = until(lambda: announcement.exists() and announcement.read_text(), PATIENCE)
        driver = Marionette(port=int(port))
        driver.start_session({"strictFileInteractability": False})  # the chooser is hidden
        held.callback(driver.delete_session, send_request=False)
        yield Tab(driver, log)
