"""What happens in the daemon, for whoever listens."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import trio

BACKLOG = 4096

Event = tuple[str, dict[str, Any]]


class Events:
    """Publishing never waits. A listener that falls behind is ended, so it knows to catch up."""

    def __init__(self, counters: Counter[str]) -> None:
        self._counters = counters
        self._listeners: set[trio.MemorySendChannel[Event]] = set()

    @property
    def has_listeners(self) -> bool:
        return bool(self._listeners)

    def publish(self, kind: str, data: dict[str, Any]) -> None:
        for listener in list(self._listeners):
            try:
                listener.send_nowait((kind, data))
            except trio.WouldBlock:
                self._counters["slow_event_listeners"] += 1
                self._end(listener)

    @asynccontextmanager
    async def listen(self) -> AsyncIterator[trio.MemoryReceiveChannel[Event]]:
        listener, events = trio.open_memory_channel[Event](BACKLOG)
        self._listeners.add(listener)
        try:
            yield events
        finally:
            self._end(listener)

    def close(self) -> None:
        for listener in list(self._listeners):
            self._end(listener)

    def _end(self, listener: trio.MemorySendChannel[Event]) -> None:
        self._listeners.discard(listener)
        listener.close()
