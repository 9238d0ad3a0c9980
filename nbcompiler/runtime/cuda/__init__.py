"""Running regions on a GPU: compiling kernels, launching them, and keeping track of where each array's elements are."""
