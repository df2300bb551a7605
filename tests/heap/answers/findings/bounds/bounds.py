"""Caches that fill, and leaks that look like them. The argument is how many batches to do."""

import asyncio
import functools
import logging.handlers
import queue
import re
import sys
from collections import OrderedDict, deque
from pathlib import Path

BATCH, MOST = 40, 1000


def parcel(_key=None):
    return bytes(500)


class PageCache:
    def __init__(self, max_size=MOST):
        self.max_size, self.pages = max_size, OrderedDict()


class Recent(OrderedDict):
    def __init__(self):
        super().__init__()
        self.max_entries, self.log = MOST, None


class Uploads:
    def __init__(self):
        self.max_size, self.files = MOST, {}


class CachePool(PageCache):
    pass


class Cache:
    """Simulates the base class of cachetools."""

    __module__ = "cachetools"

    def __init__(self):
        self.__data, self.__currsize, self.__maxsize = {}, 0, MOST

    def put(self, key, value, weight):
        self.__data[key] = value
        self.__currsize += weight


def pure_lru_cache(function):
    """Return the wrapper that an interpreter without `_functools` would make."""
    module = {"__name__": "pure_functools"}
    source = Path(functools.__file__).read_text()
    exec(source.replace("from _functools", "from _absent"), module)
    return module["lru_cache"](MOST)(function)


memo, endless_memo = functools.lru_cache(MOST)(parcel), functools.cache(parcel)
pure_memo = pure_lru_cache(parcel)
ring, endless_ring, vast_ring = deque(maxlen=MOST), deque(), deque(maxlen=10**7)
ring_of_lists, ring_with_one_list = deque(maxlen=MOST), deque([[]], maxlen=MOST)
jobs, endless_jobs, async_jobs = queue.Queue(MOST), queue.Queue(), asyncio.Queue(MOST)
handler, targetless = logging.handlers.BufferingHandler(MOST), logging.handlers.MemoryHandler(MOST)
own, overfull, raised, pool = PageCache(), PageCache(BATCH), PageCache(), CachePool()
recent, recent_with_log, uploads = Recent(), Recent(), Uploads()
recent_with_log.log = []
weighed, weightless = Cache(), Cache()

for number in range(int(sys.argv[1]) * BATCH):
    key = f"key {number:05}"
    for function in (memo, endless_memo, pure_memo):
        function(key + ".")
    for each in (ring, endless_ring, vast_ring, ring_with_one_list, ring_with_one_list[0]):
        each.append(parcel())
    ring_of_lists.append([])
    for each in ring_of_lists if number % BATCH == BATCH - 1 else ():
        each.append(parcel())
    for each in (jobs, endless_jobs, async_jobs):
        each.put_nowait(parcel())
    for each in (handler, targetless):
        each.handle(logging.makeLogRecord({"msg": parcel(), "levelno": logging.INFO}))
    for each in (own.pages, overfull.pages, raised.pages, pool.pages, uploads.files):
        each[key] = parcel()
    raised.max_size += 1
    recent[key], recent_with_log[key] = parcel(), parcel()
    recent_with_log.log.append(parcel())
    weighed.put(key, parcel(), weight=2)
    weightless.put(key, parcel(), weight=0)
    re.compile(key)

print(flush=True)
sys.stdin.read()
