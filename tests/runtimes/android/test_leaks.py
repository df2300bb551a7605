"""The recipe in examples/leaks, with the real adb and a simulated device."""

from pathlib import Path

import pytest

from tests.support.art import Art

RECIPE = Path(__file__).parents[3] / "examples" / "leaks" / "open-and-close.sh"
CART = "com.example.app/.CartActivity"


class CartApp:
    """An app with one screen, which the device's `am start` opens and its `input` closes."""

    def __init__(self, device, folder, *, leaks):
        self.screens, self._leaks, self._folder = 0, leaks, folder
        self._app, self._other_am = device.start_app(), device._run_am
        device._run_am, device._run_input = self._am, self._input

    def _am(self, stream, verb, *arguments):
        if verb != "start":
            self._app.dump = [self._heap()]
            return self._other_am(stream, verb, *arguments)
        if arguments[-1] != CART:
            return "Error type 3\nError: Activity class does not exist.\n"
        self.screens += 1
        return "Status: ok\n"

    def _input(self, stream, *words):
        if words == ("keyevent", "BACK") and not self._leaks:
            self.screens -= 1

    def _heap(self):
        art = Art()
        art.heap("app")
        art.define("com.example.CartActivity", views="L")
        screens = [
            art.new("com.example.CartActivity", views=art.bytes(bytes(20_000)))
            for _ in range(self.screens)
        ]
        art.define("com.example.Bus", statics={"LISTENERS": art.array(*screens)})
        art.root(art.bytes(self._app.pid.to_bytes(4) + len(self._app.device.commands).to_bytes(4)))
        return art.save(self._folder / "app.hprof").read_bytes()


@pytest.mark.parametrize(
    ("leaks", "activity", "status", "words"),
    [
        (True, CART, 3, "Bus.LISTENERS +"),
        (False, CART, 0, "does not leak"),
        (True, "com.example.app/.Misspelt", 1, "does not exist"),
    ],
)
def test_a_screen_is_opened_and_closed(plug_in, ddms, tmp_path, leaks, activity, status, words):
    CartApp(plug_in(30), tmp_path, leaks=leaks)
    done = ddms(
        "leaks", "adb:com.example.app", "--rounds", 4, "--", RECIPE, activity, status=status
    )
    assert words in done.stdout + done.stderr
