"""Python's operators, its built-ins, `math` and NumPy, each decomposed into primitives. A file holds one family.

A decomposition is also its own type rule: inference runs it on a scratch graph and reads the type of the result.
"""

from nbcompiler.library import (  # noqa: F401  (importing a family registers it)
    attributes,
    builtins,
    counting,
    creation,
    differences,
    einsum,
    grids,
    indexing,
    joining,
    linalg,
    math,
    operators,
    pointwise,
    products,
    random,
    rearrange,
    reductions,
    rounding,
    routines,
    searching,
    sequences,
    sorting,
    statistics,
    taking,
    ufunc_methods,
    ufuncs,
    windows,
)
