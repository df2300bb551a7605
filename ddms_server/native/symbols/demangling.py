"""The names of C++ and Rust functions, as their authors would write them."""

import ctypes
import re
import subprocess
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import Any

_RUST = re.compile(rb"(_R[A-Z]\w+|_ZN[\w$.]+17h[0-9a-f]{16}E)(\.[\w.]+)?")
_RUST_HASHES = re.compile(rb"::h[0-9a-f]{16}\b|(?<=\w)\[[0-9a-f]+\]")
_COPY_SUFFIX = re.compile(rb"(\.(isra|part|constprop|cold|lto_priv|llvm|localalias)(\.\d+)?)+$")


def demangled(names: Collection[bytes]) -> dict[bytes, str]:
    """A name that cannot be read stays as it is."""
    plain = {name: _COPY_SUFFIX.sub(b"", name) for name in names}
    of_rust = _from_rust([name for name in plain.values() if _RUST.fullmatch(name)])
    return {
        name: (of_rust.get(bare) or _from_cxx(bare)).decode(errors="replace")
        for name, bare in plain.items()
    }


def _from_rust(names: list[bytes]) -> dict[bytes, bytes]:
    """By binutils, which comes with the compiler that builds the hooks."""
    with suppress(OSError, subprocess.CalledProcessError):
        if names:
            said = subprocess.check_output(["c++filt"], input=b"\n".join(names))
            return dict(zip(names, _RUST_HASHES.sub(b"", said).splitlines(), strict=False))
    return {}


def _from_cxx(name: bytes) -> bytes:
    if name.startswith(b"_Z") and (demangle := _cxx_demangler()):
        text = ctypes.c_void_p(demangle(name, None, None, None))
        name = ctypes.string_at(text) if text else name
        ctypes.pythonapi.free(text)
    return name


@cache
def _cxx_demangler() -> Any:
    """That of libstdc++, which any machine that runs C++ has."""
    with suppress(OSError):
        demangle = ctypes.PyDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = ctypes.c_void_p
        return demangle
    return None
