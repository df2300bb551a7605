import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol import Decoder, ProtocolError, chunks, jdwp
from protocol.events import Command, DumpData, DumpEnded, DumpStarted, Handshake, Reply, Skipped
from tests.support import wire

DUMP = wire.hprof()
HELLO = chunks.Hello(1, 4211, "Dalvik v2.1.0", "com.example.app")
STREAM = b"".join(
    [
        wire.app_name("early"),
        wire.HANDSHAKE,
        wire.command(b"\0event", (64, 100)),
        wire.reply(1, b"JDWP body"),
        wire.reply(2, wire.hello()),
        wire.reply(9, b"unasked"),
        wire.command(wire.chunk(b"THCR", b"12345") + wire.chunk(b"WAIT", b"\0")),
        wire.command(wire.chunk(b"APNM", b"\0")),
        wire.dump(DUMP),
        wire.dump_start(len(DUMP) + 40) + DUMP,
        wire.reply(3),
    ]
)
EVENTS = [
    chunks.AppName("early"),
    Handshake(),
    Command((64, 100), b"\0event"),
    Reply(1, 0, b"JDWP body"),
    HELLO,
    Reply(2, 0, chunk=HELLO),
    Skipped(None, 18, "nobody waits for that reply"),
    Skipped("THCR", 5, "it is unknown"),
    chunks.Waiting(0),
    Skipped("APNM", 1, "its 1 bytes do not fit the layout"),
    *(len(DUMP), DUMP, DumpEnded()),
    *(len(DUMP) + 40, DUMP, DumpEnded()),
    Reply(3, 0),
]


def decode(*pieces, decoder=None):
    """The events, with a dump as its announced length and its joined data."""
    decoder = decoder or Decoder()
    decoder.expect_reply(1, jdwp.VERSION)
    decoder.expect_reply(2, jdwp.DDM)
    decoder.expect_reply(3, jdwp.DDM)
    events = []
    for piece in pieces:
        decoder.feed(piece)
        while (event := decoder.next_event()) is not None:
            if isinstance(event, DumpStarted):
                events += [event.length, b""]
            elif isinstance(event, DumpData):
                events[-1] += event.data
            else:
                events.append(event)
    return events


def split(data, cuts):
    return [data[start:end] for start, end in pairwise([0, *sorted(cuts), len(data)])]


def test_whole_and_byte_by_byte():
    assert decode(STREAM) == EVENTS
    assert decode(*split(STREAM, range(len(STREAM)))) == EVENTS


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(0, len(STREAM))))
def test_any_split_gives_the_same_events(cuts):
    assert decode(*split(STREAM, cuts)) == EVENTS


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.dictionaries(st.integers(0, len(STREAM) - 1), st.integers(0, 255), max_size=4),
    st.lists(st.integers(0, len(STREAM)), max_size=5),
)
def test_damaged_streams_end_alike_however_they_are_split(damage, cuts):
    def ending(*pieces):
        try:
            return decode(*pieces)
        except ProtocolError as error:
            return str(error)

    data = bytes(damage.get(at, byte) for at, byte in enumerate(STREAM))
    assert ending(*split(data, cuts)) == ending(data)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"GET / HTTP/1.1\r\n", "expected the JDWP handshake"),
        (b"JDWP-Handshakx", "expected the JDWP handshake"),
        (wire.HANDSHAKE + bytes(11), "length 0"),
        (wire.HANDSHAKE + b"\xff" * 11, "flags 0xff"),
        (wire.HANDSHAKE + wire.command(b"HPD"), "no room for a DDM chunk header"),
        (wire.HANDSHAKE + wire.command(b"HPDS\0\0\0\x09short"), "claims 9 bytes"),
        (wire.HANDSHAKE + bytes.fromhex("7fffffff 00000001 80 0000"), "the limit is"),
    ],
)
def test_garbage_is_named_and_final(data, words):
    decoder = Decoder()
    with pytest.raises(ProtocolError, match=words):
        decode(data, decoder=decoder)
    with pytest.raises(ProtocolError, match=words):
        decoder.next_event()


@pytest.mark.parametrize("tag", [b"MPSE", b"APNM"])
def test_the_largest_chunk_is_skipped_in_constant_memory(tag):
    length, piece = 0xFFFFFFFF - 19, bytes(1 << 20)
    start = wire.dump_start(length).replace(b"HPDS", tag)
    pieces = [wire.HANDSHAKE, start, *[piece] * (length >> 20), piece[: length % len(piece)]]
    tracemalloc.start()
    events = decode(*pieces, wire.app_name("after"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (events[1].tag, events[1].length) == (tag.decode(), length)
    assert events[2] == chunks.AppName("after")
    assert peak < len(piece)


def test_our_own_agents_are_held_to_their_announced_length():
    own = wire.command(wire.chunk(b"DSAG", wire.u4(1) + wire.text("other")))
    assert decode(wire.HANDSHAKE + own + wire.dump(DUMP + b"more"))[3] == DUMP + b"more"


def test_the_buffer_is_free_once_a_dump_has_ended():
    decoder, buffer = Decoder(), bytearray(wire.HANDSHAKE + wire.dump(DUMP) + wire.app_name("a"))
    decoder.feed(memoryview(buffer))
    while decoder.next_event() != DumpEnded():
        pass
    buffer[:] = bytes(len(buffer))
    assert decoder.next_event() == chunks.AppName("a")


def test_mid_packet():
    decoder, packet = Decoder(), wire.app_name("a")
    seen = []
    for piece in (wire.HANDSHAKE, packet[:1], packet[1:-1], packet[-1:]):
        decode(piece, decoder=decoder)
        seen.append(decoder.mid_packet)
    assert seen == [False, True, True, False]
