"""Each function of floats that the export knows is the one that its name says."""

import numpy as np
import pytest
import scipy.special

from nbcompiler.backends.mlir.scalars import C_FUNCTIONS, MATH, Number, ScalarWriter
from nbcompiler.backends.mlir.syntax import types_of
from nbcompiler.backends.text import source_of
from nbcompiler.ir.source import SourceFile, SourceRange
from tests.backends.mlir_tools import Program

SPECIAL = {"erf": scipy.special.erf, "erfc": scipy.special.erfc, "lgamma": scipy.special.gammaln}


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")])
def test_functions_of_floats(dtype):
    references = {name: SPECIAL.get(name) or getattr(np, name) for name in (*MATH, *C_FUNCTIONS)}
    w = ScalarWriter(SourceRange(SourceFile("<cell>"), "f", 1, 0, 1, 1))
    x, y = Number("%x", dtype), Number("%y", dtype)
    with w.function() as signature:
        results = [w.apply(name, *(x, y)[: f.nin]) for name, f in references.items()]
        w.end_region("func.return", results)
        signature += [f"func.func @f(%x: {x.type}, %y: {x.type}) -> ({types_of(results)})"]
        signature += ["attributes {llvm.emit_c_interface}"]
    program = Program(source_of(w.module()))
    for operands in np.array([[0.3, -1.7], [2.5, 0.6], [1e-20, 2.0]], dtype):
        with np.errstate(invalid="ignore"):
            want = [f(*operands[: f.nin]) for f in references.values()]
        np.testing.assert_allclose(program(list(operands), [dtype] * len(want)), want, rtol=4 * np.finfo(dtype).eps)
