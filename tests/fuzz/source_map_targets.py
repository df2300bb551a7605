"""JavaScript's source maps, and what is then looked up in them."""

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.languages.javascript.lines.script_text import ScriptText
from ddms_server.heap.languages.javascript.source_maps.mapped_script import MappedScript
from ddms_server.heap.languages.javascript.source_maps.source_map import parsed
from tests.fuzz.registry import compact, saved, target
from tests.support.bundles import DIGITS, as_written, minified

SOURCE = "const orders~e = [];\nfunction keep~r() { orders~e; }"
SCRIPT, MAP = minified({"a.ts": SOURCE})

_ALPHABET = f"{DIGITS},;".encode()
# Any other byte stands for one of the alphabet, so that few inputs are refused at once.
_AS_MAPPINGS = bytes(
    byte if byte in _ALPHABET else _ALPHABET[byte % len(_ALPHABET)] for byte in range(256)
)


def _names_found(data, folder):
    """Return whether a map can be read, and gives any name. It is used even if it fits badly."""
    try:
        found = parsed(data)
    except ValueError:
        return False
    assert found.segments.sources.max(initial=-1) < len(found.sources)
    assert found.segments.names.max(initial=-1) < len(found.names)
    if not (folder / "a.ts").exists():
        saved(folder / "a.ts", as_written(SOURCE).encode())
    mapped = MappedScript(ScriptText("a.js", SCRIPT), found, folder / "a.js.map", CodeFiles())
    mapped.ends_alike(), mapped.fit.is_good, mapped.may_name("orders")
    offsets = 0, SCRIPT.index("e="), SCRIPT.index("r("), len(SCRIPT)
    for position in filter(None, map(mapped.position_of, offsets)):
        assert isinstance(position.original.file, str) and position.line >= 0
        position.text_to_show()
    return any(list(map(mapped.name_at, offsets)))


def _source_maps(_):
    section = {"offset": {"line": 0, "column": 0}, "map": MAP}
    later = {"offset": {"line": 1, "column": 2}, "map": MAP | {"mappings": "AAAA"}}
    on_disk = MAP | {"sourcesContent": [None], "sourceRoot": ".", "ignoreList": [0]}
    bundled = MAP | {"sources": ["webpack://shop/./a.ts?5a1f"]}
    return list(map(compact, (MAP, on_disk, bundled, {"version": 3, "sections": [section, later]})))


@target(_source_maps)
def source_map(data, folder):
    return _names_found(data, folder)


@target(lambda _: [MAP["mappings"].encode()])
def source_mappings(data, folder):
    """The numbers of a map that is otherwise sound."""
    mappings = data.translate(_AS_MAPPINGS).decode()
    return _names_found(compact(MAP | {"mappings": mappings}), folder)
