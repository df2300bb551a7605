"""Flight recordings that are built by hand. Real ones are read in `tests/runtimes/jvm`."""

import pytest

from protocol import ProtocolError
from protocol.jfr_samples import Frame, Sample, samples_in, source_name
from tests.support.flight_recordings import TYPES, recording


def test_the_samples_of_all_chunks_are_counted():
    assert samples_in(recording() * 2) == {Sample("int[]", (Frame("a.B", "run", 7),)): 2}


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"JAVA PROFILE", "no chunk"),
        (recording()[:-1], "cut short"),
        (recording(TYPES | {"Symbol": [("string", "Symbol", {})]}), "contains itself"),
    ],
    ids=["foreign", "cut", "endless"],
)
def test_what_is_no_whole_recording_is_refused(data, reason):
    with pytest.raises(ProtocolError, match=reason):
        samples_in(data)


def test_classes_are_named_as_in_a_dump():
    names = ["a/B$C", "[[J", "[La/B;", "La/B;", "B"]
    assert list(map(source_name, names)) == ["a.B$C", "long[][]", "a.B[]", "a.B", "B"]
