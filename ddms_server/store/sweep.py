"""One pass of retention."""

import logging
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from ddms_server.model.errors import Busy, NotFound, StorageFailed
from ddms_server.model.values import Dump
from ddms_server.store.retention import Retention
from ddms_server.store.store import Store

ALWAYS_RECOUNT_UP_TO = 2000  # dumps
RECOUNT_PAUSE_PER_DUMP = 0.003  # seconds, for a larger store

log = logging.getLogger(__name__)


class Sweeper:
    """`must_stay` is asked of each dump just before it would go."""

    def __init__(
        self, store: Store, limits: Retention, must_stay: Callable[[Dump], bool] = lambda _: False
    ) -> None:
        self.is_over = False  # after the last pass
        self._store = store
        self._limits = limits
        self._must_stay = must_stay
        self._undeletable: set[str] = set()
        self._recounted_at = time.monotonic()  # the store has just read its folder

    def sweep(self, now: datetime) -> Iterator[Dump]:
        """Delete what is too old, then the oldest while a limit is passed. Yields each."""
        limits = self._limits
        if limits.max_age is not None:
            age = timedelta(seconds=min(limits.max_age, now.timestamp()))
            yield from filter(self._remove, self._store.expendable(before=now - age))
        count, size = self._store.usage()
        if limits.is_exceeded_by(count, size) and self._is_recount_due(count):
            self._store.notice_missing_files()  # someone may have made room by hand
            self._recounted_at = time.monotonic()
            count, size = self._store.usage()
        if limits.max_bytes is not None:  # an index can be built again, and so goes first
            self._store.trim_indexes(max(limits.max_bytes - size, 0))
        candidates = filter(self._remove, self._store.expendable())
        while limits.is_exceeded_by(count, size) and (dump := next(candidates, None)):
            count, size = count - 1, size - dump.file_bytes
            yield dump
        self.is_over = limits.is_exceeded_by(count, size)

    def _is_recount_due(self, count: int) -> bool:
        waited = time.monotonic() - self._recounted_at
        return count <= ALWAYS_RECOUNT_UP_TO or waited >= count * RECOUNT_PAUSE_PER_DUMP

    def _remove(self, dump: Dump) -> bool:
        if self._must_stay(dump) or not self._store.is_still_expendable(dump):
            return False
        try:
            self._store.remove_if_unused(dump.id)
        except (Busy, NotFound):
            return False
        except (StorageFailed, OSError) as error:  # which must not shield the later dumps
            if dump.id not in self._undeletable:
                self._undeletable.add(dump.id)
                log.error("retention cannot delete dump %s: %s", dump.id, error)
            return False
        return True
