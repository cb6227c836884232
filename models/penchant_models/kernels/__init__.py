"""Serial Numba loops that release the GIL. Functions that call each other share a file, for the cache."""
