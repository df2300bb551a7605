import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from ddms_server.heap.holders.code_files import CodeFiles, are_current, code_roots
from ddms_server.model.errors import NotFound
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.system import proc

NOW, HERE = datetime.now(UTC), proc.file_space_of(Path("/"))


def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("code")
    return path


@pytest.mark.parametrize("recorded", ["/srv/app/shop/util.py", r"C:\srv\app\shop\util.py"])
def test_the_longest_ending_under_a_root_comes_first(tmp_path, recorded):
    wanted = [write(tmp_path / "shop/util.py"), write(tmp_path / "util.py")]
    assert [each.path for each in CodeFiles([tmp_path]).find(recorded)] == wanted


def test_a_relative_path_is_from_the_programs_folder_and_never_from_ours(tmp_path, monkeypatch):
    jar = write(tmp_path / "lib/shop.jar")
    monkeypatch.chdir(tmp_path)
    facts = ProcessFacts(NOW, folder=str(tmp_path))
    assert list(CodeFiles(facts=facts).find("lib/shop.jar")) == [(jar, True)]
    assert list(CodeFiles().find("lib/shop.jar")) == []


def test_a_file_that_changes_or_appears_outdates_an_answer(tmp_path):
    for name in ("there.py", "missing.py"):
        write(tmp_path / "there.py")
        files = CodeFiles()
        list(files.find(str(tmp_path / name)))
        assert are_current(files.stamps)
        (tmp_path / name).write_text("other code")
        assert not are_current(files.stamps)


def test_a_file_whose_time_was_set_back_is_not_taken_for_old(tmp_path):
    os.utime(path := write(tmp_path / "shop.py"), (0, 0))
    for minutes, is_old in [(-1, False), (60, True)]:
        facts = ProcessFacts(NOW, start_time=NOW + timedelta(minutes=minutes), file_space=HERE)
        assert CodeFiles(facts=facts).predates_process(path) == is_old


def test_a_files_age_proves_nothing_of_another_machine(tmp_path):
    facts = ProcessFacts(NOW, start_time=NOW + timedelta(hours=1), file_space="another 1 2")
    assert not CodeFiles(facts=facts).predates_process(write(tmp_path / "shop.py"))


def test_a_running_container_has_its_own_files(tmp_path, monkeypatch):
    inside = write(tmp_path / "srv/shop.py")
    monkeypatch.setattr(proc, "root_of", {7: tmp_path}.get)
    facts = ProcessFacts(NOW, pid=7, folder="/srv", file_space=proc.file_space_of(tmp_path))
    assert list(CodeFiles(facts=facts).find("shop.py")) == [(inside, True)]


def test_only_a_plain_file_of_bounded_size_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    files, path = CodeFiles(), write(tmp_path / "shop.py")
    assert (files.read(path, most=4), files.read(path, most=3)) == (b"code", None)
    assert files.read(tmp_path / "pipe.py", most=4) is None
    assert list(files.find("/a\0b.py")) == []


def test_a_missing_root_is_refused(tmp_path):
    with pytest.raises(NotFound, match="the code is not at"):
        code_roots(tmp_path / "gone")
