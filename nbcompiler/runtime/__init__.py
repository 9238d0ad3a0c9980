"""Loads generated code and runs it: compilation by Numba, threads, memory and tracebacks."""
