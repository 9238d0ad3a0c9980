"""`nn` computes what PyTorch does. Skipped unless PyTorch is installed."""

import numpy as np
import pytest

import nbcompiler
from nbcompiler import nn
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


@pytest.mark.parametrize("name", ["alpha_dropout", "feature_alpha_dropout", "feature_dropout"])
def test_a_dropout_in_training_keeps_and_drops_as_torchs_does(name):
    """The streams differ, so the two are compared on what they make of a constant, and on what they drop together."""
    x = np.full((50, 8, 5), 1.5)
    np.random.seed(0), torch.manual_seed(0)
    ours, theirs = getattr(nn, name)(x, 0.3, True), getattr(torch, name)(torch.from_numpy(x), 0.3, True).numpy()
    np.testing.assert_allclose(np.unique(ours), np.unique(theirs), 1e-12)
    assert (np.ptp(ours, 2) == 0).all() == (np.ptp(theirs, 2) == 0).all()
    assert abs((ours == ours.min()).mean() - 0.3) < 0.08


def test_rrelu_in_training_has_torchs_slopes():
    x = -np.ones(4000)
    np.random.seed(0), torch.manual_seed(0)
    theirs = torch.nn.functional.rrelu(torch.from_numpy(x), 0.1, 0.4, True).numpy()
    np.testing.assert_allclose(np.sort(nn.rrelu(x, 0.1, 0.4, True)), np.sort(theirs), atol=0.02)


@pytest.mark.filterwarnings("ignore:.*quantized tensor creation")
@pytest.mark.parametrize("is_per_channel", [False, True])
@pytest.mark.parametrize("layer", ["conv", "linear"])
def test_an_int8_layer_gives_torchs_integers(layer, is_per_channel):
    """PyTorch's activations are unsigned, so they are ours plus 128. They keep to 7 bits, as its x86 kernels need."""
    random, kernels = np.random.default_rng(0), torch.ao.nn.quantized.functional
    shapes = [(3, 4, 9, 8), (6, 2, 3, 2)] if layer == "conv" else [(50, 30), (6, 30)]
    x, w = random.integers(0, 128, shapes[0], np.uint8), torch.from_numpy(random.standard_normal(shapes[1], np.float32))
    bias, scales = random.standard_normal(6, np.float32), np.linspace(0.02, 0.04, 6)
    if is_per_channel:
        w = torch.quantize_per_channel(w, torch.from_numpy(scales), torch.zeros(6, dtype=torch.long), 0, torch.qint8)
        weight = nn.quantize_per_channel(w.dequantize().numpy(), scales, np.zeros(6, int))
    else:
        w = torch.quantize_per_tensor(w, 0.03, 0, torch.qint8)
        weight = nn.quantize_per_tensor(w.dequantize().numpy(), 0.03)
    given = torch._make_per_tensor_quantized_tensor(torch.from_numpy(x), 0.05, 60), w, torch.from_numpy(bias)
    options = {"stride": (2, 1), "padding": (1, 1), "groups": 2} if layer == "conv" else {}
    want = (kernels.conv2d if layer == "conv" else kernels.linear)(*given, **options, scale=0.21, zero_point=120)

    q = nn.QuantizedArray((x.astype(int) - 128).astype(np.int8), 0.05, 60 - 128)
    got = nbcompiler.script(getattr(nn, f"quantized_{layer}"), strict=True)(q, weight, bias, 0.21, -8, **options)
    np.testing.assert_array_equal(got.raw.astype(int) + 128, want.int_repr().numpy())
