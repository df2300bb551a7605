"""Where `show` and `threads` say that a JVM's classes and frames are."""

from pathlib import Path

from ddms_server.heap import Heap

SOURCE = Path(__file__).parents[2] / "Values.java"
LINES = SOURCE.read_text(encoding="utf-8").splitlines()


def test_a_class_is_at_its_keyword(values):
    with Heap(values, code=SOURCE) as heap:
        place = heap.show("Values").place
        assert heap.show("java.lang.String").place is None
    assert place.file == str(SOURCE)
    assert "class Values" in LINES[place.line - 1]


def test_the_programs_frames_have_their_file(values):
    with Heap(values, code=SOURCE) as heap:
        frames = [frame for thread in heap.threads() for frame in thread.frames]
    [main] = (frame for frame in frames if frame.function == "Values.main")
    assert main.place.address == f"{SOURCE}:{main.line}"
