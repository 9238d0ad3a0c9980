"""Typed library calls: NumPy's own routine is the best there is, or too rare to be worth rewriting.

Everything here is known to change nothing but its own arguments, so its type can be found by example.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

from nbcompiler.library.declare import library_call


def named(module: ModuleType, names: str) -> list[Any]:
    """Those of some functions that this version has."""
    return [getattr(module, name) for name in names.split() if hasattr(module, name)]


library_call(
    *named(np.linalg, "cond eig eigvals lstsq pinv qr"),
    *named(np.linalg, "matrix_norm matrix_power matrix_rank multi_dot vector_norm"),
    *named(np, "partition argpartition lexsort isin"),
    *("partition", "argpartition", "put", "choose", "view"),
    *named(np, "histogram2d histogram_bin_edges"),
    *named(np, "nanmedian nanpercentile nanquantile"),
    *named(np, "polyfit vander unwrap"),
    *named(np, "frexp ldexp spacing matvec vecmat i0 geomspace"),
    *named(np, "bartlett blackman hamming hanning kaiser"),
    *named(np, "asfortranarray block choose put place resize rollaxis cumulative_sum cumulative_prod"),
    *named(np, "ix_ ravel_multi_index packbits unpackbits"),
)
library_call(
    *named(np, "union1d intersect1d setdiff1d setxor1d trim_zeros"),
    *named(np, "tril_indices triu_indices tril_indices_from triu_indices_from"),
    "compress",
    is_sized_by_data=True,
)
