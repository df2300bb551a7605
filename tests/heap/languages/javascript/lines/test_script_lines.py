"""The lines of a program with many leaks, which are marked in its source by comments."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from ddms_server.heap.answers.findings.lines import LineFinder
from ddms_server.heap.answers.sighted_lines import sighted_lines
from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.languages.opening import open_owners
from ddms_server.model.holder_names import Term
from ddms_server.model.lines import Place
from ddms_server.model.sightings import Sightings
from tests.support import needs

PROGRAM = Path(__file__).with_name("program")
SOURCE = "".join(path.read_text() for path in sorted(PROGRAM.rglob("*.*js")))
LEAKS = re.findall(r"// adds: ([a-z]\w+)", SOURCE)


class Leaks:
    def __init__(self, folder, code=()):
        self.files = CodeFiles(code)
        self._owners = open_owners(IndexedDump(folder / "leaks.heapsnapshot"), self.files)
        self.objects = self._owners.objects
        self._finder = LineFinder(self._owners, self.files)

    def shown(self, seen):
        """Return the lines to show for one that a watch has seen."""
        [sightings] = sighted_lines(self._owners, self.files, [Sightings([seen], seconds=1)])
        return sightings.lines

    def lines(self, leak):
        return self._finder.lines(self.lead(leak))

    def lead(self, leak):
        """Return the lead to whatever holds most of the strings with a leak's name."""
        nodes, routes = self.objects.nodes, self._owners.routes
        strings = nodes.of_type("string")
        of_its_size = strings[abs(nodes.tables.own_sizes[strings] - 116) <= 4].tolist()
        marked = [each for each in of_its_size if nodes.name(each).startswith(f"leak {leak} ")]
        route = max(map(routes.route_of, marked), key=routes.counts.__getitem__)
        return self._finder.lead_to(route)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(PROGRAM, tmp_path_factory.mktemp("lines") / "the app")
    (folder / "packages").rename(folder / "node_modules")
    subprocess.run([needs.program("node"), "main.js", "leaks.heapsnapshot"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def leaks(folder):
    return Leaks(folder)


@pytest.fixture
def edited(folder, monkeypatch):
    """Make `main.js` seem to have been written after the dump."""
    later = {folder / "main.js": 2, folder / "leaks.heapsnapshot": 1}
    sources = "ddms_server.heap.languages.javascript.lines.sources"
    monkeypatch.setattr(f"{sources}._time_of", lambda path: later.get(path, 0))


def marks_of(lines):
    return [(each.kind, each.text.partition("// ")[2]) for each in lines]


@pytest.mark.parametrize("leak", LEAKS)
def test_the_line_that_adds_is_among_the_first_two(leaks, leak):
    marks = marks_of(leaks.lines(leak))
    assert ("adds", f"adds: {leak}") in marks[:2]
    assert not [mark for _, mark in marks if mark == "never"]
    assert {mark for kind, mark in marks if kind == "adds"} <= {
        "",
        f"adds: {leak}",
        f"calls: {leak}",
    }


def test_a_line_has_its_place_and_function(leaks, folder):
    adding, calling, removing = leaks.lines("sameField")[:3]
    source = (folder / "main.js").read_text().splitlines()
    assert (adding.file, adding.function, adding.column) == (
        str(folder / "main.js"),
        "receive",
        None,
    )
    assert source[adding.line - 1].strip() == adding.text
    assert (calling.kind, calling.through) == ("adds", "receive")
    assert marks_of([removing]) == [("removes", "removes: sameField")]


def test_a_librarys_line_is_followed_by_the_programs_call(leaks):
    inside, outside = leaks.lines("library")[:2]
    assert marks_of([outside]) == [("adds", "calls: library")]
    assert [each.function for each in inside.callers] == ["create", "library"]
    assert inside.callers[-1].address == outside.address


def test_the_programs_call_is_found_from_a_librarys_dependency(leaks):
    assert ("uses", "calls: dependency") in marks_of(leaks.lines("dependency"))[:3]


def test_a_weak_maps_value_is_a_holder_beside_its_key(leaks):
    holders = [link.holder.term for link in leaks.lead("weakValue").links if link.holder]
    assert Term("WeakMap value", "runtime") in holders


def test_the_line_that_makes_a_link_comes_before_those_that_set_the_head(leaks):
    assert marks_of(leaks.lines("madeLink"))[0] == ("allocates", "makes: madeLink")


def test_a_transpiled_constructor_removes_nothing(leaks):
    assert "removes" not in [each.kind for each in leaks.lines("prototype")]


def test_a_store_at_a_fixed_index_does_not_add(leaks):
    kinds = {each.text: each.kind for each in leaks.lines("fixedSlot")}
    assert kinds["slots[0] = 'first';"] == "uses"


def test_a_copy_of_the_code_is_read_where_it_is_named(folder, tmp_path):
    copy = Path(shutil.copy(folder / "main.js", tmp_path))
    assert Leaks(folder, code=[tmp_path]).lines("shadowed")[0].file == str(copy)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\nclass Inbox", "\n\nclass Inbox"),
        ("  list.push(item)", "  list.fill(item)"),
        ("source.on('resize'", "source.on('scroll'"),
    ],
)
def test_an_edited_copy_is_passed_over(folder, tmp_path, old, new):
    text = (folder / "main.js").read_text()
    (tmp_path / "main.js").write_text(text.replace(old, new))
    assert Leaks(folder, code=[tmp_path]).lines("shadowed")[0].file == str(folder / "main.js")


def test_a_file_that_was_written_after_the_dump_gives_a_note_and_no_lines(folder, edited):
    leaks = Leaks(folder)
    assert leaks.lines("shadowed") == []
    [note] = leaks.files.notes
    assert note.startswith(f"{folder / 'main.js'} has changed since the program loaded it")


def test_a_line_that_was_seen_in_a_changed_file_is_left_out(folder, edited):
    library = str(folder / "node_modules/registry/index.js")
    caller = Place(str(folder / "main.js"), 150, "library", column=5)
    seen = Place(library, 5, "enrol", column=12).as_line("adds", count=7, callers=[caller])
    [line] = Leaks(folder).shown(seen)
    assert (line.address, line.callers) == (f"{library}:5", [])


def test_of_a_script_that_a_loader_compiled_only_the_written_lines_are_shown(tmp_path):
    (tmp_path / "shop.ts").write_text("type Id = number;\n\nconst sell = (id: Id) => id;\n")
    compiled = "globalThis.sell = function sell(id) { return id; }"
    script = f"""
        const file = path.resolve("shop.ts");
        fs.readFileSync(file);
        vm.runInThisContext({compiled!r}, file);
        v8.writeHeapSnapshot("leaks.heapsnapshot");
    """
    subprocess.run([needs.program("node"), "-e", script], cwd=tmp_path, check=True)
    leaks, file = Leaks(tmp_path), str(tmp_path / "shop.ts")
    [function] = leaks.objects.named("Function sell")
    place = leaks.objects.place_of(function)
    assert (place.file, place.line) == (file, None)
    assert leaks.shown(Place(file, 1, "sell", column=9).as_line("adds", count=1)) == []
    [line] = leaks.shown(Place(file, 3, "sell").as_line("adds", count=1))
    assert (line.line, line.text) == (3, "const sell = (id: Id) => id;")
