"""Whatever happens to the cache of compiled kernels, the answer is right and nothing is said."""

import errno
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from ddms_server.heap.kernels import cache, machine_code
from ddms_server.heap.kernels.jit import kernel

NUMBERS = np.arange(10)
WEIGHT = 1


@kernel
def weighed(number) -> int:
    return WEIGHT * number


def total(numbers) -> int:
    found = 0
    for number in numbers:
        found += weighed(number)
    return found


@pytest.fixture
def folders(tmp_path, monkeypatch):
    both = [tmp_path / "package", tmp_path / "user"]
    monkeypatch.setattr(cache, "folders", lambda: both)
    return both


@pytest.fixture
def is_loaded(folders, monkeypatch):
    """A function that runs the kernel as a new command would, and tells if the cache had it."""
    compiled, compile_it = [], machine_code._compile
    monkeypatch.setattr(machine_code, "load", machine_code.load.__wrapped__)
    monkeypatch.setattr(
        machine_code, "_compile", lambda text: compiled.append(text) or compile_it(text)
    )

    def run(numbers=NUMBERS):
        compiled.clear()
        assert kernel(total)(numbers) == 45 * WEIGHT
        return not compiled

    return run


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: bytes(len(data)),
        lambda data: flip(data, 3),
        lambda data: flip(data, len(data) // 8),
    ],
    ids=["empty", "truncated", "zeroed", "flipped-checksum", "flipped-code"],
)
def test_a_damaged_file_is_replaced(is_loaded, tmp_path, damage):
    assert [is_loaded(), is_loaded()] == [False, True]
    [path] = files(tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    assert [is_loaded(), is_loaded()] == [False, True]


def test_the_code_for_other_types_is_not_run(is_loaded, tmp_path):
    is_loaded()
    [of_words] = files(tmp_path)
    is_loaded(NUMBERS.astype(np.uint8))
    [of_bytes] = set(files(tmp_path)) - {of_words}
    shutil.copy(of_bytes, of_words)
    assert not is_loaded()


def test_a_change_to_a_constant_of_a_callee_is_seen(is_loaded, monkeypatch):
    is_loaded()
    monkeypatch.setattr(sys.modules[__name__], "WEIGHT", 2)
    assert not is_loaded()


def test_the_code_of_another_compiler_is_not_run(is_loaded, monkeypatch):
    is_loaded()
    monkeypatch.setattr("llvmlite.__version__", "another")
    assert not is_loaded()


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="only root can give a file away")
def test_the_code_of_another_user_is_not_run(is_loaded, tmp_path):
    is_loaded()
    [path] = files(tmp_path)
    os.chown(path, 54321, -1)
    assert not is_loaded()


def test_the_user_s_folder_serves_a_package_that_cannot_be_written(is_loaded, folders):
    folders[0].touch()
    assert [is_loaded(), is_loaded()] == [False, True]
    assert len(files(folders[1])) == 1


def test_a_full_disk_is_passed_over(is_loaded, tmp_path, monkeypatch):
    def write_in_part(path, content):
        path.write_text("the beginning")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_in_part)
    assert [is_loaded(), is_loaded()] == [False, False]
    assert files(tmp_path) == []
