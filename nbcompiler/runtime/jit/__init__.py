"""From source to machine code, through Numba and a disk cache."""
