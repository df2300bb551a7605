"""How a line of source is shown."""

from ddms_server.heap.holders.shown_lines import LONGEST_TEXT, shown_text


def test_a_line_that_is_cut_says_so():
    assert shown_text("    " + "x" * LONGEST_TEXT) == "x" * LONGEST_TEXT
    assert shown_text("x" * (LONGEST_TEXT + 1)) == "x" * (LONGEST_TEXT - 3) + "..."
