"""A page of machine code that runs a text of Python in a new thread.

Its two functions take the address of its table. `start` can be called by a thread that holds no
lock of the C library's, and also serves as one of CPython's pending calls. In C:

    int start(table) {
        pthread_sigmask(SIG_SETMASK, &all_signals, &mask);  // so that the thread takes none
        pthread_create(&thread, NULL, run, table);
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
        return 0;
    }

    void *run(table) {
        pthread_detach(pthread_self());
        if (Py_IsInitialized()) {
            state = PyGILState_Ensure();
            globals = PyDict_New();
            Py_DecRef(PyRun_StringFlags(text, Py_file_input, globals, globals, NULL));
            PyErr_Clear();
            Py_DecRef(globals);
            PyGILState_Release(state);
        }
    }
"""

import struct

OF_C_LIBRARY = ["pthread_sigmask", "pthread_create", "pthread_self", "pthread_detach"]
OF_PYTHON = ["Py_IsInitialized", "PyGILState_Ensure", "PyGILState_Release", "PyDict_New"]
OF_PYTHON += ["PyRun_StringFlags", "PyErr_Clear", "Py_DecRef"]

# Offsets in the page, which begins with the set of all signals.
TABLE, START, _RUN, _TEXT = 128, 256, 384, 512
SIZE = 4096

_ENTRIES = [*OF_C_LIBRARY, *OF_PYTHON, "run", "text"]


def _entry(name: str) -> str:
    return f"{8 * _ENTRIES.index(name):02x}"


def _call(name: str) -> str:
    return f"ff 53 {_entry(name)}"  # call [rbx + entry]


def _assembled(*instructions: str) -> bytes:
    return bytes.fromhex(" ".join(instructions))


_START_CODE = _assembled(
    "53",  # push rbx
    "48 89 fb",  # mov rbx, rdi
    "48 81 ec 90 00 00 00",  # sub rsp, 144: the mask, and then the thread
    "bf 02 00 00 00",  # mov edi, SIG_SETMASK
    "48 8d 73 80",  # lea rsi, [rbx - 128]
    "48 89 e2",  # mov rdx, rsp
    _call("pthread_sigmask"),
    "48 8d bc 24 80 00 00 00",  # lea rdi, [rsp + 128]
    "31 f6",  # xor esi, esi
    f"48 8b 53 {_entry('run')}",  # mov rdx, [rbx + entry]
    "48 89 d9",  # mov rcx, rbx
    _call("pthread_create"),
    "bf 02 00 00 00",  # mov edi, SIG_SETMASK
    "48 89 e6",  # mov rsi, rsp
    "31 d2",  # xor edx, edx
    _call("pthread_sigmask"),
    "48 81 c4 90 00 00 00",  # add rsp, 144
    "5b",  # pop rbx
    "31 c0",  # xor eax, eax
    "c3",  # ret
)
_IF_INITIALIZED = _assembled(
    _call("PyGILState_Ensure"),
    "41 89 c4",  # mov r12d, eax
    _call("PyDict_New"),
    "49 89 c5",  # mov r13, rax
    f"48 8b 7b {_entry('text')}",  # mov rdi, [rbx + entry]
    "be 01 01 00 00",  # mov esi, Py_file_input
    "4c 89 ea",  # mov rdx, r13
    "4c 89 e9",  # mov rcx, r13
    "45 31 c0",  # xor r8d, r8d
    _call("PyRun_StringFlags"),
    "48 89 c7",  # mov rdi, rax
    _call("Py_DecRef"),
    _call("PyErr_Clear"),
    "4c 89 ef",  # mov rdi, r13
    _call("Py_DecRef"),
    "44 89 e7",  # mov edi, r12d
    _call("PyGILState_Release"),
)
_RUN_CODE = _assembled(
    "53 41 54 41 55",  # push rbx, r12 and r13
    "48 89 fb",  # mov rbx, rdi
    _call("pthread_self"),
    "48 89 c7",  # mov rdi, rax
    _call("pthread_detach"),
    _call("Py_IsInitialized"),
    "85 c0",  # test eax, eax
    f"74 {len(_IF_INITIALIZED):02x}",  # jz over the next part
    _IF_INITIALIZED.hex(),
    "41 5d 41 5c 5b",  # pop r13, r12 and rbx
    "c3",  # ret
)


def page(address: int, functions: dict[str, int], text: bytes) -> bytes:
    """Return the page's bytes, for a process that has it at `address`."""
    entries = functions | {"run": address + _RUN, "text": address + _TEXT}
    table = b"".join(struct.pack("<Q", entries[name]) for name in _ENTRIES)
    data = b"\xff" * TABLE + table
    for offset, part in ((START, _START_CODE), (_RUN, _RUN_CODE), (_TEXT, text + b"\0")):
        data = data.ljust(offset, b"\0") + part
    return data
