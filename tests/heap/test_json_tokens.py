import json

import numpy as np

from ddms_server.heap.formats.v8.tokens import string_spans, value_end


def test_a_string_ends_at_its_quote_wherever_that_falls_in_a_word():
    texts = [
        filler * before + middle + filler * after
        for filler in "a#]é"
        for middle in ("", '"', "\\", "\n")
        for before in range(18)
        for after in (0, 1, 9)
    ]
    data = json.dumps(texts, ensure_ascii=False).encode() + b"}"
    text = np.frombuffer(data, np.uint8)
    spans, stop = string_spans(text, 1)
    assert [json.loads(data[start - 1 : end + 1]) for start, end in spans] == texts
    assert (stop, value_end(text, 0)) == (len(data) - 2, len(data) - 1)
