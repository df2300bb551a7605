"""Synthetic raw heaps, against what the vendor's translator made of them."""

import json
import struct

import pytest

from ddms_server import heap
from tests.support import devtools, needs, rawheap

SECTIONED = ["501", "510", "60v1", "60v2", "70v1", "70v2"]


def sample(name, suffix="rawheap"):
    return needs.corpus(f"rawheap/synthetic_{name}.{suffix}")


def vendors(name):
    return devtools.objects(sample(name, "heapsnapshot"), weak_slots_are_numbers=True)


def split(name):
    whole = sample(name).read_bytes()
    size = int.from_bytes(whole[-8:-4], "little")
    return whole[:size], whole[size:-8]


@pytest.mark.parametrize("name", SECTIONED)
def test_each_object_is_as_the_vendor_has_it(tmp_path, name):
    heap.export(sample(name), tmp_path / "out")
    ours = devtools.objects(tmp_path / "out")
    assert len(ours) > 100
    assert ours == vendors(name)


@pytest.mark.parametrize("name", SECTIONED)
def test_the_vendors_snapshot_gets_the_same_answers(name):
    raw, translated = (heap.Heap(sample(name, s)).analyze() for s in ("rawheap", "heapsnapshot"))
    assert {r.name: r for r in raw.classes} == {r.name: r for r in translated.classes}
    assert raw.total_bytes == sum(size for _, _, size, *_ in vendors(name).values())
    assert (raw.runtime, raw.native_bytes) == ("ark", translated.native_bytes)
    assert heap.diff(sample(name), sample(name, "heapsnapshot")).classes == []


def test_the_unsectioned_layout(ddms, tmp_path):
    metadata = needs.corpus("rawheap/metadata_5.0.1.json")
    ddms("export", sample("seed"), "--metadata", metadata, "-o", tmp_path / "out")
    assert devtools.objects(tmp_path / "out") == vendors("501")
    assert "--metadata FILE" in ddms("histogram", sample("seed"), status=1).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_bare_dump_with_metadata_as_editors_save_it(tmp_path, encoding):
    bare, metadata = split("60v2")
    (tmp_path / "bare").write_bytes(bare)
    text = json.dumps(json.loads(metadata), indent=2).replace("\n", "\r\n")
    (tmp_path / "m.json").write_bytes(text.encode(encoding))
    with pytest.raises(heap.BadDump, match="holds no layouts"):
        heap.histogram(tmp_path / "bare")
    ours = heap.histogram(tmp_path / "bare", metadata=tmp_path / "m.json")
    assert ours == heap.histogram(sample("60v2"))
    assert heap.histogram(sample("501"), metadata=tmp_path / "m.json") == heap.histogram(
        sample("501")
    )


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"type_list": [], "type_enum": {"A": 99}}'])
def test_wrong_metadata_is_named(tmp_path, text):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(heap.BadDump, match="m.json is not Ark's metadata"):
        heap.histogram(sample("seed"), metadata=tmp_path / "m.json")


@pytest.mark.parametrize("order", [sorted, reversed])
def test_reordered_metadata_is_refused(tmp_path, order):
    bare, metadata = split("60v1")
    (tmp_path / "bare").write_bytes(bare)
    changed = json.loads(metadata)
    changed["type_enum"] = dict(order(changed["type_enum"].items()))
    (tmp_path / "m.json").write_text(json.dumps(changed))
    with pytest.raises(heap.BadDump, match="have been reordered"):
        heap.histogram(tmp_path / "bare", metadata=tmp_path / "m.json")


@pytest.mark.parametrize("version", [1, 2])
def test_numbers_and_offsets_come_from_the_metadata(tmp_path, version):
    path = rawheap.write(tmp_path / "made", 1000, version)
    analysis = heap.Heap(path).analyze()
    item = next(row for row in analysis.classes if row.name == "Item")
    assert (item.instances, item.shallow_bytes) == (1000, 32_000)
    assert [step.via for step in analysis.suspects[0].path] == ["GC root"]
    heap.export(path, tmp_path / "out")
    found = devtools.objects(tmp_path / "out")
    own = {"next", "peer"} if version == 1 else {"InlineProperty"}
    assert {name for _, name, _ in found[25][4]} == {"hclass", "Properties", *own}
    assert (("weak", "1", 25) in found[21][4]) == (version == 1)


def test_devtools_loads_an_export(tmp_path):
    heap.export(sample("70v1"), tmp_path / "out")
    counts = {row.name: row.instances for row in heap.histogram(sample("70v1")).classes}
    theirs = devtools.summary(tmp_path / "out")
    assert all(theirs[name][0] == counts[name] for name in ("Listener", "图片", "Function"))


def spoil(bare, place, number):
    spoilt = bytearray(bare)
    struct.pack_into("<I", spoilt, place, number)
    return spoilt


def test_each_kind_of_damage_has_its_message_and_leaves_no_output(ddms, tmp_path):
    whole, (bare, _) = sample("60v1").read_bytes(), split("60v1")
    roots, _, strings, _, objects, _ = struct.unpack_from("<6I", bare, len(bare) - 32)
    cases = [
        (b"3.0.0\0" + whole[6:], "version 3.0.0, from static ArkTS"),
        (whole[: len(bare) // 2], "is cut off"),
        (whole[:-100], "is cut off"),
        (spoil(whole, len(bare) - 16, 1 << 30), "section 2, from byte 1073741824"),
        (spoil(whole, roots, 1 << 28), "roots lie outside the file"),
        (spoil(whole, strings + 8, 1 << 28), "a string lies outside the file"),
        (spoil(whole, objects, 1 << 28), "items at byte"),
        (spoil(whole, objects + 28, 1 << 28), "an object's offset points outside the file"),
    ]
    for content, message in cases:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(heap.BadDump, match=message):
            heap.export(tmp_path / "bad", tmp_path / "out")
    with (tmp_path / "bad").open("r+b") as file:
        file.truncate((8 << 30) + 1)
    refused = ddms("export", tmp_path / "bad", "-o", tmp_path / "out", status=1)
    assert "the limit for a rawheap file is 8.0 GiB" in refused.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["bad"]


def test_the_store_knows_them_by_their_content(daemon):
    whole = daemon.client.import_dump([sample("70v2").read_bytes()], "app")
    assert (whole.format, whole.path.suffix) == ("rawheap", ".rawheap")
    assert daemon.client.analyze(whole)["suspects"][0]["path"]
    with pytest.raises(Exception, match="partial: the raw heap is cut off"):
        daemon.client.import_dump([sample("70v2").read_bytes()[:9000]], "app")
