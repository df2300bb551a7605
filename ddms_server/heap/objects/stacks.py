"""Reading the threads of an HPROF dump."""

import struct
from bisect import bisect_left
from collections import Counter

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.index.tables import Stacks
from ddms_server.heap.objects.base import Ref, StackFrame, Variable
from ddms_server.heap.objects.classes import Classes

_TRACE_HEAD = struct.Struct(">8xI")  # two serials, and the number of frames


class StackReader:
    """A thread is known by its number in `Stacks`. `shares` are by local."""

    def __init__(self, data: memoryview, stacks: Stacks, shares: Array, classes: Classes) -> None:
        self._data, self._stacks, self._classes = data, stacks, classes
        self._shares, self._id = shares, classes.formats[tags.REFERENCE]
        # The frame's id, its method, its signature, its file, its class's serial, and its line.
        self._frame = struct.Struct(f">4{self._id}Ii")

    def top_function(self, thread: int) -> str | None:
        frame_ids = self._frame_ids(thread)
        return self._read_frame(frame_ids[0]).function if frame_ids else None

    def frames(self, thread: int) -> list[StackFrame]:
        """Locals that name no frame, as all do on Android, are in one more frame at the end."""
        stacks = self._stacks
        frames = [*map(self._read_frame, self._frame_ids(thread)), _unknown_frame()]
        own = slice(*(bisect_left(stacks.local_threads.data, t) for t in (thread, thread + 1)))
        columns = stacks.local_depths[own], stacks.local_nodes[own], self._shares[own]
        shares = Counter[tuple[int, int]]()  # a root may be repeated
        for depth, node, share in zip(*(column.tolist() for column in columns), strict=True):
            shares[depth if 0 <= depth < len(frames) - 1 else -1, node] += share
        for (depth, node), share in shares.items():
            frames[depth].locals.append(Variable(None, Ref(node), share))
        return frames if frames[-1].locals else frames[:-1]

    def _frame_ids(self, thread: int) -> tuple[int, ...]:
        if not (at := int(self._stacks.trace_offsets[thread])):
            return ()
        [count] = _TRACE_HEAD.unpack_from(self._data, at)
        return struct.unpack_from(f">{count}{self._id}", self._data, at + _TRACE_HEAD.size)

    def _read_frame(self, frame_id: int) -> StackFrame:
        stacks = self._stacks
        if (found := _index_in(stacks.frame_ids, frame_id)) is None:
            return _unknown_frame()
        _, method, _, file, serial, line = self._frame.unpack_from(
            self._data, stacks.frame_offsets[found]
        )
        function = self._string(method) or "?"
        if (load := _index_in(stacks.class_serials, serial)) is not None:
            kind = self._classes.with_id(int(stacks.class_ids[load]))
            function = f"{self._classes.names[kind]}.{function}"
        return StackFrame(function, self._string(file), line if line > 0 else None, [])

    def _string(self, string_id: int) -> str | None:
        if (found := _index_in(self._stacks.string_ids, string_id)) is None:
            return None
        return self._stacks.string_text[slice(*self._stacks.string_spans[found])].tobytes().decode()


def _unknown_frame() -> StackFrame:
    return StackFrame("(unknown frame)", None, None, [])


def _index_in(sorted_keys: Array, key: int) -> int | None:
    found = bisect_left(sorted_keys.data, key)
    return found if found < len(sorted_keys) and sorted_keys[found] == key else None
