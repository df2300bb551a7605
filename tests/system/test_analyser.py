"""Reading what an analyser writes."""

import pytest

from ddms_server import NotFound
from ddms_server.system.analyser import ReplyReader, ending

ANSWER = b'{"stage": "reading"}\n{"total": 2, "size": 6}\n[1,\n2]'
FAILURE = b'{"stage": "answering"}\n{"error": "no class", "code": "not_found"}\n'


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_any_split_gives_the_same_stages_and_replies(size):
    reader, stages = ReplyReader(), []

    def reply_in(output):
        pieces = [output[start : start + size] for start in range(0, len(output), size)]
        *unfinished, reply = [reader.feed(piece, stages.append) for piece in pieces]
        assert not any(unfinished)
        return reply.or_error()

    assert reply_in(ANSWER) == ({"total": 2}, b"[1,\n2]")
    assert isinstance(reply_in(FAILURE), NotFound)
    assert stages == ["reading", "answering"]


def test_only_the_kernels_signal_suggests_a_lack_of_memory():
    assert ending(-9) == "was killed by signal 9, perhaps for lack of memory"
    assert ending(-15) == "was killed by signal 15"
