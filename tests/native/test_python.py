"""A Python's small blocks are seen, and charged to the extension that asked for them."""

import json
import sys
import sysconfig
from pathlib import Path

import pytest

from ddms_server.callstacks.folding import Stack
from protocol.pprof import Module, ProfileFrame
from tests.support import needs

SELLS = """
import os, sys
sys.path.insert(0, sys.argv[1])
import receipts
for _ in range(20_000):
    receipts.sell()
receipts.call(lambda: bytes(2_000_000))
print("PYTHONMALLOC is", os.environ.get("PYTHONMALLOC"))
"""


@pytest.fixture(scope="module")
def extension_folder(build):
    headers = Path(sysconfig.get_path("include"))
    if not (headers / "Python.h").exists():
        needs.missing("this Python has no headers")
    source = Path(__file__).with_name("receipts.c").read_text()
    return build("receipts.so", "-shared", "-fPIC", f"-I{headers}", source=source).parent


@pytest.mark.parametrize(("flags", "allocator"), [("-IS", None), ("-S", "debug")])
def test_small_blocks_are_the_extensions(ddms, extension_folder, tmp_path, flags, allocator):
    script = tmp_path / "sells"
    script.write_text(f"#!{sys.executable} {flags}{SELLS}")
    script.chmod(0o700)
    setting = [f"PYTHONMALLOC={allocator}"] if allocator else ["-u", "PYTHONMALLOC"]
    done = ddms("native", "--json", "--", "env", *setting, script, extension_folder)
    small, large, *_ = json.loads(done.stdout)["stacks"]
    assert f"PYTHONMALLOC is {allocator}" in done.stderr
    assert small["name"] == "print_receipt (<stdin>:5)"
    assert small["live_bytes"] == pytest.approx(20_000 * 200, rel=0.25)
    assert large["live_bytes"] == 2_000_033  # once, though Python passes it on to malloc
    assert not large["name"].startswith("call ")


def frames(*places):
    """Return frames with no lines, from `file:function` for each, innermost first."""
    paths = {"python": "/opt/bin/python3.12", "ext": "/app/ext.so", "ffi": "/app/libffi.so.8"}
    pairs = (place.split(":", 1) for place in places)
    return tuple(ProfileFrame(name, module=Module(paths[file], 0, 1, 0)) for file, name in pairs)


@pytest.mark.parametrize(
    ("calls", "blamed"),
    [
        (["ext:encode", "ext:dump", "ext:ext.so+0x1f"], "dump"),
        (["ext:__Pyx_PyUnicode_Join", "ext:__pyx_pw_3ext_1keep"], "__pyx_pw_3ext_1keep"),
        (["ext:pyo3::types::new", "ext:ext::keep", "ext:pyo3::impl_::trampoline"], "ext::keep"),
        (["ext:keep", "ffi:ffi_call"], "keep"),
        (["python:_PyEval_EvalFrameDefault", "ext:run_loop"], "PyUnicode_New"),
    ],
)
def test_the_title_of_an_extension_with_no_lines(calls, blamed):
    allocating = ["python:PyObject_Malloc", "python:PyUnicode_New"]
    stack = Stack(frames(*allocating, *calls, "python:_PyEval_EvalFrameDefault"))
    assert stack.own.function == blamed
