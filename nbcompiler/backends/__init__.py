"""IR to text: Python for the host, and Numba source for regions and kernels."""
