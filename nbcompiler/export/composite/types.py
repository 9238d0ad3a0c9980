"""The types of the composite level."""

from __future__ import annotations

TENSOR, TENSORS, ATTR, SHAPE = "!nb.tensor", "!nb.tensor_list", "!nb.attr", "!shape.shape"
QUANTIZED = "!nb.quantized"
BOOL, INT, FLOAT = "i1", "i64", "f64"
NUMBERS = {bool: BOOL, int: INT, float: FLOAT}
