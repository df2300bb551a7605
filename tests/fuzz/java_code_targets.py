"""Jars and class files, which a dump or a user may name."""

import io
import zipfile

from protocol import classfile
from protocol.errors import ProtocolError
from protocol.java_code.classes import ClassFile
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
    return [file.encode()]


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


def _jars(_):
    inner = _zipped({"A.class": b"a" * 40}, zipfile.ZIP_DEFLATED)
    methods = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
    return [inner, *(_zipped({"a.jar": inner}, method) for method in methods)]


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
