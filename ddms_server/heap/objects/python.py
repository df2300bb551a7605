"""The objects of a Python program, as our agent writes them in HPROF."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.objects.base import Ref
from ddms_server.heap.objects.hprof import HprofObjects

KEY_LENGTH = 40


class PythonObjects(HprofObjects):
    def native_sizes(self) -> tuple[Array, Array]:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)

    def text_in(self, data: int, holder: int, most: int) -> str | None:
        is_text = self.class_name(holder) == "builtins.str"
        return self.characters(Ref(data), 0, most) if is_text else None

    def _element_name(self, array: int, index: int) -> str:
        is_value = index % 2 and self.class_name(array) == "builtins.dict[]"
        key = self.node_of(int(self.elements(array)[index - 1])) if is_value else None
        return f"[{(key and self._key(key)) or index}]"

    def _key(self, key: Ref) -> str | None:
        """A key of a dict as Python writes it, if it is text or a number."""
        if self.class_name(key) == "builtins.int":
            return str(self.field(key, "value"))
        if self.class_name(key) != "builtins.str":
            return None
        text = self.characters(self.field(key, "value"), 0, KEY_LENGTH)
        return repr(text) if text.strip("\0") else None  # it is blank if it was redacted
