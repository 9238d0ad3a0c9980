"""Python's operators, its built-ins, `math` and NumPy, each decomposed into primitives. A file holds one family.

A decomposition is also its own type rule: inference runs it on a scratch graph and reads the type of the result.
"""

# ruff: noqa: F401  (importing a family registers it)

from nbcompiler.library.numerics import (
    differences,
    einsum,
    histograms,
    linalg,
    products,
    random,
    reductions,
    searching,
    sorting,
    statistics,
)
from nbcompiler.library.numpy import (
    attributes,
    creation,
    grids,
    indexing,
    joining,
    library_calls,
    pointwise,
    rearrange,
    taking,
    ufunc_methods,
    ufuncs,
    windows,
)
from nbcompiler.library.python import (
    builtins,
    iteration,
    math,
    operators,
    rounding,
)
