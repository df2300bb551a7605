"""The names that a redacted Java dump keeps.

A program can make a class from its data, as from a script, a template or a schema, and name it and
its members after that data. Such a class came from no file, which its protection domain shows. Of
its names, only the words that the rest of the program has too are kept.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ddms_server.heap.formats.hprof.classes import Class
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.hprof.offsets import DOMAIN_AT
from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.languages.java.class_names import generated_ending
from ddms_server.heap.languages.java.lines.code.folders import Folders
from ddms_server.heap.languages.java.lines.code.recorded import SOURCE_LAUNCHERS, location_of
from ddms_server.heap.languages.java.lines.code.stores import Opener, entry_name
from ddms_server.heap.redaction.hprof.frames import FrameRecord
from ddms_server.heap.redaction.hprof.raw_objects import RawObjects
from ddms_server.heap.redaction.hprof.safe_names import NO_SOURCE_FILE, SafeNames, base_name

# These compile the program's own source files, and record no place for their classes.
_SOURCE_LOADERS = (*SOURCE_LAUNCHERS, "clojure.lang.DynamicClassLoader")
_MADE_UP_URLS = ("file:/groovy/shell", "file:/groovy/script")  # for a script that is no file

_WORD = re.compile(r"[^/.$;\[()<>]+")
_ARRAY_START = re.compile(r"(\[+L)?")
_COMPILERS_WORD = re.compile(r"\d{1,2}|(Script|_run_closure)\d{1,6}")
_CLASS_IN_SIGNATURE = re.compile(r"(?<=L)[^;]+")


class JavaNames(SafeNames):
    def __init__(self, dump: HprofDump) -> None:
        super().__init__(dump)
        generated = _classes_from_no_file(dump)
        self._stand_ins: dict[str, str] = {}  # by word
        self._renamed: dict[str, str] = {}  # whole names
        self._proven: set[str] = set()  # words
        if generated:  # most dumps have none, and are spared the reading of every name
            ordinary = set(self._names_in(dump.classes.by_id.keys() - generated))
            self._proven = {word for name in ordinary for word in _WORD.findall(name)}
            doubted = (name for name in self._names_in(generated) if name not in ordinary)
            self._renamed = {name: self._safe_name(name) for name in doubted}

    def _name(self, text: str) -> str:
        return self._renamed.get(text, text)

    def _signature(self, frame: FrameRecord, redirect: Callable[[int], int]) -> str:
        text = frame.signature.text
        if text not in self._renamed:
            return text
        return _CLASS_IN_SIGNATURE.sub(lambda found: self._safe_words(found[0]), text)

    def _file(self, path: str) -> str:
        name = base_name(path)
        return self._safe_words(name) if path in self._renamed and name != NO_SOURCE_FILE else name

    def _safe_name(self, text: str) -> str:
        """Return the name with stand-ins, but still that of an array, a lambda or a proxy."""
        start = len(_ARRAY_START.findall(text)[0])
        ending = generated_ending(text)
        return text[:start] + self._safe_words(text[start:].removesuffix(ending)) + ending

    def _safe_words(self, text: str) -> str:
        """Return the text with a stand-in for each word that may be data."""

        def safe(found: re.Match[str]) -> str:
            if (word := found[0]) in self._proven or _COMPILERS_WORD.fullmatch(word):
                return word
            return self._stand_ins.setdefault(word, f"redacted{len(self._stand_ins) + 1}")

        return _WORD.sub(safe, text)

    def _names_in(self, class_ids: set[int]) -> Iterator[str]:
        """Yield the names of these classes, of their members, and in their stack frames.

        The oldest come first, so that a later dump of the process has the same stand-ins for them.
        """
        classes, records = self._dump.classes, self._dump.records
        name_ids = zip(records.class_ids.tolist(), records.class_name_ids.tolist(), strict=True)
        for class_id, name_id in reversed(list(name_ids)):
            if class_id in class_ids:
                yield classes.name(name_id)
                yield from classes.static_names(classes.by_id[class_id])
                yield from (name for name, _ in classes.by_id[class_id].fields)
        for frame in self._frames:
            if frame.class_id in class_ids:
                yield from (frame.method.text, frame.signature.text, frame.file.text)


def _classes_from_no_file(dump: HprofDump) -> set[int]:
    """Return the ids of the classes that cannot be shown to have come from a file.

    The platform's own, its proxies and all of Android's have no protection domain. A lambda has
    that of its class, and an array that of its elements.
    """
    objects, records = RawObjects(dump), dump.records
    domain_ids = records.numbers(records.class_offsets + DOMAIN_AT[records.width], records.width)
    domains = dict(zip(objects.ids_at(records.class_offsets), domain_ids.tolist(), strict=True))
    if not any(domains.values()):
        return set()
    urls = _urls_of(objects, domains.values())
    with_place = {own for own, domain in domains.items() if not domain or domain in urls}
    placeless = [each for each in dump.classes.by_id.values() if each.id not in with_place]
    loaders = objects.classes_of(each.loader for each in placeless)
    of_sources = {own for own, loader in loaders.items() if loader.name in _SOURCE_LOADERS}
    doubted = [each for each in placeless if each.loader not in of_sources]
    return {each.id for each in _not_stored(doubted, set(urls.values()))}


def _urls_of(objects: RawObjects, domains: Iterable[int]) -> dict[int, str]:
    """Return the URL of the code of each protection domain that has a true one."""
    sources = objects.follow(domains, "codesource")
    locations = objects.follow(sources.values(), "location")
    protocols = objects.follow(locations.values(), "protocol")
    files = objects.follow(locations.values(), "file")
    texts = objects.texts([*protocols.values(), *files.values()])
    urls = {}
    for domain, source in sources.items():
        if (location := locations.get(source)) in files and location in protocols:
            urls[domain] = f"{texts.get(protocols[location])}:{texts.get(files[location])}"
    return {domain: url for domain, url in urls.items() if url not in _MADE_UP_URLS}


def _not_stored(classes: list[Class], urls: set[str]) -> list[Class]:
    """Return the classes whose files are at none of the URLs.

    A loader that a program has written may read a class file, and not record from where.
    """
    if not classes:
        return []
    entries = {each: entry_name(re.split(r"\$\$Lambda|\[", each.name)[0]) for each in classes}
    missing = set(entries.values())
    opener = Opener(Folders(CodeFiles()), release=0)
    for location in filter(None, map(location_of, urls)):
        if store := opener.open(Path(location.path), location.inner):
            missing -= store.among(missing)
    return [each for each in classes if entries[each] in missing]
