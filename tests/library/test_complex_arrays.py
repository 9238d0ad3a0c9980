"""Complex arrays run natively, as pairs of floats that nobody outside can see. The op table has their rows."""

import itertools

import numpy as np
import pytest

from tests.oracle import check, compiled


def waves(*shape):
    real, imaginary = np.random.default_rng(0).standard_normal((2, *shape))
    return real + 1j * imaginary


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_each_part_is_numpys_at_zeros_infinities_and_nans(dtype):
    overflows = np.log(np.finfo(dtype).max) + 0.25
    edges = [0.0, -0.0, 1.0, -2.5, overflows, np.inf, -np.inf, np.nan]
    z = np.array([complex(*parts) for parts in itertools.product(edges, edges)], dtype)
    function = compiled("def f(z): return np.exp(z), abs(z), z[:, None] / z, np.isinf(z) + z.conj()", strict=True)
    with np.errstate(all="ignore"):
        for ours, theirs in zip(function(z), function.py_func(z), strict=True):
            for part in (np.real, np.imag):
                np.testing.assert_allclose(part(ours), part(theirs), 4 * np.finfo(dtype).eps, strict=True)


def test_a_pointwise_chain_and_its_sum_need_no_temporary():
    source = "def f(z, x): return (abs(z * np.exp(1j * x)) ** 2 + (z * z).real * z.conj()).sum()"
    function = check(source, (waves(40), np.linspace(0, 3, 40)), stages=True, slack=1)
    split = next(stage.graph for stage in function.stages(waves(40), np.ones(40)) if stage.name == "split complex")
    (region,) = split.find("prim::Region")
    assert not region.subgraph.find("array::map") and "c128" not in str(region.subgraph).partition("\n")[2]


def test_an_array_stays_one_object_through_loops_and_writes():
    source = """
    def f(z, other, turns):
        kept, fresh = [z], z.T * 2
        for k in range(turns):
            z[k] = z[k - 1] * 1j + other[k]
            z.imag[k] += 1
            fresh = fresh * 0.5 + z.T
            kept.append(fresh[::-1])
        return z, kept[0] is z, z is other, fresh, fresh, kept[-1], z.real
    """
    z = waves(3, 4)
    function = check(source, (z, z, 3), (z, z.copy(), 9), lambda: (waves(4, 3).T, waves(3, 8)[:, ::2], 2), stages=True)
    results = function(z, waves(3, 4), 2)
    assert results[0] is z and results[3] is results[4]


def test_a_view_of_the_parts_is_seen_to_overlap():
    check("def f(z, x):\n    z[1:] = x[:-1] * 1j\n    return z", lambda: (z := waves(6), z.real))


def test_an_object_holds_a_complex_array():
    source = """
    class Wave:
        def __init__(self, psi):
            self.psi, self.first = psi, psi

    def f(z):
        wave = Wave(z)
        for _ in range(3):
            wave.psi = wave.psi * np.exp(0.1j * wave.first.real)
        return wave.psi, wave.first
    """
    check(source, (waves(5),))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_both_parts_are_summed_in_one_loop(axis):
    function = check(f"def f(z): return z.sum({axis})", (waves(3, 20),), stages=True, slack=1)
    (region,) = function.stages(waves(3, 20))[-1].graph.find("prim::Region")
    loads = [node for node in region.subgraph.find("array::load") if node.inputs[0].hint == "z"]
    blocks = [[load.block for load in loads if load.inputs[-1].constant == part] for part in (0, 1)]
    assert blocks[0] and blocks[0] == blocks[1]


def test_a_long_sum_is_as_accurate_as_numpys():
    z = np.full(300_000, 0.1 + 0.7j, np.complex64)
    check("def f(z): return z.sum(), z.reshape(-1, 1000).sum(0), z.reshape(-1, 1000).mean(1)", (z,), slack=1)


def test_the_code_after_a_fourier_transform_is_native_before_any_run():
    function = compiled("def f(x):\n    z = np.fft.rfft(x)\n    return (abs(z[1:]) ** 2).argmax()", strict=True)
    assert [line.placement for line in function.explain(np.ones(16)).lines] == ["library", "native"]
    assert function(np.cos(np.arange(16) * np.pi / 2)) == 3
