"""The names that a redacted Python dump keeps.

Python can make a name from data, as in `vars(user).update(row)`, so each word of one must be shown
to be code.
"""

import re
from collections.abc import Callable

from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.languages.python import origins
from ddms_server.heap.languages.python.objects import FRAME_PREFIX, MODULE_SUFFIX
from ddms_server.heap.languages.python.redaction.proven_words import ProvenWords
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.redaction.hprof.frames import FrameRecord
from ddms_server.heap.redaction.hprof.raw_objects import RawObjects
from ddms_server.heap.redaction.hprof.safe_names import NO_SOURCE_FILE, SafeNames, base_name

# In place of a Python file's folders: enough for findings to tell whose code it is.
_FOLDERS = {Origin.PLATFORM: "/lib/python3/", Origin.LIBRARY: "/site-packages/", Origin.OWN: ""}
_PYTHONS_OWN_FILES = ("<string>", "<stdin>")
_OWN_WORD = re.compile(
    r"<(module|locals|lambda|genexpr|(list|set|dict)comp)>"  # Python's
    r"|<(frame|handlers|items|digits|referent id)>|\??"  # and the agent's
    r"|<(padding|value)( \d{1,3})?>"
)
_PRIVATE_NAME = re.compile(r"_(\w+?)(__\w+)")  # as Python stores a class's `__name`
_VARIABLE = re.compile(r"(?P<name>[^ ;=]+)(=(?P<id>[0-9a-f]{1,16})\b)?")


class PythonNames(SafeNames):
    def __init__(self, dump: HprofDump) -> None:
        super().__init__(dump)
        self._proven = ProvenWords(RawObjects(dump), self._frames)
        self._numbers: dict[str, int] = {}
        modules = (each.name for each in dump.classes if each.name.endswith(MODULE_SUFFIX))
        self._modules = {name.removesuffix(MODULE_SUFFIX) for name in modules}
        self.own_modules = sorted(map(self._name, self._proven.own_modules))

    def _name(self, text: str) -> str:
        """Return the name, or a stand-in that still shows its module and its kind of thing."""
        if self._is_code(text):
            return text
        if text.endswith("[]"):
            return self._word(text.removesuffix("[]")) + "[]"
        if text.endswith(MODULE_SUFFIX):
            return self._stand_in(text.removesuffix(MODULE_SUFFIX)) + MODULE_SUFFIX
        if text.startswith(FRAME_PREFIX):
            return FRAME_PREFIX + self._stand_in(text.removeprefix(FRAME_PREFIX))
        module = text.rpartition(".")[0]
        while module and module not in self._modules:
            module = module.rpartition(".")[0]
        if not module:
            return self._stand_in(text)
        return f"{self._word(module)}.{self._word(text.removeprefix(module + '.'))}"

    def _signature(self, frame: FrameRecord, redirect: Callable[[int], int]) -> str:
        if frame.id in self._dump.classes.by_id:  # a running frame's is there only as proof
            return ""

        def safe(variable: re.Match[str]) -> str:
            name = variable["name"]
            if not self._is_code(name):
                name = f"redacted_{self._number_of(name)}"  # a signature has only identifiers
            return f"{name}={redirect(int(variable['id'], 16)):x}" if variable["id"] else name

        return _VARIABLE.sub(safe, frame.signature.text)

    def _file(self, path: str) -> str:
        is_frozen = path.startswith("<frozen ") and self._is_code(path[len("<frozen ") : -1])
        if is_frozen or path in _PYTHONS_OWN_FILES:
            return path
        name = base_name(path) if path in self._proven.source_files else NO_SOURCE_FILE
        return _FOLDERS[origins.of_python_file(path)] + name

    def _word(self, text: str) -> str:
        return text if self._is_code(text) else self._stand_in(text)

    def _stand_in(self, text: str) -> str:
        return f"<redacted {self._number_of(text)}>"

    def _number_of(self, text: str) -> int:
        return self._numbers.setdefault(text, len(self._numbers) + 1)

    def _is_code(self, dotted_name: str) -> bool:
        return all(map(self._is_proven, dotted_name.split(".")))

    def _is_proven(self, word: str) -> bool:
        words = self._proven.words
        if word in words or _OWN_WORD.fullmatch(word):
            return True
        private = _PRIVATE_NAME.fullmatch(word)
        if not private or private[2] not in words:
            return False
        return private[1] in words or f"_{private[1]}" in words
