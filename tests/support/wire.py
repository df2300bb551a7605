"""JDWP, DDM and HPROF bytes, written by hand so that tests do not lean on `protocol`."""

import struct

HANDSHAKE = b"JDWP-Handshake"
END = b"\x2c" + bytes(8)


def u4(value):
    return struct.pack(">I", value)


def text(value):
    units = value.encode("utf-16-be", "surrogatepass")
    return u4(len(units) // 2) + units


def chunk(tag, data=b""):
    return tag + u4(len(data)) + data


def command(body, operation=(199, 1), packet_id=0x10000000):
    return struct.pack(">IIBBB", 11 + len(body), packet_id, 0, *operation) + body


def reply(packet_id, body=b"", error=0):
    return struct.pack(">IIBH", 11 + len(body), packet_id, 0x80, error) + body


def dump_start(announced):
    return struct.pack(">IIBBB4sI", 19 + announced, 0x10000001, 0, 199, 1, b"HPDS", announced)


def dump(data):
    return dump_start(len(data)) + data


def hello(name="com.example.app", pid=4211, vm="Dalvik v2.1.0"):
    vm, name = text(vm), text(name)
    return chunk(b"HELO", u4(1) + u4(pid) + vm[:4] + name[:4] + vm[4:] + name[4:])


def app_name(name):
    return command(chunk(b"APNM", text(name)))


def heap_info(limit=256 << 20, size=32 << 20, allocated=20 << 20, objects=1234, reason=1):
    heap = struct.pack(">IQBIIII", 1, 99, reason, limit, size, allocated, objects)
    return command(chunk(b"HPIF", u4(1) + heap))


def version(name):
    strings = [u4(len(each)) + each for each in (b"a VM", b"17.0.1", name.encode())]
    return strings[0] + u4(17) + u4(0) + strings[1] + strings[2]


def hprof_header(minor=3):
    return b"JAVA PROFILE 1.0.%d\0" % minor + u4(4) + bytes(8)


def record(tag, body):
    return bytes([tag]) + u4(0) + u4(len(body)) + body


def hprof(segments=3, size=100, minor=3):
    body = b"".join(record(0x1C, bytes([n % 251]) * size) for n in range(segments))
    return hprof_header(minor) + record(0x01, b"\0\0\0\1name") + body + END
