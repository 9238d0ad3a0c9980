"""`nn` computes what PyTorch does. Skipped unless PyTorch is installed."""

import numpy as np
import pytest

from tests.nn.cases import CASES, label, operands, source
from tests.oracle import compiled

torch = pytest.importorskip("torch")


@pytest.mark.filterwarnings("ignore:.*quantized tensor creation")
@pytest.mark.parametrize("case", CASES, ids=label)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 3e-5)], ids=["f64", "f32"])
def test_agrees_with_torch(case, dtype, tolerance):
    (text, names), arrays = source(case), operands(case.dims, dtype)
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    want = eval(case.torch, {"torch": torch, "F": torch.nn.functional, **tensors})
    function = compiled(text)
    for run in (function.py_func, function):
        got = run(*(arrays[name] for name in names))
        for ours, theirs in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
            np.testing.assert_allclose(ours, theirs.numpy(), tolerance, tolerance, strict=True)
