"""Looking inside objects without running the program's code.

`getattr`, `len`, `isinstance`, `==`, hashing and `sys.getsizeof` can all be overridden, on an
object or on its class. So types are read through `type`'s own descriptors, and objects through the
collector and through descriptors written in C.
"""

from __future__ import annotations

import ctypes
import gc
import sys
from collections import OrderedDict, deque
from itertools import chain
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)

from . import gil

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable

_MANAGED_DICT = 1 << 4
_HAVE_GC = 1 << 14
_GC_HEADER = sys.getsizeof([]) - [].__sizeof__()  # a free-threaded build has none

# Other C extensions, Cython's above all, may call back into Python to measure themselves.
_TRUSTED_SIZES = {"builtins", "collections", "array", "_io", "decimal", "numpy"}

# Getters that only read a pointer, though they are not member descriptors.
_PLAIN_GETTERS: dict[type, tuple[str, ...]] = {
    CellType: ("cell_contents",),
    FunctionType: ("__code__", "__defaults__", "__kwdefaults__", "__name__", "__qualname__"),
    BuiltinFunctionType: ("__self__",),
}
_CODE_PARTS = ("co_consts", "co_names", "co_name", "co_filename")

_generic_dict = gil.python_api(
    "PyObject_GenericGetDict", ctypes.py_object, ctypes.py_object, ctypes.c_void_p
)


def _of_type(kind: type, attribute: str) -> Any:
    return vars(type)[attribute].__get__(kind)


def bases(kind: type) -> tuple[type, ...]:
    return _of_type(kind, "__mro__") or (kind,)


def class_dict(kind: type) -> dict[Any, Any]:
    proxy = _of_type(kind, "__dict__")
    return {} if proxy is None else gc.get_referents(proxy)[0]


def instance_dict(instance: object) -> dict[Any, Any]:
    """Return the object's `__dict__`. Making one costs the object some memory and speed."""
    return _generic_dict(ctypes.py_object(instance), None)  # type: ignore[no-any-return]


def named_items(table: dict[Any, Any]) -> dict[str, Any]:
    return {key: value for key, value in list(dict.items(table)) if type(key) is str}


def module_of(kind: type) -> str:
    try:
        module = _of_type(kind, "__module__")
    except AttributeError:
        return "?"
    return module if type(module) is str else "?"


def name_of(kind: type) -> str:
    return ".".join([module_of(kind), _of_type(kind, "__qualname__")])


def module_attribute(module_name: str, name: str) -> Any:
    """Return a module's attribute, or None if it has none or the program has not imported it."""
    module = sys.modules.get(module_name)
    return instance_dict(module).get(name) if issubclass(type(module), ModuleType) else None


def is_written_in_c(kind: type) -> bool:
    """Return whether the type has C methods of its own. A Python class can copy only its name."""
    return any(
        (type(each) is WrapperDescriptorType and each.__objclass__ is kind)
        or (type(each) is MethodDescriptorType and each.__objclass__ is kind)
        or (type(each) is BuiltinFunctionType and name == "__new__" and each.__self__ is kind)
        for name, each in named_items(class_dict(kind)).items()
    )


def has_dict(kind: type) -> bool:
    return bool(_of_type(kind, "__dictoffset__")) or keeps_attributes_inline(kind)


def keeps_attributes_inline(kind: type) -> bool:
    """Return whether an instance has no dict until someone asks for it, as from 3.11."""
    return bool(_of_type(kind, "__flags__") & _MANAGED_DICT)


def hidden_header_size(kind: type) -> int:
    """Return the bytes that lie before an instance's address, which `__sizeof__` leaves out."""
    for_collector = _GC_HEADER if _of_type(kind, "__flags__") & _HAVE_GC else 0
    for_attributes = 16 if keeps_attributes_inline(kind) else 0
    return for_collector + for_attributes


def basic_size(kind: type) -> int:
    return int(_of_type(kind, "__basicsize__"))


def sizer(kind: type) -> Callable[[Any], int]:
    """Return the type's nearest `__sizeof__` that is sure to run no Python code."""
    for base in bases(kind):
        method = class_dict(base).get("__sizeof__")
        is_its_own = type(method) is MethodDescriptorType and method.__objclass__ is base
        if is_its_own and module_of(base) in _TRUSTED_SIZES:
            return method  # type: ignore[return-value]
    return object.__sizeof__


def slot_getters(kind: type) -> dict[str, Callable[[Any], Any]]:
    """Return the getters of the type's `__slots__` and C members, by name."""
    getters = {}
    for base in reversed(bases(kind)):
        plain = _PLAIN_GETTERS.get(base, ()) if type(base) is type else ()
        for name, member in named_items(class_dict(base)).items():
            if name in plain or (
                type(member) is MemberDescriptorType and member.__objclass__ is base
            ):
                getters[name] = member.__get__
    getters.pop("__dict__", None)
    return getters


def is_plain_attribute(kind: type, name: str) -> bool:
    """Return whether `object.__getattribute__` would read it with no descriptor in the way."""
    for base in bases(kind):
        if name in class_dict(base):
            value = class_dict(base)[name]
            return not any("__get__" in class_dict(each) for each in bases(type(value)))
    return True


def entries_reader(kind: type) -> Callable[[Any], Iterable[Any]] | None:
    """Return a function that lists an instance's entries, or None if it is no built-in container.

    Subclasses count as containers. A dict's keys and values take turns.
    """
    inherited = set(map(id, bases(kind)))
    if id(OrderedDict) in inherited:
        return lambda instance: chain.from_iterable(_items_in_order(instance))
    if id(dict) in inherited:
        return lambda instance: chain.from_iterable(list(dict.items(instance)))
    if id(tuple) in inherited and is_written_in_c(kind):
        return _filled_slots
    containers: list[Any] = [list, tuple, set, frozenset, deque]
    return next((base.__iter__ for base in containers if id(base) in inherited), None)


def _items_in_order(instance: OrderedDict[Any, Any]) -> list[tuple[Any, Any]]:
    """Return an `OrderedDict`'s items in its own order. Its iterator would hash each key.

    The collector shows the keys in that order. After them it shows the dict's keys and values, or
    only the values if all keys are texts.
    """
    items = list(dict.items(instance))
    item_of = {id(item[0]): item for item in items}
    found, count = gc.get_referents(instance), len(items)
    for following in (2 * count, count):
        keys = list(map(id, found[-following - count : -following]))
        if item_of.keys() == set(keys):
            return [item_of[key] for key in keys]
    return items


def _filled_slots(instance: tuple[Any, ...]) -> list[Any]:
    """Return a tuple's entries by way of the collector, since C may not have filled them all."""
    found = [each for each in gc.get_referents(instance) if each is not type(instance)]
    return found[: tuple.__len__(instance)]


def referents(instance: Any) -> list[Any]:
    """Return what the object refers to, even what the collector omits as no part of a cycle."""
    found = gc.get_referents(instance)
    kind = type(instance)
    if kind is CodeType:
        found += [getattr(instance, part) for part in _CODE_PARTS]
    elif issubclass(kind, dict):
        found += dict.keys(instance)
    return found
