"""The heaps of a Node's threads, joined into one snapshot."""

import numpy as np

from ddms_server.heap.arrays import Array, spans
from ddms_server.heap.formats.v8.edges import ELEMENT, HIDDEN, PROPERTY, Edges
from ddms_server.heap.formats.v8.header import corrupt
from ddms_server.heap.formats.v8.ids import IDS_PER_THREAD
from ddms_server.heap.formats.v8.model import distinct
from ddms_server.heap.formats.v8.reader import JsonSnapshot
from protocol import ProtocolError, worker_heaps

MOST_THREAD_ID = 1 << 29  # so that no id passes 63 bits
_SCRIPTS_PER_HEAP = 1 << 32


def with_workers(main: JsonSnapshot) -> JsonSnapshot:
    """Return the snapshot with the heaps of the worker threads that its file holds, if any.

    It is partial if it lacks one, as all that Node itself writes do.
    """
    if (value := main.value_of(worker_heaps.KEY)) is None:
        if main.is_marked:  # its header says if it is partial, and our agent's names are gone
            return main
        if (running := _running_workers(main)) > 0 and main.ids.max() < IDS_PER_THREAD:
            main.partial, main.workers_left_out = True, running
        return main
    try:
        workers = worker_heaps.decode(value)
    except ProtocolError as error:
        raise corrupt(str(error)) from None
    heaps = {0: main}
    main.partial |= any(each.state not in ("whole", "ended") for each in workers)
    for thread_id, _, text in (each for each in workers if each.state == "whole"):
        heap = JsonSnapshot(np.frombuffer(text, np.uint8))
        is_alike = (heap.type_names, heap.edge_type_names) == (
            main.type_names,
            main.edge_type_names,
        )
        if not is_alike or heap.root or main.root or not 0 < thread_id < MOST_THREAD_ID:
            raise corrupt(f"worker thread {thread_id} is not of the same Node as the main thread")
        heaps[thread_id] = heap
    return _Joined(heaps) if len(heaps) > 1 else main


def _running_workers(snapshot: JsonSnapshot) -> int:
    """Count the program's worker threads, which does not include our agent's."""
    running = _count_holding(snapshot, "Worker", "<symbol kHandle>")  # which is null once it ends
    return running and running - _count_holding(snapshot, "Agent", "#thread")


def _count_holding(snapshot: JsonSnapshot, class_name: str, field: str) -> int:
    """Count the objects of a class that have an object in this field."""
    _, own = spans(snapshot.starts, snapshot.named("object", class_name))
    edges = snapshot.all_edges()
    own = own[edges.types[own] == PROPERTY]
    strings = [s for s in distinct(edges.names[own]).tolist() if snapshot.string(s) == field]
    targets = edges.targets[own[np.isin(edges.names[own], strings)]]
    return sum(snapshot.type_names[kind] == "object" for kind in snapshot.types[targets])


class _Joined(JsonSnapshot):
    """The nodes, edges and strings of each heap in turn. The first root has the edges of all.

    An id is the node's own, plus `IDS_PER_THREAD` times its thread's.
    """

    def __init__(self, by_thread: dict[int, JsonSnapshot]) -> None:
        heaps = list(by_thread.values())
        main = heaps[0]
        self.producer, self.partial = main.producer, main.partial
        self.type_names, self.edge_type_names = main.type_names, main.edge_type_names
        self._first_nodes = _firsts([len(heap.ids) for heap in heaps])
        self._first_strings = _firsts([heap.string_count for heap in heaps])
        for column in ("types", "sizes", "native_sizes", "detachedness"):
            setattr(self, column, np.concatenate([getattr(heap, column) for heap in heaps]))
        self.ids = np.concatenate([h.ids + n * IDS_PER_THREAD for n, h in by_thread.items()])
        self._join_strings(heaps)
        self._join_edges(heaps)
        self._join_places(heaps)

    def locations(self) -> Array:
        return self._locations

    def traces(self) -> Array:
        return self._traces

    def weak_map_edges(self) -> Array:
        return self._weak_map_edges

    def quoted_strings(self) -> tuple[Array, Array]:
        return self.text, self.spans

    def _join_strings(self, heaps: list[JsonSnapshot]) -> None:
        texts, places = zip(*(heap.quoted_strings() for heap in heaps), strict=True)
        shifts = _firsts([len(text) for text in texts])
        self.text = np.concatenate(texts)
        self.text.flags.writeable = False  # as a file is, so that no kernel is compiled anew
        self.spans = np.concatenate([own + by for own, by in zip(places, shifts, strict=True)])
        names = [heap.names + by for heap, by in zip(heaps, self._first_strings, strict=True)]
        self.names = np.concatenate(names)

    def _join_edges(self, heaps: list[JsonSnapshot]) -> None:
        of_roots = [self._moved(n, heap.edges(0, 1)) for n, heap in enumerate(heaps)]
        others = [self._moved(n, heap.edges(1, len(heap.ids))) for n, heap in enumerate(heaps)]
        self._edges = Edges(*map(np.concatenate, zip(*of_roots, *others, strict=True)))
        counts = np.concatenate([np.diff(heap.starts) for heap in heaps])
        counts[self._first_nodes] = 0
        counts[0] = sum(len(each.types) for each in of_roots)
        self._starts = np.append(0, counts.cumsum()).astype(np.uint32)
        weak_map_edges = [
            heap.weak_map_edges() - int(heap.starts[1]) + int(self._starts[first + 1])
            for heap, first in zip(heaps, self._first_nodes, strict=True)
        ]
        self._weak_map_edges = np.concatenate(weak_map_edges)

    def _moved(self, number: int, edges: Edges) -> Edges:
        """Return one heap's edges, with their names and targets renumbered for the joined one."""
        is_index = (edges.types == ELEMENT) | (edges.types == HIDDEN)
        names = np.where(is_index, edges.names, edges.names + self._first_strings[number])
        return Edges(edges.types, names, edges.targets + self._first_nodes[number])

    def _join_places(self, heaps: list[JsonSnapshot]) -> None:
        locations, traces, trace_nodes, last_frame = [], [], [], 0
        for number, heap in enumerate(heaps):
            first_node, first_string = self._first_nodes[number], self._first_strings[number]
            locations.append(
                heap.locations() + np.array([first_node, number * _SCRIPTS_PER_HEAP, 0, 0])
            )
            frames = heap.traces()
            shifts = np.array([last_frame, last_frame, first_string, first_string, 0, 0])
            is_shifted = frames != 0  # a caller of 0 is none
            is_shifted[:, 2:] = True
            traces.append(frames + shifts * is_shifted)
            own = heap.trace_nodes if len(frames) else np.zeros(len(heap.ids), np.uint32)
            trace_nodes.append(np.where(own, own + last_frame, own))
            last_frame += int(frames[:, 0].max(initial=0))
        self._locations, self._traces = np.concatenate(locations), np.concatenate(traces)
        if last_frame:
            self.trace_nodes = np.concatenate(trace_nodes)


def _firsts(counts: list[int]) -> list[int]:
    """Return where each of several runs begins, given their lengths."""
    return [sum(counts[:number]) for number in range(len(counts))]
