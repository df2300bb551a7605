"""Telling the code that ran from other texts, by what a snapshot has of it."""

import pytest

from ddms_server.heap.languages.javascript.lines.proof import Function, Imprint
from ddms_server.heap.languages.javascript.lines.script_text import ScriptText

TEXT = "#!/usr/bin/env node\r\nlet a;\r\n/* \N{GRINNING FACE} */ function keep(x) {}\r\n// the end"
UNITS = len(TEXT) + 1  # since the face takes two
IMPRINT = Imprint(
    "/app/a.js",
    beginning=TEXT[:25],
    is_whole=False,
    size=16 + 2 * UNITS,
    functions=[Function("keep", line=2, column=22)],
)


def test_the_text_that_ran_fits():
    assert IMPRINT.fits(ScriptText("a.js", TEXT))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("node", "deno"),
        ("the end", "a longer ending"),
        ("keep", "drop"),
        ("a;\r\n", "a\n\n\n"),
        ("*/ function keep(x) ", "*/  function keep(x)"),
    ],
)
def test_an_edited_text_does_not(old, new):
    assert not IMPRINT.fits(ScriptText("a.js", TEXT.replace(old, new)))


def test_a_text_is_not_proven_by_nothing():
    assert not Imprint("a.js", "", False, None, []).fits(ScriptText("a.js", TEXT))


def test_typescript_fits_the_code_from_which_node_has_stripped_its_types():
    written = ScriptText("/a.ts", "function keep(x: number): void { seen.push(x) }\n")
    ran = "function keep(x        )       { seen.push(x) }\n\n\n//# sourceURL=/a.ts"
    imprint = Imprint("/a.ts", ran, False, 16 + len(ran), [Function("keep", 0, 13)])
    assert imprint.fits(written)
    assert not imprint.fits(ScriptText("/a.ts", written.text.replace("seen", "kept")))
