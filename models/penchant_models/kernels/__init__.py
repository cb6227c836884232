"""Serial Numba loops that release the GIL."""
