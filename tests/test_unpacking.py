"""Dumps as users pack them. The archives are made by the usual programs where there are any."""

import bz2
import gzip
import io
import lzma
import os
import random
import resource
import subprocess
import tarfile
import zipfile
from contextlib import closing

import pytest

from ddms_server import BadDump
from ddms_server.files.unpacking import DumpInput
from tests.support import needs, wire
from tests.support.art import Art

DUMP = wire.hprof_header() + wire.record(0x1C, random.Random(1).randbytes(999) * 3000) + wire.END
APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X        " + bytes(100)


def read(path):
    with closing(DumpInput(path)) as source:
        return b"".join(source.pieces())


def zipped(files, method=zipfile.ZIP_DEFLATED):
    """Written to a stream, so that sizes follow the data, as in Finder's."""

    class Stream(io.BytesIO):
        def seek(self, *_):
            raise OSError

    with zipfile.ZipFile(stream := Stream(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


PACKED = {
    "bzip2": bz2.compress(DUMP),
    "gzip twice": gzip.compress(gzip.compress(DUMP)),
    "Finder's zip": zipped(
        {"d/": b"", "d/.DS_Store": b"\0\0\0\1Bud1", "d/a": DUMP, "__MACOSX/d/._a": APPLE_DOUBLE}
    ),
    "stored zip": zipped({"a": DUMP}, zipfile.ZIP_STORED),
    "zip of a gzip": zipped({"log.gz": gzip.compress(b"log"), "a.gz": gzip.compress(DUMP)}),
    "tar": tarred({"a": DUMP}),
    "macOS's tar.gz": gzip.compress(tarred({"._a": APPLE_DOUBLE, "a": DUMP, "z.log": b"end"})),
    "tar.xz of a gzip": lzma.compress(tarred({"a.gz": gzip.compress(DUMP)})),
}


@pytest.mark.parametrize("packing", PACKED)
def test_it_is_told_from_the_content(tmp_path, packing):
    (tmp_path / "misnamed.xz").write_bytes(PACKED[packing])
    assert read(tmp_path / "misnamed.xz") == DUMP


@pytest.mark.parametrize(
    "command",
    [
        "zstd -q --long=31 a -o out.zip",
        "pzstd -q a -o out.zip",
        "tar --format=v7 -cf out.zip a",
        "zip -q out.zip a",
        "zip -q -fz out.zip a",
        "7zz a -bso0 -mm=Deflate64 out.zip a",
        "tar --format=gnu --zstd -cf out.zip a",
    ],
)
def test_what_other_programs_pack(tmp_path, command):
    program, *arguments = command.split()
    (tmp_path / "a").write_bytes(DUMP)
    subprocess.run([needs.program(program), *arguments], cwd=tmp_path, check=True)
    assert read(tmp_path / "out.zip") == DUMP


@pytest.mark.parametrize("packing", [name for name in PACKED if name != "tar"])
def test_damage_never_passes(tmp_path, packing):
    whole = PACKED[packing]
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 0x10]) + whole[middle + 1 :]
    for data in (whole[:middle], flipped):
        (tmp_path / "a").write_bytes(data)
        with pytest.raises(BadDump, match="cut off or damaged"):
            read(tmp_path / "a")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (gzip.compress(b"a log"), "no heap dump or profile: unpacked, it begins with b'a log'"),
        (zipped({"app.apk": b"x"}), "zip archive with no dump in it; it has app.apk"),
        (zipped({}), "no dump in it; it has no files"),
        (gzip.compress(tarred({"notes": b"x"})), "tar archive with no dump in it; it has notes"),
        (zipped({"one": DUMP, "two": DUMP}), r"several dumps \(one, two\)"),
        (tarred({"one": DUMP, "two": DUMP}), r"several dumps \(one, two\)"),
        (gzip.compress(zipped({"a": DUMP})), "give the zip as a file"),
        (b"7z\xbc\xaf\x27\x1c", "packed with 7-Zip"),
        (lzma.compress(b"a", lzma.FORMAT_ALONE), "packed with LZMA"),
        (b"PK\7\x08" + zipped({"a": b"a"}), "zip in several parts"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value[:24],
)
def test_what_is_refused(tmp_path, data, words):
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(BadDump, match=words):
        read(tmp_path / "a")


@pytest.mark.parametrize("is_tar", [False, True])
def test_something_else_is_refused_by_its_first_bytes(tmp_path, is_tar):
    """Its later bytes are damaged, so reading them would give another error."""
    (member := tarfile.TarInfo("disk.img")).size = 3 << 30
    start = member.tobuf() * is_tar + bytes(8 << 20)
    (tmp_path / "a").write_bytes(gzip.compress(start) + b"\x1f\x8b damaged")
    with pytest.raises(BadDump, match="no (heap )?dump"):
        DumpInput(tmp_path / "a")


@pytest.fixture
def packed_dump(tmp_path):
    art = Art()
    art.root(art.bytes(bytes(3 << 20)))
    (tmp_path / "app.zip").write_bytes(zipped({"app.hprof": art.save(tmp_path / "a").read_bytes()}))
    return tmp_path / "app.zip"


def test_the_commands_take_it(daemon, ddms, packed_dump, tmp_path):
    assert ddms.json("histogram", packed_dump) == ddms.json("histogram", tmp_path / "a")
    for command in ("import", "send"):
        dump = daemon.client.get_dump(ddms.json(command, packed_dump)["id"])
        assert (dump.process, dump.path.read_bytes()) == ("app", (tmp_path / "a").read_bytes())


def test_a_full_temporary_folder_is_named(ddms, packed_dump, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    env = {"TMPDIR": os.fspath(tmp_path)}
    said = ddms("histogram", packed_dump, status=1, preexec_fn=limit, env=env).stderr
    assert f"into the temporary folder {tmp_path}: File too large" in said and "TMPDIR" in said
