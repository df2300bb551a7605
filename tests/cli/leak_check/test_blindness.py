import pytest

from ddms_server.cli.gates.accepted_leaks import AcceptedLeaks
from ddms_server.cli.leak_check.blindness import doubted_if_blind
from ddms_server.heap.results import Diff


@pytest.mark.parametrize(
    ("unseen", "gain", "ignored", "verdict"),
    [
        (["malloc", "other"], 30 << 20, [], "unknown"),
        (["malloc", "other"], 30 << 20, ["Shop.CACHE"], "unknown"),
        (["malloc", "other"], 30 << 20, ["malloc"], "steady"),
        (["malloc", "other"], 4096, [], "steady"),
        ([], 30 << 20, [], "steady"),
    ],
)
def test_a_gain_that_was_not_looked_into_is_no_pass(unseen, gain, ignored, verdict):
    facts = {"unseen_parts": unseen, "process_bytes_delta": gain, "verdict": "steady"}
    diff = doubted_if_blind(
        Diff(False, 0, 0, ["v8"] * 3, [], **facts), AcceptedLeaks(ignored, None)
    )
    assert diff.verdict == verdict
    assert ("--ignore malloc" in diff.verdict_text) == (verdict == "unknown")
