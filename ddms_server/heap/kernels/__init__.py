"""Compiling loops over arrays to machine code with LLVM, and keeping that code on disk.

`jit.py` is all that other layers use. A kernel's first call goes through `arguments.py` for the
types, `translation.py` and `assembly.py` for LLVM's text, and `machine_code.py` and `cache.py`.
"""
