"""What runs inside the observed program: a VM's half of DDM.

This package imports only the standard library and itself, by relative imports, so that it loads
in any CPython from 3.8 on and cannot clash with the program's own modules.
"""

__all__: "list[str]" = []
