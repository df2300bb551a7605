"""Reading the threads of an HPROF dump."""

import struct
from bisect import bisect_left
from collections import Counter

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.index.graph import nodes_with_ids
from ddms_server.heap.index.tables import Stacks
from ddms_server.heap.objects.hprof.classes import DeclaredClasses
from ddms_server.heap.objects.interface import Ref, StackFrame, Variable

UNKNOWN_FRAME = "(unknown frame)"
_TRACE_HEAD = struct.Struct(">8xI")  # two serials, and the number of frames


class StackReader:
    """A thread is known by its number in `Stacks`."""

    def __init__(self, data: memoryview, stacks: Stacks, classes: DeclaredClasses) -> None:
        self._data, self._stacks, self._classes = data, stacks, classes
        self._id = classes.formats[tags.REFERENCE]
        # The frame's id, its method, its signature, its file, its class's serial, and its line.
        self._frame = struct.Struct(f">4{self._id}Ii")
        self._read: dict[int, StackFrame | None] = {}

    def stack(self, thread: int) -> list[StackFrame]:
        """Return a thread's frames, without their locals."""
        return self.trace(int(self._stacks.thread_traces[thread]))

    def depth(self, thread: int) -> int:
        """Return how many frames a thread has, without reading them."""
        found = _index_in(self._stacks.trace_serials, int(self._stacks.thread_traces[thread]))
        if found is None:
            return 0
        return int(_TRACE_HEAD.unpack_from(self._data, self._stacks.trace_offsets[found])[0])

    def frames(self, thread: int, local_shares: Array) -> list[StackFrame]:
        """Return a thread's frames. Locals that name none, as on Android, are in one more."""
        stacks = self._stacks
        frames = [*(frame._replace(locals=[]) for frame in self.stack(thread)), _unknown_frame()]
        own = slice(*(bisect_left(stacks.local_threads.data, t) for t in (thread, thread + 1)))
        columns = stacks.local_depths[own], stacks.local_nodes[own], local_shares[own]
        shares = Counter[tuple[int, int]]()  # a root may be repeated
        for depth, node, share in zip(*(column.tolist() for column in columns), strict=True):
            shares[depth if 0 <= depth < len(frames) - 1 else -1, node] += share
        for (depth, node), share in shares.items():
            frames[depth].locals.append(Variable(None, Ref(node), share))
        return frames if frames[-1].locals else frames[:-1]

    def trace(self, serial: int) -> list[StackFrame]:
        """Return a trace's frames, innermost first, or none if the dump lacks it."""
        if (found := _index_in(self._stacks.trace_serials, serial)) is None:
            return []
        at = int(self._stacks.trace_offsets[found])
        [count] = _TRACE_HEAD.unpack_from(self._data, at)
        frame_ids = struct.unpack_from(f">{count}{self._id}", self._data, at + _TRACE_HEAD.size)
        return [self.frame(frame_id) or _unknown_frame() for frame_id in frame_ids]

    def frame(self, frame_id: int) -> StackFrame | None:
        if frame_id not in self._read:
            self._read[frame_id] = self._read_frame(frame_id)
        return self._read[frame_id]

    def lines(self, frame_ids: Array) -> Array:
        """Return the line of each frame, or 0 where it is unknown."""
        stacks, lines = self._stacks, np.zeros(len(frame_ids), np.int32)
        if len(stacks.frame_ids):
            found = nodes_with_ids(stacks.frame_ids, frame_ids)
            ends = stacks.frame_offsets[found[found >= 0]] + self._frame.size
            stored = np.frombuffer(self._data, np.uint8)[ends[:, None] + np.arange(-4, 0)]
            lines[found >= 0] = stored.view(">i4").ravel().clip(0)
        return lines

    def signature(self, frame_id: int) -> str | None:
        return self._string(record[2]) if (record := self._record(frame_id)) else None

    def _record(self, frame_id: int) -> tuple[int, ...] | None:
        if (found := _index_in(self._stacks.frame_ids, frame_id)) is None:
            return None
        return self._frame.unpack_from(self._data, self._stacks.frame_offsets[found])

    def _read_frame(self, frame_id: int) -> StackFrame | None:
        if not (record := self._record(frame_id)):
            return None
        _, method, _, file, serial, line = record
        function = "?" if (name := self._string(method)) is None else name
        if (load := _index_in(self._stacks.class_serials, serial)) is not None:
            kind = self._classes.with_id(int(self._stacks.class_ids[load]))
            function = f"{self._classes.names[kind]}.{function}"
        return StackFrame(function, self._string(file), line if line > 0 else None, [])

    def _string(self, string_id: int) -> str | None:
        if (found := _index_in(self._stacks.string_ids, string_id)) is None:
            return None
        return self._stacks.string_text[slice(*self._stacks.string_spans[found])].tobytes().decode()


def _unknown_frame() -> StackFrame:
    return StackFrame(UNKNOWN_FRAME, None, None, [])


def _index_in(sorted_keys: Array, key: int) -> int | None:
    found = bisect_left(sorted_keys.data, key)
    return found if found < len(sorted_keys) and sorted_keys[found] == key else None
