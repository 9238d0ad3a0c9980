"""The pool of threads that runs kernels."""
