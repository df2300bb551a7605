"""Seeded changes to sound inputs. `python -m tests.fuzz` looks further."""

import random
import re
import struct

import pytest

from ddms_server.heap.languages.javascript.source_maps.source_map import parsed
from tests.fuzz.registry import compact
from tests.fuzz.targets import TARGETS

ROUNDS = 400
FEWER_ROUNDS = dict.fromkeys(("hprof", "heapsnapshot", "raw_heap", "ark_metadata", "notes"), 100)
FEWER_ROUNDS |= dict.fromkeys(("index", "sql"), 30)
FEWER_ROUNDS |= dict.fromkeys(("profile", "inspector", "node_agent", "node_watch"), 200)
FEWER_ROUNDS |= {"dump_trailer": 100}
PIECES = [b"\0" * 4, b"\xff" * 4, b"\x7f\xff\xff\xff", b"9" * 20, b"-1", b"null", b"[]", b'"', b"0"]

# In JSON and TOML, one value for another of the wrong kind.
VALUE = re.compile(rb'[:=,\[] ?("[ -!#-~]*"|\d+)(?=[,\]}\n])')
VALUES = [b"null", b"[]", b"{}", b'""', b"true", b"-1", b"0", b"7", b"1e400", b"0.5", b"9" * 30]
VALUES += [b'"\\ud800"', b'"2030-01-31"', b'"x"']
NOTE = b'{"id": "0a0a0a0a", "state": "complete", "process": %s, "time": %s}'


def changed(seed, chance):
    data = bytearray(seed)
    for _ in range(chance.randint(1, 3)):
        at, piece = chance.randrange(len(data) + 1), chance.choice([chance.randbytes(1), *PIECES])
        end = at + chance.choice([len(piece)] * 6 + [0, 8, len(data)])
        if (value := VALUE.search(data, at)) and chance.random() < 0.6:
            (at, end), piece = value.span(1), chance.choice(VALUES)
        data[at:end] = piece
    return bytes(data)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("typed_values", b"[\x1d1]:6"),
        ("timeline", b"\xff" * 24),
        ("timeline", struct.pack("<QIIq", 1, 40, 0, 0)),
        ("timeline", struct.pack("<QIIq", 1, 2, 0, 0)),
        ("timeline", struct.pack("<QIIq", 2**62 - 1, 0, 0, 0)),
        ("notes", NOTE % (b'"\\ud800"', b'"2030-01-31T08:00Z"')),
        ("notes", NOTE % (b'"app"', b'"2030-01-31"')),
        ("inspector", b'[{"webSocketDebuggerUrl": null}]'),
        ("inspector", b'[{"webSocketDebuggerUrl": "ws://a/caf\xc3\xa9 b"}]'),
        ("notes", NOTE % (b"null", b"null")),
        ("node_watch", b'{"seconds":1e400,"holders":[[]],"samples":[]}'),
        ("node_watch", b'{"seconds":-1,"holders":[[]],"samples":[]}'),
        ("probes", b'[{"lines":[],"container_ids":[-1],"way_ids":[]}]'),
        ("dump_trailer", b'{"version":1,"taken":"2030-01-01T00:00Z","started":1e400}'),
    ],
)
def test_what_fuzzing_has_found(name, data, tmp_path):
    TARGETS[name][0](data, tmp_path)


def test_a_small_source_map_cannot_ask_for_much_memory():
    repeated = {"sourceRoot": "a" * 10_000, "sources": ["b"] * 10_000}
    with pytest.raises(ValueError, match="`sourceRoot` is too long"):
        parsed(compact({"version": 3, "mappings": "", **repeated}))


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.usefixtures("slow")
def test_any_input_gets_a_result_or_a_named_error(name, tmp_path):
    (check, make_seeds), chance = TARGETS[name], random.Random(name)
    seeds = make_seeds(tmp_path)
    assert all(check(seed, tmp_path) is not False for seed in seeds), "a sound input was refused"
    for _ in range(FEWER_ROUNDS.get(name, ROUNDS)):
        check(changed(chance.choice(seeds), chance), tmp_path)
