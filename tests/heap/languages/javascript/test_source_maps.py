"""Answers about a minified program. Node runs it once, and each test gives it other files."""

import base64
import json
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from ddms_server.heap import Heap, histogram
from ddms_server.model.errors import InvalidRequest
from ddms_server.model.lines import Place
from tests.support import needs
from tests.support.bundles import as_written, minified

SHOP = """\
// Nothing is ever taken out. 😀
class Order~t {
  constructor(note~e) { this.note = note~e; this.lines = new Array(900).fill(0.5); }
}
const orders~e = new Map();
function remember~r(id~n) {
  orders~e.set(id~n, new Order~t("😀" + id~n));
}
function makeAudit~n(label~t) {
  const trail~e = [label~t];
  return function (entry~r) {
    let unshared~e = entry~r;
    return () => unshared~e;
  }, function (entry~r) { trail~e.push(entry~r); };
}
function makeReader~a() {
  let size~e = 1;
  size~e++;
  return () => globalThis;
}
globalThis.kept = [remember~r, makeAudit~n("audit"), makeReader~a(), memoize~o];
for (let id~e = 0; id~e < 400; id~e++) { remember~r(id~e); memoize~o(id~e); }
require("v8").writeHeapSnapshot(process.argv[2]);
"""
MEMO = """\
const memos~i = [];
function memoize~o(key~e) { memos~i.push(new Array(400).fill(key~e + 0.5)); }
"""
SOURCES = {"../node_modules/memo/index.js": MEMO, "../src/shop.ts": SHOP}
SCRIPT, MAP = minified(SOURCES)
COMMENT = "\n//# sourceMappingURL=app.js.map\n"


class Project(NamedTuple):
    folder: Path
    dump: Path
    orders: str  # the id of that Map

    @property
    def source(self):
        return self.folder / "src/shop.ts"

    def write_map(self, data=MAP, at="dist/app.js.map"):
        (self.folder / at).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / at).write_text(json.dumps(data))
        return self.folder / at

    def holding(self, **options):
        """Return the finding for the Map, and the notes that come with it."""
        with Heap(self.dump, **options) as heap:
            found = heap.why(self.orders)
        return found[0], found.notes

    def place_of(self, function, **options):
        with Heap(self.dump, **options) as heap:
            return heap.show(function).place


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    script, dump = folder / "dist/app.js", folder / "app.heapsnapshot"
    script.parent.mkdir()
    script.write_text(SCRIPT + COMMENT, encoding="utf-8")
    subprocess.run([needs.program("node"), script, dump], check=True, capture_output=True)
    with Heap(dump) as heap:
        return Project(folder, dump, orders=heap.objects("Map", top=1)[0].id)


@pytest.fixture
def project(ran):
    """The program with its source, and with no map."""
    ran.source.parent.mkdir(exist_ok=True)
    ran.source.write_text(as_written(SHOP), encoding="utf-8")
    yield ran
    for path in ran.folder.rglob("*.map"):
        path.unlink()


def test_findings_follow_a_map_that_appears(project):
    with Heap(project.dump) as heap:
        built = heap.analyze().suspects[0]
        assert (built.name, built.summary) == ("e", "400 t, in 1 Map")
        project.write_map()
        own, library = heap.analyze().suspects[:2]
    assert own.short_path == "orders in shop.ts -> Map -> Order"
    assert own.path[-1].via == "orders"
    assert library.name == "memos (memo)"
    adding = own.lines[0]
    assert (adding.address, adding.function) == (f"{project.source}:7", "remember")
    assert adding.text == 'orders.set(id, new Order("😀" + id));'


def test_with_no_map_a_long_line_has_its_column(project):
    column = len(SCRIPT[: SCRIPT.index("(n){e.set")]) + 1
    assert project.place_of("r") == Place(
        str(project.folder / "dist/app.js"), 1, "r", column=column
    )


def test_the_user_is_told_of_a_missing_map(project):
    assert "its source map is not here" in project.holding()[1][0]


def test_functions_and_classes_are_asked_for_by_their_own_names(project):
    project.write_map()
    with Heap(project.dump) as heap:
        assert heap.show("remember").place == Place(str(project.source), 6, "remember")
        [group] = heap.why("Order")
        assert group.instances == heap.objects("Order", top=1).total == 400
        assert "Order" in [row.name for row in heap.show(project.orders).holds]
        assert group.class_place == Place(str(project.source), 3, "Order")


def test_namesakes_are_told_apart_by_their_scopes(project):
    project.write_map()
    with Heap(project.dump) as heap:
        [kept] = (each for each in heap.show("remember").referrers if each.class_ == "Array")
        _, audit, reader, _ = (each.value for each in heap.show(kept).entries)

        def captured(function):
            [context] = (each for each in heap.show(function).fields if each.name == "<context>")
            return {each.name for each in heap.show(context).fields}

        assert "trail" in captured(audit)
        assert "orders" in captured(reader)
        assert "size" not in captured(reader)


def test_a_holder_that_is_only_moved_keeps_its_identity(project):
    before, _ = project.holding()
    unrenamed = {url: marked.replace("orders~e", "e") for url, marked in SOURCES.items()}
    project.source.write_text(as_written(unrenamed["../src/shop.ts"]), encoding="utf-8")
    project.write_map(minified(unrenamed)[1])
    after, _ = project.holding()
    assert (after.how, after.identity) == ("a variable of shop.ts", before.identity)


@pytest.mark.parametrize(
    "change",
    [
        {"sources": ["../node_modules/memo/index.js", "shop.ts"], "sourceRoot": "../src/"},
        {
            "sources": [
                "webpack://shop/./node_modules/memo/index.js",
                "webpack://shop/./src/shop.ts",
            ]
        },
        {"sourcesContent": None},
    ],
)
def test_sources_are_found_however_they_are_named(project, change):
    project.write_map(MAP | change)
    assert project.place_of("remember").address == f"{project.source}:6"


def test_a_source_may_be_a_file_url_with_other_line_ends(project):
    project.write_map(MAP | {"sources": ["memo.js", project.source.as_uri()]})
    project.source.write_text(as_written(SHOP), encoding="utf-8-sig", newline="\r\n")
    assert project.place_of("remember").address == f"{project.source}:6"


def test_a_source_that_is_not_here_is_named_as_in_the_map(project):
    project.write_map(MAP | {"sources": ["memo.js", "webpack://shop/./app/shop.ts?3f"]})
    project.source.unlink()
    assert project.place_of("remember").address == "app/shop.ts:6"


@pytest.mark.parametrize("contents", [MAP["sourcesContent"], None])
def test_no_line_is_given_from_a_source_that_was_edited(project, contents):
    project.write_map(MAP | {"sourcesContent": contents})
    project.source.write_text("// new\n" + as_written(SHOP), encoding="utf-8")
    found, notes = project.holding()
    assert (found.name, found.how) == ("orders", "a variable of app.js")
    assert "shop.ts has changed since app.js.map was built" in notes[0]
    assert project.place_of("remember").file.endswith("app.js")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (minified(SOURCES | {"../src/shop.ts": "let extra~q;\n" + SHOP})[1], "of another build"),
        (MAP | {"mappings": "?"}, "no digit"),
    ],
)
def test_a_stale_or_damaged_map_is_not_used(project, data, words):
    project.write_map(data)
    found, notes = project.holding()
    assert found.name == "e"
    assert words in notes[0]


@pytest.mark.parametrize(
    ("at", "given"), [("maps/deep/app.js.map", "maps"), ("maps/other.map", "maps/other.map")]
)
def test_a_map_may_be_given(project, at, given):
    project.write_map(at=at)
    assert project.holding(mapping=project.folder / given)[0].name == "orders"
    assert project.holding()[0].name == "e"


def test_a_mapping_of_the_wrong_sort_is_refused(project, tmp_path):
    r8, not_a_map = tmp_path / "mapping.txt", project.write_map({"name": "shop"}, at="a.map")
    r8.write_text("a.B -> a.a:\n")
    with pytest.raises(InvalidRequest, match="applies only to HPROF"):
        histogram(project.dump, mapping=r8)
    with pytest.raises(InvalidRequest, match="is no source map: it has no 'version'"):
        project.holding(mapping=not_a_map)
    assert "No source map at" in project.holding(mapping=tmp_path)[1][0]


def test_a_map_cannot_have_a_file_quoted_that_is_no_source(project):
    other = project.folder / "secrets.txt"
    other.write_text(as_written(SHOP), encoding="utf-8")
    project.write_map(MAP | {"sources": ["memo.js", "../secrets.txt"], "sourcesContent": None})
    assert project.place_of("remember").file == "../secrets.txt"


def test_an_inline_map_is_read(tmp_path):
    script, dump = tmp_path / "app.js", tmp_path / "app.heapsnapshot"
    data = base64.b64encode(json.dumps(MAP).encode()).decode()
    comment = f"\n//# sourceMappingURL=data:application/json;charset=utf-8;base64,{data}"
    script.write_text(SCRIPT + comment, encoding="utf-8")
    subprocess.run([needs.program("node"), script, dump], check=True, capture_output=True)
    with Heap(dump) as heap:
        assert heap.show("remember").place == Place("../src/shop.ts", 6, "remember")
