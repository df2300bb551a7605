import pytest

from protocol import ProtocolError, chunks, jdwp
from protocol.chunks import FROM_DEBUGGER, FROM_VM

HELLO = "00000001 00001073 00000002 00000003  0056 004d  0061 d83d de00"
HELLO_TAILS = [
    ("user_id", "0000000a", 10),
    ("abi", "00000002 0036 0034", "64"),
    ("vm_flags", "00000000", ""),
    ("native_debuggable", "01", 1),
    ("package", "00000001 0070", "p"),
    ("stage", "415f474f", "A_GO"),
]
HEAP = "00000001 0000000000000063 03 10000000 02000000 01400000 000004d2"

LITERALS = [
    (FROM_DEBUGGER, "HELO", "00000001", chunks.HelloRequest()),
    (FROM_DEBUGGER, "FEAT", "", chunks.FeaturesRequest()),
    (FROM_DEBUGGER, "HPIF", "00", chunks.HeapInfoRequest(chunks.When.NEVER)),
    (FROM_DEBUGGER, "HPIF", "03", chunks.HeapInfoRequest(chunks.When.EVERY_GC)),
    (FROM_DEBUGGER, "HPGC", "", chunks.CollectRequest()),
    (FROM_DEBUGGER, "HPDS", "", chunks.DumpRequest()),
    (FROM_DEBUGGER, "MPRQ", "", chunks.ProfilingRequest()),
    (
        FROM_DEBUGGER,
        "DSOC",
        "00000001 0073 00000001 0069 00000000",
        chunks.DumpOutcome("s", "i", ""),
    ),
    (FROM_VM, "HELO", HELLO, chunks.Hello(1, 4211, "VM", "a\U0001f600")),
    (FROM_VM, "FEAT", "00000002 00000001 0061 00000000", chunks.Features(("a", ""))),
    (FROM_VM, "APNM", "00000002 0061 0000", chunks.AppName("a\0")),
    (FROM_VM, "APNM", "00000001 0061 00000000 00000001 0070", chunks.AppName("a", 0, "p")),
    (FROM_VM, "WAIT", "00", chunks.Waiting(0)),
    (FROM_VM, "STAG", "42494e44", chunks.Stage("BIND")),
    (FROM_VM, "FAIL", "00000001 00000002 006e 006f", chunks.Failure(1, "no")),
    (FROM_VM, "MPRQ", "02", chunks.Profiling(2)),
    (FROM_VM, "DSAG", "00000001 00000001 0078", chunks.OwnAgent(1, "x")),
    (
        FROM_VM,
        "HPIF",
        "00000001" + HEAP,
        chunks.HeapInfo((chunks.HeapRecord(1, 99, 3, 256 << 20, 32 << 20, 20 << 20, 1234),)),
    ),
]


@pytest.mark.parametrize(("direction", "tag", "digits", "value"), LITERALS)
def test_chunks_match_literal_bytes_both_ways(direction, tag, digits, value):
    data = bytes.fromhex(digits)
    assert direction.decode(tag, data) == value
    assert value.encode() == tag.encode() + len(data).to_bytes(4) + data


@pytest.mark.parametrize("count", range(len(HELLO_TAILS) + 1))
def test_hello_with_each_length_of_tail(count):
    tails = HELLO_TAILS[:count]
    data = bytes.fromhex(HELLO + "".join(digits for _, digits, _ in tails))
    hello = chunks.Hello(1, 4211, "VM", "a\U0001f600", **{name: value for name, _, value in tails})
    assert FROM_VM.decode("HELO", data) == hello
    assert hello.encode()[8:] == data


def test_surplus_after_the_last_tail_is_ignored():
    data = bytes.fromhex(HELLO + "".join(digits for _, digits, _ in HELLO_TAILS)) + b"future"
    assert FROM_VM.decode("HELO", data).stage == "A_GO"


def test_a_cut_tail_is_not_misread_as_later_fields():
    hello = FROM_VM.decode("HELO", bytes.fromhex(HELLO + "0000000a 00000009 0036"))
    assert (hello.user_id, hello.abi, hello.native_debuggable) == (10, None, None)


def test_a_lone_surrogate_is_replaced():
    assert FROM_VM.decode("APNM", bytes.fromhex("00000002 d83d 0061")).name == "\ufffda"


@pytest.mark.parametrize(
    ("direction", "tag", "digits"),
    [
        (FROM_VM, "HELO", HELLO[:-5]),
        (FROM_VM, "APNM", "ffffffff 0061"),
        (FROM_VM, "HPIF", "00000002" + HEAP),
        (FROM_VM, "HPIF", "00000011" + HEAP * 17),
        (FROM_VM, "FEAT", "ffffffff"),
        (FROM_DEBUGGER, "HPIF", "04"),
    ],
)
def test_malformed_chunks_raise_one_error(direction, tag, digits):
    with pytest.raises(ProtocolError):
        direction.decode(tag, bytes.fromhex(digits))


def test_a_command_packet():
    packet = jdwp.encode_command(7, jdwp.DDM, b"body")
    assert packet == bytes.fromhex("0000000f 00000007 00 c7 01") + b"body"


def test_version_reply():
    body = bytes.fromhex("00000001 64 00000001 00000006 00000003 312e36 00000006") + b"Dalvik"
    assert jdwp.decode_version(body) == jdwp.VmVersion("Dalvik", "1.6")
    with pytest.raises(ProtocolError):
        jdwp.decode_version(body[:-1])


@pytest.mark.parametrize(
    ("digits", "suspended"),
    [("02 00000001 5a", True), ("00 00000001 5a", False), ("02 00000001 63", False), ("02", False)],
)
def test_a_suspended_start_is_recognised(digits, suspended):
    assert jdwp.is_suspended_start(bytes.fromhex(digits)) is suspended


def test_the_quick_layouts_agree_with_the_declared_ones():
    header = bytes(range(1, 12))
    declared = jdwp.HEADER.parse(header)
    assert jdwp.QUICK_HEADER.unpack(header) == tuple(
        declared[k] for k in ("length", "id", "flags", "code")
    )
    assert chunks.QUICK_CHUNK_HEADER.unpack(b"HPIF\1\2\3\4") == (b"HPIF", 0x01020304)
    assert chunks.CHUNK_HEADER.parse(b"HPIF\1\2\3\4") == {"tag": "HPIF", "length": 0x01020304}
    one_heap = b"\0\0\0\1" + bytes(range(29))
    for data in (one_heap, one_heap + b"WIDE" + bytes(range(112, 144)), one_heap + b"WIDE"):
        assert chunks.HeapInfo.decode(data) == chunks.HeapInfo.layout.parse(data)
