"""Jars and class files, which a dump or a user may name."""

import io
import struct
import zipfile

from protocol import classfile
from protocol.errors import ProtocolError
from protocol.java_code.classes import MAGIC, ClassFile
from protocol.java_code.flow import flow_of
from protocol.java_code.jars import jar_in
from protocol.java_code.source_maps import CALLED, WRITTEN, source_line
from tests.fuzz.registry import target

MOST = 1 << 16


def _class_files(_):
    file = classfile.ClassFile("a/Shop", "java/lang/Object")
    orders = file.add_field("orders", "Ljava/util/List;")
    add = file.interface_call("java/util/List", "add", "(Ljava/lang/Object;)Z", 2)
    loop = ["again:", "aload_0", ("getfield", orders), "aload_1", add, ("ifne", "again")]
    file.add_method("keep", *loop, "return", signature="(Ljava/lang/Object;)V")
    return [file.encode(), _compiled_class()]


def _compiled_class():
    """Return a class with what `protocol.classfile` cannot write: switches, lines and a lambda."""
    pool = []

    def constant(tag, *numbers, layout="H", tail=b""):
        pool.append(struct.pack(f">B{layout * len(numbers)}", tag, *numbers) + tail)
        return len(pool)

    def text(words):
        return constant(1, len(words), tail=words.encode())

    def table(*rows):
        return struct.pack(">H", len(rows)) + b"".join(rows)

    def attribute(name, body):
        return struct.pack(">HI", text(name), len(body)) + body

    shop = constant(7, text("a/Shop"))
    factory = constant(7, text("java/lang/invoke/LambdaMetafactory"))
    signature = constant(12, text("add"), text("(Ljava/lang/Object;)La/Shop;"))
    linker, body = (
        constant(15, 6, layout="B", tail=constant(10, owner, signature).to_bytes(2))
        for owner in (factory, shop)
    )
    code = b"".join([
        struct.pack(">BB2x4i", 0x1B, 0xAA, 19, 0, 0, 19),  # iload_1, tableswitch
        struct.pack(">BB2x4i", 0x1B, 0xAB, 19, 1, 5, -21),  # iload_1, lookupswitch that may loop
        struct.pack(">BBBH2x", 0x12, constant(8, text("key")), 0xBA, constant(18, 0, signature)),
        struct.pack(">BBHBB", 0xC4, 0x3A, 300, 0xB1, 0xBF),  # wide astore, return, athrow
    ])  # fmt: skip
    handlers = table(struct.pack(">4H", 40, 51, 52, 0))
    lines = attribute("LineNumberTable", table(struct.pack(">2H", 0, 7), struct.pack(">2H", 40, 9)))
    sized_code = struct.pack(">HHI", 8, 301, len(code)) + code
    method = struct.pack(">3H", 1, text("keep"), text("(I)V"))
    method += table(attribute("Code", sized_code + handlers + table(lines)))
    attributes = table(
        attribute("SourceFile", text("Shop.kt").to_bytes(2)),
        attribute("BootstrapMethods", table(struct.pack(">5H", linker, 3, shop, body, shop))),
    )
    members = struct.pack(">3H", 1, shop, 0) + table() + table() + table(method)
    constant(5, 1, layout="q")  # a long, which takes two places
    head = struct.pack(">4sIH", MAGIC, 52, len(pool) + 2)
    return head + b"".join(pool) + members + attributes


@target(_class_files)
def class_file(data, _):
    try:
        file = ClassFile(data)
        file.references_to("add")
        for method in file.methods:
            flow = flow_of(method)
            for step in flow.steps.values():
                method.body.line_at(step.offset)
                assert all(len(flow.makers_of(each)) <= len(each) for each in step.inputs)
    except ProtocolError:
        return False
    return True


def _zipped(entries, method):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, contents in entries.items():
            archive.writestr(zipfile.ZipInfo(name), contents, method)
    return data.getvalue()


def _with_long_ending(archive):
    """Return a zip file with the end records of Zip64, as one with very many entries has."""
    entries, end = archive[:-22], archive[-22:]
    length, offset = struct.unpack("<12xII2x", end)
    long_end = struct.pack("<4s36xQQ4s16x", b"PK\6\6", length, offset, b"PK\6\7")
    return entries + long_end + end


def _jars(_):
    inner = _zipped({"A.class": b"a" * 40}, zipfile.ZIP_DEFLATED)
    methods = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
    with_script = b"#!/bin/sh\n" + inner
    return [
        inner,
        with_script,
        _with_long_ending(inner),
        *(_zipped({"a.jar": inner}, method) for method in methods),
    ]


@target(_jars)
def jar(data, _):
    try:
        outer = jar_in(data)
        entry = outer.directory.entry(b"a.jar")
        inner = outer.nested(entry, most=MOST) if entry else outer
        for name in inner.directory.names:
            assert len(inner.read(inner.directory.entry(name), most=MOST)) <= MOST
    except ProtocolError:
        return False
    return True


@target(lambda _: [b"*S Kotlin\n*F\n+ 1 A.kt\na/AKt\n*L\n1#1,40:1\n7#1,2:41,2\n*E\n"])
def kotlin_source_map(data, _):
    for stratum in (WRITTEN, CALLED):
        found = source_line(data.decode(errors="replace"), 42, stratum=stratum)
        assert not found or found.line >= 0
