"""Finding where a step is written, and the text there if this machine has the source."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ddms_server.heap.holders.shown_lines import shown_text
from ddms_server.heap.languages.java.class_names import simple_name
from ddms_server.heap.languages.java.lines.code.program import CONSTRUCTOR, Program, Site
from ddms_server.model.lines import Place
from protocol.errors import ProtocolError
from protocol.java_code.classes import Method
from protocol.java_code.source_maps import CALLED, WRITTEN, source_line

LARGEST_SOURCE = 4 << 20  # bytes; a larger one was generated
MOST_ABOVE = 5  # folders, as from `build/classes/kotlin/main` up to its project
REACH, MOST_COMPARED = 30, 10  # lines round one are compared with their code, to tell an edit
# Not all of them agree: a statement may span lines, and an operator may stand for a call.
LEAST_AGREEING, LEAST_AGREEING_WITHOUT_IT = 0.6, 0.75

_SOURCE_FOLDERS = [
    "",
    "src/",
    *(
        f"src/{purpose}/{language}/"
        for purpose in ("main", "test")
        for language in ("java", "kotlin", "scala", "groovy", "clojure")
    ),
]
_LINE_END = re.compile(r"\r\n?|\n")
# The methods that Java, Kotlin and Scala make for the lambdas of another.
_LAMBDA = re.compile(r"lambda\$(.+)\$\d+|(.+?)\$lambda[$-]\d.*|\$anonfun\$(.+?)\$\d.*")
# What compilers call for boxing, loops, concatenation, resources and checks.
_IMPLICIT = re.compile(
    r"(java\.lang\.(invoke|runtime)|kotlin\.jvm\.internal|scala\.runtime)\..*"
    r"|java\.lang\.StringBuilder\..*|.*\.(this\$\d|MODULE\$|\$outer|\$assertionsDisabled)"
    r"|.*\.(valueOf|[a-z]+Value|iterator|hasNext|next|close|addSuppressed|requireNonNull|getClass)"
)
_WORD = re.compile(r"(?:[gs]et(?=[A-Z]))?([A-Za-z][A-Za-z0-9_]*)")


class Written(NamedTuple):
    """A place in the source, with its text. In code that Kotlin has inlined, it has the call."""

    place: Place
    text: str | None = None
    inlined_at: Place | None = None


class Sources:
    def __init__(self, program: Program) -> None:
        self._program, self._class_path = program, program.class_path
        self._lines: dict[Path, list[str]] = {}

    def written(self, site: Site) -> Written | None:
        """Return where a step is written, or None if its class has no true lines."""
        file, line = site.method.file, site.line
        if not line or "." not in (file.source_file or ""):  # R8 renames it, and renumbers lines
            return None
        inlined = source_line(file.source_map, line, stratum=WRITTEN)
        if not inlined or (inlined.line, inlined.file_name) == (line, file.source_file):
            return self.at(site.method, line)
        call = source_line(file.source_map, line, stratum=CALLED)
        caller = call and self.at(site.method, call.line)
        if inlined.class_path.startswith(("kotlin/", "kotlinx/")):
            return caller
        relative = _beside(inlined.class_path, inlined.file_name)
        words = self._words_by_line(site.method).get(line, set())
        paths = self._possible_paths(relative, home=self._class_path.home_of(file.name))
        path = next((each for each in paths if self._agrees(each, inlined.line, words)), None)
        place = Place(str(path or relative), inlined.line, function_name(site.method))
        text = self.text(path, inlined.line) if path else None
        return Written(place, text, inlined_at=caller.place if caller else None)

    def at(self, method: Method, line: int) -> Written:
        """Return a line of a method's own file. A source that has been edited is not named."""
        file = method.file
        relative = _beside(file.name.replace(".", "/"), file.source_file or "")
        paths = list(self._possible_paths(relative, home=self._class_path.home_of(file.name)))
        path = next((each for each in paths if self._is_source_of(method, each, line)), None)
        if paths and not path:
            self.note_edit(paths[0])
        place = Place(str(path or relative), line, function_name(method))
        return Written(place, self.text(path, line) if path else None)

    def scripts_named(self, file: str) -> list[Path]:
        """Return the files that a script's name may stand for: a path, or one on the class path."""
        folders = (each.path for each in self._class_path.recorded.locations)
        names = [file] if Path(file).is_absolute() else [f"{each}/{file}" for each in folders]
        found = [each.path for name in [*names, file] for each in self._class_path.files.find(name)]
        return [*found, *self._possible_paths(file, home=None)]

    def is_older_than_process(self, path: Path) -> bool:
        return self._class_path.proof.is_older_than_process(path)

    def note_edit(self, path: Path) -> None:
        self._class_path.files.note(f"{path} is not the source of the code that ran.")

    def text(self, path: Path, line: int) -> str | None:
        """Return a line of a file, or None if it is blank or not there."""
        return shown_text("".join(self.lines_of(path)[line - 1 : line])) or None

    def lines_of(self, path: Path) -> list[str]:
        if path not in self._lines:
            data = self._class_path.files.read(path, most=LARGEST_SOURCE) or b""
            self._lines[path] = _LINE_END.split(data.decode("utf-8-sig", errors="replace"))
        return self._lines[path]

    def _possible_paths(self, relative: str, *, home: Path | None) -> Iterator[Path]:
        folders, name = self._class_path.folders, relative.rpartition("/")[2]
        launched = self._class_path.launched_sources()
        yield from (path for path in launched if path.name == name)
        named = folders.files_named(name)
        yield from sorted(named, key=lambda path: not path.as_posix().endswith(relative))
        starts = [home] if home else launched
        for above in (each for start in starts for each in [start, *start.parents][:MOST_ABOVE]):
            # Kotlin and Scala need no folder for each word of a package.
            endings = (f"{each}{ending}" for ending in (relative, name) for each in _SOURCE_FOLDERS)
            yield from (above / each for each in endings if folders.has(above, each))

    def _is_source_of(self, method: Method, path: Path, line: int) -> bool:
        """Return whether most of the lines round this one have a word that their code has."""
        file, words = method.file, dict[int, set[str]]()
        for other in file.methods:
            if any(abs(number - line) <= REACH for number in line_numbers(other)):
                for number, its_words in self._words_by_line(other).items():
                    words[number] = words.get(number, set()) | its_words
        own = [each for each in words if _is_not_inlined(file.source_map, each)]
        near = sorted(own, key=lambda each: abs(each - line))[:MOST_COMPARED]
        agreeing = [each for each in near if self._agrees(path, each, words[each])]
        least = LEAST_AGREEING if line in agreeing else LEAST_AGREEING_WITHOUT_IT
        return self.text(path, line) is not None and len(agreeing) >= least * len(near)

    def _agrees(self, path: Path, line: int, words: set[str]) -> bool:
        text = (self.text(path, line) or "").lower()
        return any(word in text for word in words)

    def _words_by_line(self, method: Method) -> dict[int, set[str]]:
        """Return the names of the fields, methods and classes that each line uses."""
        found: dict[int, set[str]] = {}
        for site in self._program.sites_in(method):
            owner, name, _ = site.step.member
            is_super = name == CONSTRUCTOR and site.is_on_this
            if owner and site.line and not (is_super or _IMPLICIT.fullmatch(f"{owner}.{name}")):
                names = _WORD.findall(f"{simple_name(owner)} {name}")
                found.setdefault(site.line, set()).update(each.lower() for each in names)
                found[site.line] |= {"->", "=>"} if site.step.action == "lambda" else set()
        return found


def function_name(method: Method) -> str:
    """Return `Shop.remember` for that method, and for a lambda in it."""
    found = _LAMBDA.fullmatch(method.name)
    name = next(filter(None, found.groups())) if found else method.name
    return f"{simple_name(method.file.name)}.{name}"


def _beside(class_path: str, file_name: str) -> str:
    """Return `com/acme/Shop.kt` for `com/acme/ShopKt` and that file's name."""
    package, slash, _ = class_path.rpartition("/")
    return package + slash + re.split(r"[/\\]", file_name)[-1]


def line_numbers(method: Method) -> list[int]:
    """Return the lines that a method has; none, if it is damaged."""
    try:
        return [number for _, number in method.body.lines]
    except ProtocolError:
        return []


def _is_not_inlined(source_map: str, line: int) -> bool:
    written = source_line(source_map, line, stratum=WRITTEN)
    return not written or written.line == line
