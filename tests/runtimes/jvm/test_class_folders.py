"""Which class folders are recorded with a dump."""

import json
import math
import os

import pytest

from ddms_server.local.process import LocalProcess
from ddms_server.model.class_checksums import checksum_of, unpacked
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.model.values import now
from ddms_server.runtimes.jvm import class_folders


@pytest.fixture
def classes(tmp_path):
    folder = tmp_path.resolve() / "größe"
    (folder / "com").mkdir(parents=True)
    (folder / "com/Shop.class").write_bytes(b"code")
    (folder / "com/notes.txt").write_bytes(b"text")
    return folder


def recorded(class_path, start=math.inf):
    with LocalProcess(os.getpid()) as process:
        return class_folders.class_folders(process, str(class_path), start=start)


def test_a_folder_is_recorded_under_its_real_path(classes, monkeypatch):
    monkeypatch.chdir(classes.parent)
    (classes.parent / "current").symlink_to(classes)
    [(path, text)] = recorded("missing:current/com/notes.txt:current").items()
    assert (path, unpacked(text)) == (str(classes), {checksum_of(b"com/Shop.class", b"code")})


def test_one_with_a_class_from_after_the_start_is_not(classes):
    os.utime(classes / "com/Shop.class", (0, 0))
    assert recorded(classes, start=1) == {}


def test_nor_is_one_with_a_pipe_or_a_link(classes):
    os.mkfifo(pipe := classes / "Pipe.class")
    assert recorded(classes) == {}
    pipe.unlink()
    (classes / "org").symlink_to("com")
    assert recorded(classes) == {}


@pytest.mark.parametrize("limit", ["MOST_CHARACTERS", "MOST_NAMES", "MOST_BYTES"])
def test_nor_is_one_that_is_too_large(classes, monkeypatch, limit):
    monkeypatch.setattr(class_folders, limit, 2)
    assert recorded(classes) == {}


@pytest.mark.parametrize("damaged", [{"/a": "AAA="}, {"/a": "?"}, {"/a": 1}, ["/a"]])
def test_facts_with_damaged_checksums_are_not_read(damaged):
    text = ProcessFacts(now(), class_folders={"/a": "AAAAAA=="}).to_text()
    assert ProcessFacts.from_text(text).redacted().class_folders is None
    assert ProcessFacts.from_text(text.replace('{"/a": "AAAAAA=="}', json.dumps(damaged))) is None
