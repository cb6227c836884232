"""The two decorators that compile Python with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiles a serial function that Python calls. It releases the GIL, and is cached on disk."""
    options = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, cache=True, **options))


def inline(function: Function) -> Function:
    """Compiles a function that only kernels call. It cannot allocate, and so needs no reference counting."""
    options = {"fastmath": True, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, _nrt=False, forceinline=True, **options))
