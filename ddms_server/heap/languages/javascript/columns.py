"""The objects of a JavaScript program as columns."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.languages.javascript.objects import CONSTANTS, ODDBALL, STRING_TYPES
from ddms_server.heap.objects.columns import Column
from ddms_server.heap.objects.snapshot.columns import SnapshotColumns


class JavaScriptColumns(SnapshotColumns):
    table_names = ("table", "LinkedMap", "LinkedSet", "Elements")
    missing_fields = ". A snapshot leaves out a field that holds only numbers"

    def may_lack_numbers(self, field: Column) -> bool:
        assert field.is_known is not None
        return int((~field.is_known).sum()) > 1  # one row may be the class's prototype

    def string_nodes(self) -> Array:
        return self._nodes.of_type(*STRING_TYPES, "sliced string")

    def scalar_nodes(self) -> Array:
        hidden = self._nodes.of_type("hidden")
        names = self._tables.names[hidden]
        meant = [
            n for n in np.unique(names).tolist() if self._nodes.string(n) in (*CONSTANTS, ODDBALL)
        ]
        return np.concatenate([hidden[np.isin(names, meant)], self._nodes.of_type("number")])
