import numpy as np
import pytest

from nbcompiler.interpreter import interpret
from nbcompiler.passes.arrays.split_reductions import ELEMENTS_IN_A_CHUNK
from tests.graphs import machine_code
from tests.oracle import check

LENGTHS = (2, 63, 64, 65, 200)


def with_extremes(dtype):
    """Ties, NaNs and the identity itself, at the start, at the end and on both sides of a block's edge."""
    rng, is_float = np.random.default_rng(0), np.dtype(dtype).kind == "f"
    specials = (np.nan, np.inf, -np.inf) if is_float else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for length in LENGTHS:
        yield (rng.integers(0, 9, length).astype(dtype),)
        for special in specials:
            yield (np.full(length, special, dtype),)
            for place in {0, min(63, length - 1), min(64, length - 1), length - 1}:
                x = rng.integers(1, 99, length).astype(dtype)
                x[[place, -1]] = special
                yield (x,)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.uint8])
def test_extremes_and_their_places(dtype):
    check("def f(x): return x.argmin(), x.argmax(), x.min(), x.max()", *with_extremes(dtype))


def test_an_extreme_is_found_with_vector_instructions():
    assembly = machine_code(check("def f(x): return x.argmax()", (np.arange(999.0),)))
    assert "maxpd" in assembly or "fmaxnm" in assembly


@pytest.mark.parametrize("shape", [(0, 40), (3, 40), (9, 513), (6, 1100), (4, 5, 30)])
def test_a_sum_down_columns_adds_in_numpys_order(shape):
    x = np.random.default_rng(0).normal(size=shape)
    f = check("def f(x): return x.sum(axis=0)", (x,))
    np.testing.assert_array_equal(f(x), x.sum(axis=0))


def test_two_reductions_of_one_array_share_a_sweep():
    f = check("def f(x): return x.max() - x.min()", (x := np.arange(20_000.0),))
    assert len(f.stages(x)[-1].graph.find("prim::FusionGroup")) == 1


def test_a_product_does_not_end_a_region_and_has_numpys_bits():
    x, w = np.random.default_rng(0).normal(size=(2, 40, 40))
    f = check("def f(x, w): return np.maximum(x[1:, 3:] @ w[3:] + 1, 0) @ w.T, x.T @ x", (x, w))
    assert len(f.stages(x, w)[-1].graph.find("prim::Region")) == 1
    for ours, theirs in zip(f(x, w), f.py_func(x, w), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("rows", [0, 3, 31, 32, 35, 301])
def test_rows_that_are_taken_together_are_each_updated_once(rows):
    a = np.random.default_rng(0).integers(-9, 9, (rows, 300)) / 4
    source = "def f(y, a, x):\n    y += a @ x\n    y[1:] *= a[1:].astype(np.float32).sum(axis=1)"
    f = check(source, arguments := (np.ones(rows), a, np.arange(300.0)), slack=0, stages=rows == 35)
    assert sum(remark.text == "takes 4 rows at once" for stage in f.stages(*arguments) for remark in stage.remarks) == 2


@pytest.mark.parametrize("shape", [(3, 4100), (600, 70), (3, 5, 2100)])
def test_long_rows_of_a_sweep_are_cut_into_tiles(shape):
    x = np.random.default_rng(0).integers(-9, 9, shape) / 4
    check("def f(x): return x.max(axis=-2), np.arange(x.shape[-2]) @ x", (x,))


@pytest.mark.parametrize("text", ["x.sum()", "(x * x).max()", "x.reshape(-1, 50).sum()"])
def test_the_work_in_a_chunk_of_a_reduction_is_about_its_length(text):
    graph = check(f"def f(x): return {text}", (x := np.ones(100_000),)).stages(x)[-1].graph
    (region,) = graph.find("prim::Region")
    region.subgraph.block.end.set_inputs([region.subgraph.find("prim::FusionGroup")[0].inputs[2]])
    (work,) = interpret(region.subgraph, [x])
    assert 1 <= work / ELEMENTS_IN_A_CHUNK <= 10
