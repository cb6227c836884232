"""The two decorators that compile Python with Numba."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba

# Numba's cache notices an edit only in a kernel's own file, not in the files that it calls. It names its files after
# the function, so a digest of all the kernels in that name makes any edit compile them afresh.
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()[:8]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles a serial function that Python calls. It releases the GIL, and is cached on disk."""
    function.__qualname__ += f"_{_SOURCES}"
    options = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, cache=True, **options))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles a function that only kernels call. It counts no references, so it cannot make or return an array."""
    options = {"fastmath": True, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, _nrt=False, forceinline=True, **options))
