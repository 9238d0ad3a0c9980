"""The benchmark programs, exported, lowered by LLVM's tools and run, give NumPy's answers."""

import pytest

import nbcompiler
from nbcompiler.ops.values.scripted import script_of
from tests.backends.mlir_tools import as_python
from tests.kernels import KERNELS
from tests.oracle import difference, observe, plain
from tests.sampling import sampled


@pytest.mark.parametrize("name", sampled(KERNELS, 8))
def test_kernel_gives_numpys_answer(name):
    kernel = KERNELS[name]
    function = getattr(nbcompiler.define(kernel.source), name)
    exported = as_python(function.to_mlir(*kernel.arguments()), name)

    want = observe(plain(kernel.source)[name], kernel.arguments())
    got = observe(lambda *arguments: exported(*script_of(function).example(*arguments)), kernel.arguments())
    want.shared = [False] * len(want.shared)  # deallocation makes every result a buffer that the caller owns
    assert difference(want, got, slack=4, warns=False) is None
