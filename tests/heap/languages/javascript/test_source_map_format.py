"""Reading the format of source maps."""

import json
import subprocess

import pytest

from ddms_server.heap.languages.javascript.source_maps.source_map import parsed
from tests.support import needs

FIRST = {
    "version": 3,
    "sources": ["a.ts", "b.ts"],
    "names": ["x", "y"],
    "mappings": "AAAAA,IAggCEC,kxBCDF;;EDAAD,GA/3BgB;ACAA;",
}
SECOND = {"version": 3, "sources": ["c.ts"], "names": ["z"], "mappings": "AAAA,KACEA;CACA"}
SECTIONS = {
    "version": 3,
    "sections": [
        {"offset": {"line": 0, "column": 0}, "map": FIRST},
        {"offset": {"line": 5, "column": 0}, "map": SECOND},
    ],
}
FIND_EACH = """
const [map, places] = JSON.parse(process.argv[1]);
const peer = new (require("node:module").SourceMap)(map);
console.log(JSON.stringify(places.map((place) => peer.findEntry(...place))));
"""


def read(data):
    return parsed(json.dumps(data).encode())


def entry(source_map, line, column):
    segments = source_map.segments
    at = segments.covering(line, column)
    source, name = source_map.sources[segments.sources[at]], segments.names[at]
    name = source_map.names[name] if name >= 0 else None
    return source.url, segments.source_lines[at], segments.source_columns[at], name


def test_places_are_those_that_node_finds():
    places = [(0, 0), (0, 3), (0, 4), (0, 789), (0, 790), (2, 2), (2, 9), (3, 0)]
    command = [needs.program("node"), "-e", FIND_EACH, json.dumps([FIRST, places])]
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    keys = ("originalSource", "originalLine", "originalColumn", "name")
    assert [entry(read(FIRST), *place) for place in places] == [
        tuple(map(each.get, keys)) for each in found
    ]


def test_a_section_is_moved_to_its_offset():
    assert entry(read(SECTIONS), 5, 5) == ("c.ts", 1, 2, "z")
    within_a_line = {
        "version": 3,
        "sections": [{"offset": {"line": 1, "column": 9}, "map": SECOND}],
    }
    assert entry(read(within_a_line), 1, 14) == ("c.ts", 1, 2, "z")
    assert entry(read(within_a_line), 2, 1) == ("c.ts", 2, 2, None)


def test_no_segment_reaches_into_another_line():
    assert read(FIRST).segments.covering(1, 0) is None
    assert read(FIRST).segments.covering(2, 1) is None


@pytest.mark.parametrize("before", [b"\xef\xbb\xbf", b")]}'\n", b"\xef\xbb\xbf)]}' x\r\n"])
def test_what_may_come_before_the_json_is_skipped(before):
    assert parsed(before + json.dumps(SECOND).encode()).names == ["z"]


def test_sources_get_their_root_and_their_mark():
    source_map = read(FIRST | {"sourceRoot": "../src", "ignoreList": [1], "sourcesContent": ["x"]})
    assert source_map.sources == [("../src/a.ts", "x", False), ("../src/b.ts", None, True)]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "version 3"),
        ({"mappings": "AA!A"}, "no digit"),
        ({"mappings": "AAAg"}, "cut short"),
        ({"mappings": "AA"}, "wrong length"),
        ({"mappings": "AKAA"}, "cannot be"),
        ({"mappings": "D"}, "cannot be"),
        ({"mappings": "gggggggggA"}, "too large"),
        ({"sources": 5}, "wrong type"),
        ({"sections": [{}]}, "no 'map'"),
    ],
)
def test_a_bad_map_is_refused_with_the_reason(change, words):
    with pytest.raises(ValueError, match=words):
        read(FIRST | change)
