"""Names that come from the dump itself, and so could have been made from data."""

import pytest

from ddms_server.cli.discreet_lines import NO_FILE, discreet_lines
from ddms_server.cli.discretion import discreet_name
from ddms_server.heap.results import Held, Step
from ddms_server.model.lines import Line, Place


@pytest.fixture
def source(tmp_path):
    (file := tmp_path / "shop.py").write_text("class Shop:\n    def add(self): ...\n")
    return str(file)


@pytest.mark.parametrize("function", ["Shop.add", "Shop.add.<locals>.<lambda>", "<module>"])
def test_a_function_that_its_file_spells_is_named(source, function):
    line = Place(source, 2, function).as_line("adds", through=function)
    assert discreet_lines([line], "python") == [line]


@pytest.mark.parametrize("function", ["Zanzibar", "Shop.Zanzibar", "<Zanzibar>"])
def test_any_other_is_not(source, function):
    place, unnamed = Place(source, 2, function), Place(source, 2, "")
    line = place.as_line("adds", through=function, callers=[place], text="source")
    assert discreet_lines([line], "python") == [unnamed.as_line("adds", callers=[unnamed])]


@pytest.mark.parametrize("file", ["https://shop.test/a.js?token=Zanzibar", "data:" + "Z" * 5000])
def test_a_script_that_is_no_file_is_not_named(file):
    line = Place(file, 2, "add").as_line("adds")
    assert discreet_lines([line], "v8") == [Place(NO_FILE, 2, "").as_line("adds")]


def test_a_line_of_a_class_file_needs_no_source():
    line = Place("com/acme/Shop.java", 2, "Shop.add").as_line("adds")
    assert discreet_lines([line], "jvm") == [line]


def test_a_line_of_a_class_that_has_no_file_is_not_named():
    place = Place("Zanzibar.groovy", 2, "Zanzibar.run", is_unverified=True)
    line = Line(**vars(place), kind="adds", evidence="sampled", callers=[place])
    assert "Zanzibar" not in str(discreet_lines([line], "jvm"))


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("Writer.cache in M", "Writer.cache in M"),
        ("Writer.Zanzibar in M", "M"),
        ('Writer.cache["?!"] in M', "M"),
    ],
)
def test_a_holder_keeps_its_name_if_the_redacted_copy_has_its_words(name, shown):
    path = [Step(".writer", "Writer", "0x1", 1), Step(".cache", "Object", "0x2", 1)]
    redacted = Held("0x2", "Object", 8, instances=1, native_bytes=0, path=path, holds=[], name="M")
    assert discreet_name(name, redacted) == shown
