"""A Python dump carries the process's own figure. These dumps are made up, to choose it."""

import pytest

from ddms_server import heap
from tests.support.art import Art

MIB = 1 << 20
HELD = 24 + 1000


@pytest.fixture
def dump_of(tmp_path):
    def make(process_bytes, omitted_bytes=None):
        art, figures = Art(), {"process_bytes": process_bytes, "omitted_bytes": omitted_bytes}
        statics = {name: ("J", value) for name, value in figures.items() if value is not None}
        art.define("ddms.PythonHeap", statics=statics)
        art.root(art.bytes(bytes(1000)))
        return art.save(tmp_path / f"{process_bytes}-{omitted_bytes}.hprof")

    return make


@pytest.mark.parametrize(
    ("written", "process", "unexplained", "has_note"),
    [
        (None, None, None, False),
        (0, None, None, False),
        (100, 100, 0, False),
        (40 * MIB, 40 * MIB, 40 * MIB - HELD, False),
        (300 * MIB, 300 * MIB, 300 * MIB - HELD, True),
    ],
)
def test_the_figures_survive_redaction(dump_of, tmp_path, written, process, unexplained, has_note):
    heap.export(dump_of(written), tmp_path / "redacted", redact=True)
    for result in (heap.histogram(dump_of(written)), heap.Heap(tmp_path / "redacted").analyze()):
        shown = result.to_json()
        assert (shown["process_bytes"], shown["unexplained_bytes"]) == (process, unexplained)
        assert shown["suspicious_bytes"] == (unexplained if has_note else 0)
        assert shown["part_titles"]["byte[]"] == "(contents of str and bytes)"
        assert ["ddms native" in note for note in result.notes] == [True] * has_note


@pytest.mark.parametrize(("process", "suspicious"), [(1000 * MIB, 0), (250 * MIB, 100 * MIB)])
def test_much_is_at_least_a_third_of_the_process(process, suspicious):
    figures = {"process_bytes": process, "unexplained_bytes": 100 * MIB}
    result = heap.Histogram("python", False, 1, {}, process - 100 * MIB, {}, [], **figures)
    assert result.suspicious_bytes == suspicious


@pytest.mark.parametrize(
    ("before", "after", "growth"),
    [
        (20 * MIB, 22 * MIB, 0),
        (20 * MIB, 30 * MIB, 10 * MIB),
        (20 * MIB, 320 * MIB, 300 * MIB),
        (300 * MIB, 310 * MIB, 10 * MIB),
        (300 * MIB, 200 * MIB, 0),
        (None, 300 * MIB, 300 * MIB - HELD),
        (300 * MIB, None, None),
    ],
)
def test_unexplained_growth(dump_of, before, after, growth):
    assert heap.diff(dump_of(before), dump_of(after)).unexplained_growth_bytes == growth


def test_no_gate_passes_because_memory_is_unexplained(dump_of, ddms):
    small, large = dump_of(20 * MIB), dump_of(320 * MIB)
    ddms("analyze", small, "--max-bytes", "1MiB")
    ddms("analyze", large, "--max-bytes", "321MiB")
    said = ddms("analyze", large, "--max-bytes", "100MiB", status=3).stderr
    assert "320.0 MiB more that the dump does not explain" in said
    ddms("diff", small, large, "--max-growth", "301MiB")
    said = ddms("diff", small, large, "--max-growth", "100MiB", status=3).stderr
    assert "gained 300.0 MiB that the dumps do not explain" in said


@pytest.mark.parametrize("process", [None, 30 * MIB])
def test_data_that_did_not_fit_in_the_dump_counts_however_little(dump_of, ddms, tmp_path, process):
    before, after = dump_of(process and 10 * MIB, 0), tmp_path / "redacted"
    heap.export(dump_of(process, 20 * MIB), after, redact=True)
    assert "20.0 MiB of raw data was left out" in heap.histogram(after).notes[0]
    ddms("analyze", after, "--max-bytes", "21MiB")
    ddms("analyze", after, "--max-bytes", "19MiB", status=3)
    ddms("diff", before, after, "--max-growth", "21MiB")
    ddms("diff", before, after, "--max-growth", "19MiB", status=3)
