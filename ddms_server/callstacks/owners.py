"""Whose code a frame is."""

import re
from enum import IntEnum
from functools import lru_cache

from ddms_server.callstacks.names import title
from protocol.pprof import ProfileFrame


class Owner(IntEnum):
    """The higher, the better a frame serves as the title of its stack."""

    STANDARD = 0  # the language's library or interpreter, or an allocator
    UNNAMED = 1  # stripped code of the system's
    SYSTEM = 2  # installed with the system, as libssl is
    USER = 3


_STANDARD_NAME = re.compile(
    r"[<&*]*(mut |const |dyn )?(std|__gnu_cxx|__cxxabiv1|__rustc)::"
    r"|operator new|__rust_|__rdl_|__libc_|_start$"
)
# In C++ these could be the user's own namespaces, but there a name has parameters or a file.
_RUST_STANDARD_NAME = re.compile(
    r"[<&*]*(mut |const |dyn )?(alloc|core|hashbrown)::|<(\w+|[\[(].*) as (alloc|core|std)::"
)
_STANDARD_FILE = re.compile(
    r"/usr/include/|/include/c\+\+/"
    r"|^/rustc/|^/rust/deps/|^/usr/src/rustc-|/rustlib/src/|(^|/)library/(std|core|alloc)/src/"
)
_STANDARD_LIBRARY = re.compile(
    r"/(ld-linux[\w-]*|lib(c|m|dl|pthread|gcc_s|stdc\+\+|c\+\+(abi)?|(je|mi|tc)malloc\w*))[.-][^/]*$"
)
# Programs wrap malloc in such as xmalloc, zcalloc, sqlite3DbMallocRaw, ngx_palloc and g_strdup.
_ALLOCATOR_NAME = re.compile(
    r"((?i:(m|c|re|p|pn|z|x)alloc|memalign|strn?dup|memdup))(?![a-z])[^:]*$|(\b|_)alloc$|Alloc$"
)
_SYSTEM_FOLDER = re.compile(r"(/usr)?/(lib|lib64|libexec|bin|sbin)/|.*/lib-dynload/")

_PYTHON = re.compile(r"/(lib)?python[\d.]*[dmt]*(\.so[\d.]*)?( \(deleted\))?$")
_RUNS_PYTHON_CODE = re.compile(r"_?PyEval_EvalFrame|_TAIL_CALL_")
# What Python's headers, Cython, PyO3, pybind11, nanobind and Boost put into an extension.
_BINDING_NAME = re.compile(
    r"__Pyx_|[<&*]*(mut )?(pyo3(_ffi)?|pybind11|nanobind|boost::python)::|<.* as pyo3::"
)
_BINDING_FILE = re.compile(r"/include/(python\d[^/]*|pybind11|nanobind)/|/pyo3(-ffi)?-\d[^/]*/src/")


def owner_of(frame: ProfileFrame) -> Owner:
    return _owner(frame.function, frame.file, frame.module.path if frame.module else "")


def may_hide_own(frame: ProfileFrame) -> bool:
    """Whether it is in a file of the user's that has no debug information for it."""
    module = frame.module.path if frame.module else ""
    is_users = module and not _SYSTEM_FOLDER.match(module) and not _is_standard_module(module)
    return bool(is_users and not frame.file and frame.function != "_start")


def runs_python_code(frame: ProfileFrame) -> bool:
    """Return whether the frame is CPython's loop over bytecode."""
    return bool(_RUNS_PYTHON_CODE.match(frame.function))


def is_in_python(frame: ProfileFrame) -> bool:
    """Return whether the frame is in CPython's executable or library."""
    return bool(frame.module and _PYTHON.search(frame.module.path))


def is_allocator(frame: ProfileFrame) -> bool:
    return bool(_ALLOCATOR_NAME.search(title(frame.function)))


def _is_standard_module(module: str) -> bool:
    return bool(_STANDARD_LIBRARY.search(module) or _PYTHON.search(module))


@lru_cache(1 << 16)
def _owner(function: str, file: str, module: str) -> Owner:
    name, is_named = title(function), ProfileFrame(function).is_named
    if _is_standard_module(module) or _STANDARD_FILE.search(file) or _STANDARD_NAME.match(name):
        return Owner.STANDARD
    if _BINDING_NAME.match(name) or _BINDING_FILE.search(file):
        return Owner.STANDARD
    if not file and not function.endswith(")") and _RUST_STANDARD_NAME.match(name):
        return Owner.STANDARD
    if is_named and _ALLOCATOR_NAME.search(name):
        return Owner.STANDARD
    if _SYSTEM_FOLDER.match(module):
        return Owner.SYSTEM if is_named else Owner.UNNAMED
    return Owner.USER
