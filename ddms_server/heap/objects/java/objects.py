"""The objects of a JVM or an Android app."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.objects.base import Ref
from ddms_server.heap.objects.hprof import HprofObjects
from ddms_server.heap.objects.java import android


class JavaObjects(HprofObjects):
    def native_sizes(self) -> tuple[Array, Array]:
        sizes = android.native_sizes(self)
        return np.array(list(sizes), np.int64), np.array(list(sizes.values()), np.int64)

    def text_in(self, data: int, holder: int, most: int) -> str | None:
        if self.class_name(holder) != "java.lang.String":
            return None
        encoding = "utf-16-le" if self.field(Ref(holder), "coder") else "latin-1"
        return self.characters(Ref(data), 0, most, encoding)
