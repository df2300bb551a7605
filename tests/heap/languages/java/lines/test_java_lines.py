"""Lines from the class files of a real JVM's program."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from ddms_server import heap
from ddms_server.heap.languages.java.lines.code.recorded import Location, location_of
from ddms_server.model.class_checksums import checksum_of, packed
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.model.values import now
from protocol import trailer
from tests.support import needs
from tests.support.jvm import QUICK_JIT, javac

HERE = Path(__file__).parent
SHOP, BUS = "com/acme/Shop.class", "org/apache/tiny/BaseBus.class"


def dumps_in(project):
    return [project / "before.hprof", project / "after.hprof"]


def zipped(path, entries, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as jar:
        for name, data in entries.items():
            jar.writestr(name, data)
    return path


def entries_of(folder, package):
    return {
        str(p.relative_to(folder)): p.read_bytes() for p in folder.glob(f"{package}/**/*.class")
    }


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A Maven project that has run from its classes, with a library's jar, and left dumps."""
    folder = tmp_path_factory.mktemp("project")
    sources, classes = folder / "src/main/java/com/acme", folder / "target/classes"
    sources.mkdir(parents=True)
    shutil.copy(HERE / "Shop.java", sources)
    javac(classes, HERE / "Shop.java", HERE / "Bus.java")
    jar = zipped(folder / "bus.jar", entries_of(classes, "org"))
    shutil.rmtree(classes / "org")
    java = [needs.program("java"), QUICK_JIT, "-cp", f"{classes}{os.pathsep}{jar}"]
    subprocess.run([*java, "com.acme.Shop", *dumps_in(folder)], check=True)
    return folder


@pytest.fixture(scope="module")
def growth(project):
    return compared(project)


@pytest.fixture
def moved(project, growth, tmp_path):
    """A folder to which the code has been moved, as if the dumps came from another machine."""
    kept, copy = tmp_path / "kept", tmp_path / "copy"
    kept.mkdir()
    for name in ("target", "bus.jar"):
        (project / name).rename(kept / name)
    yield shutil.copytree(kept, copy)
    shutil.rmtree(project / "target", ignore_errors=True)
    for path in kept.iterdir():
        path.rename(project / path.name)


def compared(project, *code):
    return heap.diff(*dumps_in(project), code=code)


def lines_of(growth, holder):
    [finding] = (each for each in growth.holders if holder in f"{each.name} {each.short_path}")
    return finding.lines


def marked(comment, file="Shop.java"):
    rows = (HERE / file).read_text().splitlines()
    [number] = (n for n, row in enumerate(rows, start=1) if row.endswith(f"// {comment}"))
    return number


@pytest.mark.parametrize(
    ("holder", "comments"),
    [
        ("CACHE", ["fills the cache"]),
        ("HANDED", ["fills what it is handed", "hands a list over"]),
        ("REFERRED", ["refers to a method"]),
        ("SLOTS", ["fills a slot"]),
        ("LOG", ["appends for its thread"]),
        ("copied", ["fills the copy", "makes a longer copy"]),
        ("STOP", ["waits for either"]),
        ("hooks", ["adds a hook"]),
        ("local of", ["fills a local"]),
    ],
)
def test_the_lines_that_add_come_first_and_no_other_is_said_to(growth, holder, comments):
    lines = lines_of(growth, holder)
    adding = [line for line in lines if line.kind == "adds"]
    assert [line.line for line in adding] == list(map(marked, comments))
    assert lines[: len(adding)] == adding


def test_a_line_has_its_function_its_source_and_its_text(project, growth):
    [line] = (each for each in lines_of(growth, "CACHE") if each.kind == "removes")
    assert Path(line.file) == project / "src/main/java/com/acme/Shop.java"
    assert (line.line, line.function) == (marked("empties the cache"), "Shop.expire")
    assert line.text == "Store.CACHE.remove(key); // empties the cache"


def test_the_line_by_which_a_weak_maps_value_holds_its_key_is_given(growth):
    first = {(line.kind, line.line) for line in lines_of(growth, "NOTES")[:2]}
    assert first == {("adds", marked("fills a weak map")), ("uses", marked("refers to the key"))}


def test_a_librarys_line_is_followed_by_the_call_that_passes_what_piles_up(growth):
    inner, own, *_ = lines_of(growth, "BUS")
    assert inner.address == f"org/apache/tiny/Bus.java:{marked('keeps a listener', 'Bus.java')}"
    calls = [marked("relays a listener", "Bus.java"), marked("subscribes")]
    assert [each.line for each in inner.callers] == calls
    assert (own.line, own.kind, own.through) == (marked("subscribes"), "adds", "Bus.subscribe")


@pytest.mark.parametrize(
    ("holder", "comment"),
    [
        ("METERS", "asks for a timer"),
        ("OPENED", "never closes"),
        ("SYMBOLS", "feeds its thread's library"),
        ("TASKS", "captures what piles up"),
    ],
)
def test_the_programs_likeliest_call_comes_before_its_others(growth, holder, comment):
    own = [line.line for line in lines_of(growth, holder) if line.file.endswith("Shop.java")]
    assert own[0] == marked(comment)


def test_code_that_is_elsewhere_is_asked_for_and_then_found(project, moved):
    without = compared(project)
    assert not any(each.lines for each in without.holders)
    assert any("--code" in note for note in without.notes)
    assert lines_of(compared(project, moved), "BUS")[1].line == marked("subscribes")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_jar_inside_an_archive_is_read(project, moved, method):
    war = zipped(moved / "a.war", {"WEB-INF/lib/b.jar": (moved / "bus.jar").read_bytes()}, method)
    war.write_bytes(b"#!/bin/sh\n" + war.read_bytes())
    assert lines_of(compared(project, war), "BUS")[0].function == "BaseBus.keep"


@pytest.mark.parametrize("damage", ["edited", "cut"])
def test_another_version_of_a_jar_gives_no_line(project, moved, damage):
    jar = moved / "bus.jar"
    with zipfile.ZipFile(jar) as old:
        entries = {name: old.read(name) for name in old.namelist()}
    zipped(jar, entries | {BUS: entries[BUS].replace(b"Bus.java", b"Bux.java")})
    if damage == "cut":
        jar.write_bytes(jar.read_bytes()[:-30])
    found = compared(project, moved)
    assert all(line.file.endswith("Shop.java") for line in lines_of(found, "BUS"))
    assert any(str(jar) in note for note in found.notes)


def test_a_class_that_was_written_since_gives_no_line(project, moved):
    shutil.copytree(moved / "target", project / "target", copy_function=shutil.copy)
    found = compared(project)
    assert not any(each.lines for each in found.holders)
    assert any("has changed since the process started" in note for note in found.notes)


def test_a_copy_whose_fields_differ_gives_no_line(project, moved):
    path = moved / "target/classes" / SHOP
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"SLOTS", b"SPOTS"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert lines_of(compared(project, moved), "HANDED") == []


def test_recorded_checksums_prove_a_late_copy_and_refuse_an_earlier_build(project, moved):
    copy, original = moved / "target/classes", project.resolve() / "target/classes"
    crcs = [checksum_of(name.encode(), data) for name, data in entries_of(copy, "com").items()]
    facts = ProcessFacts(now(), class_folders={str(original): packed(crcs)})
    before, after = dumps_in(project)
    data, with_facts = after.read_bytes(), moved / "after.hprof"
    with_facts.write_bytes(data + trailer.hprof_record(facts.to_text(), data[:100]))

    def found_lines():
        return lines_of(heap.diff(before, with_facts, code=[moved]), "HANDED")

    (copy / SHOP).touch()
    assert found_lines()[0].line == marked("fills what it is handed")
    (copy / SHOP).write_bytes((copy / SHOP).read_bytes().replace(b"Shop.java", b"Shoq.java"))
    os.utime(copy / SHOP, (0, 0))
    assert found_lines() == []


def test_a_source_that_was_edited_is_not_quoted(project, moved):
    (moved / "Shop.java").write_text("\n" + (HERE / "Shop.java").read_text())
    line = lines_of(compared(project, moved), "CACHE")[0]
    assert (line.address, line.text) == (f"com/acme/Shop.java:{marked('fills the cache')}", None)


@pytest.mark.parametrize(
    ("url", "location"),
    [
        ("file:/srv/my%20app/classes/", Location("/srv/my app/classes")),
        ("file:/C:/app/a.jar", Location("C:/app/a.jar")),
        ("jar:file:/a.jar!/", Location("/a.jar")),
        ("jar:file:/a.jar!/BOOT-INF/classes!/", Location("/a.jar", "BOOT-INF/classes")),
        ("jar:nested:/a.jar/!BOOT-INF/lib/b.jar!/", Location("/a.jar", "BOOT-INF/lib/b.jar")),
        ("war:file:/a.war*/WEB-INF/lib/b.jar", Location("/a.war", "WEB-INF/lib/b.jar")),
        ("jrt:/java.sql", None),
    ],
)
def test_the_places_that_loaders_name(url, location):
    assert location_of(url) == location
