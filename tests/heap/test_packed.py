"""Packed arrays read as the plain ones do, and so an index of them gives the same answers."""

import mmap
import shutil
from dataclasses import dataclass

import numpy as np
import pytest

from ddms_server import heap
from ddms_server.heap import arrays
from ddms_server.heap.index import packed, part_file
from ddms_server.heap.index.packed import Packable, PackedArray
from ddms_server.heap.index.workspace import Workspace
from tests.support.art import Art

LENGTH = 1000  # which leaves the last block short


@dataclass
class Part:
    values: Packable


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(part_file, "PACKED_FROM", 0)
    monkeypatch.setattr(arrays, "SLAB", 4 * packed.BLOCK)
    monkeypatch.setattr(packed, "PIECE", 4 * packed.BLOCK)


def written_and_read(values, folder):
    with (folder / "part").open("w+b") as file:
        part_file.write_part(file, "part", b"key", Part(values), Workspace())
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    assert part_file.is_sound(mapped, "part")
    return part_file.read_part(mapped, b"key", Workspace())["values"]


def near_one_another(dtype, spread):
    """Return values that drift upwards, with the type's extremes strewn among them."""
    chance, limits = np.random.default_rng(spread), np.iinfo(dtype)
    values = (np.arange(LENGTH) + chance.integers(spread, size=LENGTH)).astype(dtype)
    values[chance.integers(LENGTH, size=50)] = limits.min
    values[chance.integers(LENGTH, size=50)] = limits.max
    values[128:192], values[256:320] = limits.min, limits.max
    return values


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64])
@pytest.mark.parametrize("spread", [50, 20_000])
def test_every_way_of_reading_agrees_with_the_plain_array(dtype, spread, tmp_path):
    values = near_one_another(dtype, spread)
    read = written_and_read(values, tmp_path)
    assert isinstance(read, PackedArray) and len(read) == LENGTH
    assert [read[index] for index in range(-LENGTH, LENGTH)] == 2 * values.tolist()
    indexes = np.random.default_rng(0).integers(-LENGTH, LENGTH, (30, 20), np.int32)
    slices = (
        slice(None),
        slice(70, 700),
        slice(-1),
        slice(9, 3),
        slice(LENGTH, None),
        slice(0, 99, 7),
    )
    for key in (indexes, indexes[0, :0], values % 2 == 0, *slices):
        np.testing.assert_array_equal(read[key], values[key], strict=True)
    for beyond in (LENGTH, np.array([LENGTH])):
        with pytest.raises(IndexError):
            read[beyond]


@pytest.mark.parametrize("most_apart", [2, 300, 1500])
def test_a_search_agrees_with_the_plain_arrays(most_apart, tmp_path):
    values = np.random.default_rng(0).integers(most_apart, size=LENGTH).cumsum() - 5000
    values[:3], values[-3:] = -(2**62), 2**62
    wanted = np.concatenate([values - 1, values, values + 1])
    read = written_and_read(values, tmp_path)
    assert isinstance(read, PackedArray)
    np.testing.assert_array_equal(read.searchsorted(wanted), values.searchsorted(wanted))


def test_values_that_lie_anywhere_stay_plain(tmp_path):
    values = np.random.default_rng(0).integers(2**31, size=LENGTH, dtype=np.int32)
    read = written_and_read(values, tmp_path)
    assert isinstance(read, np.ndarray) and (read == values).all()


def test_a_packed_index_is_smaller_and_gives_the_same_answers(tmp_path, cache_dir, monkeypatch):
    art = Art()
    art.define("a.Cache", items="L")
    art.define("a.Item", data="L")
    items = [art.new("a.Item", data=art.bytes(b"x" * (size % 300))) for size in range(3000)]
    art.root(art.new("a.Cache", items=art.array(*items)))
    dump = art.save(tmp_path / "app.hprof")

    def answers_and_bytes():
        shutil.rmtree(cache_dir, ignore_errors=True)
        with heap.Heap(dump) as opened:
            answers = [opened.analyze(tree=True), opened.why("byte[]"), opened.objects("a.Item")]
            answers.append(opened.show(items[7]))
            size = sum(each.stat().st_size for each in cache_dir.rglob("*") if each.is_file())
            answers.append(list(opened.sql("select * from objects order by id limit 99")))
        return answers, size

    answers, size = answers_and_bytes()
    monkeypatch.setattr(part_file, "PACKED_FROM", 1 << 30)
    plain_answers, plain_size = answers_and_bytes()
    assert answers == plain_answers and size < 0.7 * plain_size
