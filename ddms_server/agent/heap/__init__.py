"""Reading the Python heap, and encoding it as HPROF.

docs/formats.md says how the common objects are written. A reader may also rely on these:

- A type has `__mro__` as a static. Each type is listed as a root, and so is each imported module.
- `_signal` has the signals' `<handlers>`. A suspended greenlet is a thread.
- A running frame's `<items>` are its globals and its code. The signature of its stack frame record
  has the names in its code, a `;`, and those in its literals.
- The `<items>` of a container's subclass begin with its entries and a null, and those of a
  `threading.local` with each thread's dict.
- Dates, times, decimals and UUIDs have numbers in `<value 0>` and so on. A large int has nulls in
  `<digits>`. A weak reference's `<referent id>` is a number, so that it holds nothing.
- An int beyond 64 bits has the `value` -2^63. Subclasses of `str` and `bytes` have no contents.
- A type has up to 256 fields, or 32 if it has many instances. The rest are in `__dict__`.
- Arrays are padded with nulls, and instances with `<padding>` fields, to their true sizes.
- Text beyond ASCII is a `char[]`. A C library's memory is a `ddms.NativeBuffer[]`; see `owned.py`.
- An allocation that tracemalloc has traced is the object's stack trace.
- A reader that adds 16 bytes for an instance and 24 for an array gets `sys.getsizeof`, within 24.

Some objects also have a stack frame record with their own id:

- A code object, or a frame that no thread runs, for its file and line. The signature has the names
  of the arguments, a `;`, and those of the free variables.
- A suspended coroutine or generator, for its locals as `name=id` in hexadecimal; see `calls.py`.
- A `deque` with a `maxlen`, which is given as the line.

The class `ddms.PythonHeap` has these statics:

- `process_bytes`, the program's private memory, and `garbage_bytes`, which the dump leaves out.
- `omitted_bytes`, the raw data that was left out to stay under 4 GiB.
- `exit_hooks`, the number that `atexit` has.
- `format`. Format 2 lacks the names in running code. Format 1 also lacks `__mro__`, the order in
  `<items>` and the places of code, and has 0 for a large int.
"""
