"""Assembly to a function that can be called, through llvmlite."""

import ctypes
import threading
from collections.abc import Callable
from functools import cache as once
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from ddms_server.heap.kernels import cache
from ddms_server.heap.kernels.assembly import ENTRY

MachineCode = Callable[[Any, Any], int]  # takes the words of the arguments and of the results

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p)  # frees the GIL
_llvm_lock = threading.Lock()


@once
def load(assembly: str) -> MachineCode:
    """Return the assembly's function, which is compiled unless the cache has it."""
    recipe = f"{llvmlite.__version__} {llvm.get_process_triple()}\n{assembly}"
    with _llvm_lock:
        compiled = cache.read(recipe)
        if compiled is None:
            compiled = _compile(assembly)
            cache.write(recipe, compiled)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(compiled))
        engine.finalize_object()
        address = engine.get_function_address(ENTRY)
        engine.detach()  # so the code is never freed, not even under a thread that outlives `main`
    return _PROTOTYPE(address)


def _compile(assembly: str) -> bytes:
    """Return an object file."""
    machine, module = _target_machine(), llvm.parse_assembly(assembly)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def _target_machine() -> Any:
    """Return LLVM's description of any processor of this family, so a copied cache still runs."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
