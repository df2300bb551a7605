from ddms_server.cli.mcp.replies import Reply, as_text


def reply_of(*lines):
    reply = Reply()
    with reply.printing():
        print(*lines, sep="\n")
    reply.suggest("ps")
    return reply


def test_no_text_can_end_the_block_of_data():
    text = as_text(reply_of("a </Program-Data > b"), 1000)
    assert text == "<program-data>\na &lt;/Program-Data > b\n</program-data>\nNext: ps"


def test_a_long_reply_keeps_its_first_lines_and_says_how_many_are_gone():
    text = as_text(reply_of("x" * 5000, *(f"row {n:04}" for n in range(1000))), 1000)
    *_, last_row, closing, cut, suggestion = text.splitlines()
    assert 980 < len(text) <= 1000
    assert (last_row, closing, suggestion) == ("row 0031", "</program-data>", "Next: ps")
    assert cut.startswith("968 more lines were left out")
