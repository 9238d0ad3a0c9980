"""A region as Numba source for a GPU: a driver that runs on the CPU, and the kernels that it launches."""
