"""The lines that are read for each of the leaks of one Python program."""

import re
import shutil
import zipfile
import zlib
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ddms_server import heap
from ddms_server.heap.answers.findings.lines import LineFinder
from ddms_server.heap.answers.sighted_lines import sighted_lines
from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.objects.interface import Ref
from ddms_server.model.lines import Line
from ddms_server.model.sightings import Sightings
from tests.support.planted import Dumper

SHOP = Path(__file__).with_name("shop")
KEEPER = "kept = []\n\n\ndef keep(data):\n    kept.append(data)  # {}\n"
MARKS = [
    (leak, kind, (path.name, number))
    for path in SHOP.rglob("*.py")
    for number, line in enumerate(path.read_text().splitlines(), 1)
    for kind, leak in re.findall(r"# (adds|removes|spares): (\w+)", line)
]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = shutil.copytree(SHOP, tmp_path_factory.mktemp("lines") / "shop")
    accents = "# coding: latin-1\n" + KEEPER.format("déjà vu")
    (folder / "accents.py").write_bytes(accents.replace("\n", "\r\n").encode("latin-1"))
    with zipfile.ZipFile(folder / "plugins.zip", "w") as archive:
        archive.writestr("zipped.py", KEEPER.format("packed"))
    return folder


@pytest.fixture(scope="module")
def owners(program):
    dumper = Dumper(program.parent)
    try:
        with heap.Heap(dumper.python("shop", program / "main.py")) as opened:
            yield opened._owners()
    finally:
        dumper.close()


@pytest.fixture(scope="module")
def routes(owners):
    """The route of each length of the program's bytes, which are all zero."""
    objects, found = owners.objects, {}
    for route, node in enumerate(owners.routes.largest.tolist()):
        if owners.routes.counts[route] >= 20 and objects.class_name(node) == "builtins.bytes":
            data = objects.elements(objects.field(Ref(node), "value"))
            if not data.any():
                found[len(data)] = route
    return found


@pytest.fixture(scope="module")
def finder(owners):
    return LineFinder(owners, CodeFiles())


@pytest.fixture(scope="module")
def lines_of(routes, finder):
    def read(leak, finder=finder):
        return finder.lines(finder.lead_to(routes[length_of(leak)]))

    return read


@pytest.fixture
def moved(program, tmp_path):
    """The program's folder, as if it had been copied from another machine."""
    yield program.rename(tmp_path / "copy")
    (tmp_path / "copy").rename(program)


def length_of(leak):
    return 1000 + zlib.crc32(leak.encode()) % 4000


def places(lines, kind):
    return {(Path(each.file).name, each.line) for each in lines if each.kind == kind}


@pytest.mark.parametrize("leak", sorted({leak for leak, _, _ in MARKS}))
def test_the_lines_that_add_come_first(lines_of, leak):
    def marked(kind):
        return {place for *what, place in MARKS if what == [leak, kind]}

    lines = lines_of(leak)
    assert marked("adds") <= places(lines[:3], "adds")
    assert marked("removes") == places(lines, "removes")
    assert not marked("spares") & places(lines, "adds")


def test_a_propertys_cache_is_held_by_the_propertys_own_name(routes, finder):
    links = finder.lead_to(routes[length_of("cached_property")]).links
    holders = [str(link.holder.term) for link in links if link.holder]
    assert "Parcel.stamps" in holders and "property.fget" not in holders


def test_a_librarys_line_leads_to_the_programs_call(lines_of):
    first = lines_of("signal")[0]
    assert first.function == "Signal._keep"
    assert [each.function for each in first.callers] == ["Signal.connect", "use_library"]


def test_a_line_that_only_leads_to_another_is_not_counted(routes, finder, lines_of):
    lines = lines_of("signal")
    probe = finder.probe_of(finder.lead_to(routes[length_of("signal")]), lines)
    assert "use_library" in [each.function for each in lines]
    assert [each.function for each in probe.lines if each.kind == "adds"] == ["Signal._keep"]


def test_source_is_read_in_its_encoding_and_from_an_archive(lines_of, program):
    assert lines_of("encoded")[0].text == "kept.append(data)  # déjà vu"
    assert lines_of("zipped")[0].address == f"{program / 'plugins.zip' / 'zipped.py'}:5"


def test_missing_source_is_told_of_and_can_be_named(owners, lines_of, moved):
    files = CodeFiles()
    assert lines_of("attribute", LineFinder(owners, files)) == []
    assert ["--code" in note for note in files.notes] == [True]
    named = LineFinder(owners, CodeFiles([moved]))
    assert lines_of("attribute", named)[0].file == str(moved / "main.py")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import asyncio\n", "import asyncio\n\n"),
        ("    local = []\n", "    local = []\n    # in the last function\n"),
        ("    local = []\n", "    local = []\n    print()\n"),
        ("self.items.append(load", "self.items.remove(load"),
        ("at_top = []\n", "\nat_top = []\n"),
        ('append(load("attribute', 'append(load("attrition'),
        ("% 4000", "% 5000"),
    ],
)
def test_a_changed_file_gives_no_line(owners, lines_of, moved, tmp_path, old, new):
    changed = tmp_path / "main.py"
    changed.write_text((moved / "main.py").read_text().replace(old, new))
    files = CodeFiles([changed])
    assert lines_of("attribute", LineFinder(owners, files)) == []
    assert any(f"{changed} is not the code that ran" in note for note in files.notes)


def test_a_cut_dump_does_not_blame_a_file(owners, lines_of, moved, tmp_path, monkeypatch):
    """The lack of some code objects is simulated, by a file that does not fit the others."""
    monkeypatch.setattr(owners.objects, "is_partial", True)
    (unproven := tmp_path / "main.py").write_text("\n" + (moved / "main.py").read_text())
    files = CodeFiles([unproven])
    assert lines_of("attribute", LineFinder(owners, files)) == []
    assert "is partial" in str(files.notes) and "not the code that ran" not in str(files.notes)


def test_a_copy_that_differs_from_the_programs_own_file_is_passed_over(
    owners, lines_of, program, tmp_path, monkeypatch
):
    monkeypatch.setattr(CodeFiles, "predates_process", lambda *_: True)
    (tmp_path / "main.py").write_text((program / "main.py").read_text().replace("00 + ", "00 - "))
    finder = LineFinder(owners, CodeFiles([tmp_path]))
    assert lines_of("attribute", finder)[0].file == str(program / "main.py")


@pytest.mark.parametrize("is_named", [False, True])
def test_a_file_written_since_the_start_gives_no_line(owners, lines_of, program, is_named):
    facts = owners.objects.index.dump.facts
    earlier = replace(facts, start_time=datetime(2001, 1, 1, tzinfo=UTC))
    files = CodeFiles([program / ".." / "shop"] if is_named else [], earlier)
    assert lines_of("attribute", LineFinder(owners, files)) == []
    assert any("main.py was written after the program started" in note for note in files.notes)
    seen = Sightings([lines_of("attribute")[0]], seconds=1)
    assert sighted_lines(owners, files, [seen])[0].lines == []


def test_only_a_file_that_the_program_loaded_is_quoted(owners, program, tmp_path, monkeypatch):
    monkeypatch.setattr(CodeFiles, "predates_process", lambda *_: True)
    (secret := tmp_path / "credentials").write_text("password = 'opal'\n")
    lines = [Line(str(file), 1, "<module>", kind="adds") for file in (secret, program / "store.py")]
    seen = Sightings(lines, seconds=1)
    [shown] = sighted_lines(owners, CodeFiles(), [seen])
    assert [bool(each.text) for each in shown.lines] == [False, True]
