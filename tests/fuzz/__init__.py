"""Random programs, run under CPython and under the compiler. `python -m tests.fuzz --help` is for long runs."""
