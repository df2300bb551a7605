"""What the functions and methods of Python's own library do to the objects that keep things."""

from typing import NamedTuple

from ddms_server.heap.languages.python.held_by_c import AT_EXIT, AT_FORK
from ddms_server.model.lines import LineKind


def _kinds(*, adds: str, removes: str) -> dict[str, LineKind]:
    adding: dict[str, LineKind] = dict.fromkeys(adds.split(), "adds")
    removing: dict[str, LineKind] = dict.fromkeys(removes.split(), "removes")
    return adding | removing


CACHED_FUNCTION = "functools._lru_cache_wrapper"
KEEPING_CALLS = {CACHED_FUNCTION, "unittest.mock.NonCallableMock"}  # to call one adds to it
COLLECTIONS = {"list", "dict", "set", "tuple", "deque", "OrderedDict", "bytearray", "Counter"}
JOINING = {"concat", "concatenate", "append", "union", "join", "vstack", "hstack", "chain"}

# What a method does to its object.
_METHODS = _kinds(
    adds="""append appendleft extend extendleft insert add update setdefault __setitem__ put
        put_nowait write writelines feed feed_data push callback enter_context enter_async_context
        push_async_callback push_async_exit dump add_done_callback addHandler addFilter enter
        enterabs submit register fromlist frombytes add_note""",
    removes="""pop popleft popitem remove discard clear __delitem__ difference_update
        intersection_update get_nowait truncate cache_clear clear_memo pop_all close aclose
        remove_done_callback removeHandler removeFilter cancel unregister reset_mock""",
)
# What a function does to its first argument.
FUNCTIONS = _kinds(
    adds="heappush insort insort_left insort_right setattr", removes="heappop delattr"
)
_QUEUES = {"queue.Queue", "_queue.SimpleQueue", "asyncio.queues.Queue"}
# What a method does to one field of its object, where that is not its entries.
_METHODS_BY_FIELD = {
    "_waiters": _kinds(adds="wait wait_for acquire", removes="set release notify notify_all"),
    "_getters": _kinds(adds="get", removes="put put_nowait"),
    "_putters": _kinds(adds="put", removes="get get_nowait"),
    "_exception": _kinds(adds="result", removes=""),  # to the traceback of a future's
}


def methods_of(classes: list[str], *, collection: str) -> dict[str, LineKind]:
    """Return what the methods of an object of these classes do to a collection in it."""
    if collection in _METHODS_BY_FIELD and not classes[0].startswith(("builtins.", "collections.")):
        return _METHODS_BY_FIELD[collection]
    return _METHODS if _QUEUES.isdisjoint(classes) else _METHODS | {"get": "removes"}


class Registry(NamedTuple):
    """A part of Python that keeps what it is given, and the calls that add to it and remove.

    It is known by any of its `signs` on the way to a holder: the name of a root, a variable with
    its class or module, or the class of objects that pile up. A call is a function's full name, or
    a method's after a dot. If it is `by_name`, it keeps one object for each first argument.
    """

    signs: list[str]
    calls: dict[str, LineKind]
    by_name: bool = False


def _registry(*signs: str, adds: str, removes: str = "", by_name: bool = False) -> Registry:
    return Registry(list(signs), _kinds(adds=adds, removes=removes), by_name)


COMMON_METHODS = {".start", ".submit", ".shutdown", ".detach"}  # any class may have one

REGISTRIES = [
    _registry(AT_EXIT, "atexit.<items>", adds="atexit.register", removes="atexit.unregister"),
    _registry(AT_FORK, adds="os.register_at_fork"),
    _registry("search functions of codecs.register", adds="codecs.register"),
    _registry("threading._threading_atexits", adds="threading._register_atexit"),
    _registry(
        "weakref.finalize._registry",
        "weakref.finalize",
        "weakref.finalize._Info",
        adds="weakref.finalize tempfile.TemporaryDirectory",
        removes=".detach",
    ),
    _registry("multiprocessing.util._finalizer_registry", adds="multiprocessing.util.Finalize"),
    _registry("logging.Logger", adds="logging.getLogger .getChild", by_name=True),
    _registry("logging.Logger.handlers", adds=".addHandler", removes=".removeHandler"),
    _registry("logging.Filterer.filters", adds=".addFilter", removes=".removeFilter"),
    _registry(
        "threading.Thread",
        adds="""threading.Thread threading.Timer concurrent.futures.thread.ThreadPoolExecutor
            multiprocessing.pool.ThreadPool .start""",
        removes=".shutdown",
    ),
    _registry("concurrent.futures.thread._WorkItem", adds=".submit .run_in_executor"),
    _registry(
        "_asyncio.Task",
        "asyncio.tasks.Task",
        adds=""".create_task asyncio.create_task asyncio.ensure_future asyncio.Task asyncio.gather
            asyncio.shield asyncio.wait asyncio.as_completed
            asyncio.run_coroutine_threadsafe""",
    ),
    _registry(
        "asyncio.events.TimerHandle", adds=".call_later .call_at asyncio.wait_for asyncio.timeout"
    ),
    _registry("asyncio.base_events.BaseEventLoop._ready", adds=".call_soon .call_soon_threadsafe"),
    _registry(
        "selectors.SelectorKey",
        adds=".add_reader .add_writer",
        removes=".remove_reader .remove_writer",
    ),
    _registry(
        "_asyncio.Future.<items>",
        "_asyncio.Task.<items>",
        "concurrent.futures._base.Future._done_callbacks",
        adds=".add_done_callback asyncio.wait asyncio.shield",
        removes=".remove_done_callback",
    ),
    _registry(
        "sys.modules",
        adds="importlib.import_module importlib.util.module_from_spec types.ModuleType",
        by_name=True,
    ),
    _registry(
        "warnings.filters",
        adds="warnings.filterwarnings warnings.simplefilter",
        removes="warnings.resetwarnings",
        by_name=True,
    ),
    _registry("__warningregistry__", "warnings.onceregistry", adds="warnings.warn", by_name=True),
    _registry("warnings.WarningMessage", adds="warnings.warn"),
    _registry("copyreg.dispatch_table", adds="copyreg.pickle"),
    _registry("_contextvars.ContextVar", adds="contextvars.ContextVar"),
]
