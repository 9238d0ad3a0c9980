"""Compiled, each layer does what it does as plain Python; and whole networks compile with every shape known."""

import numpy as np
import pytest

from nbcompiler import nn
from nbcompiler.ir.sizes import Size
from nbcompiler.ir.types import Array
from tests.graphs import dispatcher_of, worst_placement
from tests.nn.cases import CASES, OPS, label, operands, source
from tests.oracle import check, compiled
from tests.sampling import sampled

INT8_LAYERS = ["quantized_conv", "quantized_linear"]
"""These have tests of their own."""
FLAT = [case for case in CASES if case.dims < 3]


def test_every_function_has_a_case():
    assert [name for name in OPS if not any(f"nn.{name}(" in case.ours for case in CASES)] == INT8_LAYERS


@pytest.mark.parametrize("case", sampled(FLAT, 40), ids=label)
def test_a_layer_is_typed_and_placed(case):
    (text, names), arrays = source(case), operands(case.dims, np.float32)
    assert worst_placement(compiled(text, strict=True), *(arrays[name] for name in names)) == case.placement


@pytest.mark.parametrize("case", sampled(FLAT, 12), ids=label)
def test_a_layer_as_machine_code(case):
    (text, names), arrays = source(case), operands(case.dims)
    check(text, tuple(arrays[name] for name in names), placement=case.placement, slack=16)


@pytest.mark.parametrize("call", ["adaptive_avg_pool(x, 1)", "avg_pool(x, 2)", "upsample_linear(x, scale=2)"])
def test_an_image_of_bytes_is_averaged_as_its_floats_are(call):
    image = np.random.default_rng(0).integers(0, 256, (1, 1, 300, 2), np.uint8)
    function = check(f"from nbcompiler import nn\ndef f(x): return nn.{call}", (image,))
    np.testing.assert_array_equal(function.py_func(image), function.py_func(image.astype(float)), strict=True)


@pytest.mark.parametrize(
    "call", ["feature_dropout(x, p)", "feature_alpha_dropout(x, p, True)", "rrelu(x, p, 1.0, True)"]
)
def test_a_layer_in_training_draws_as_python_does(call):
    def arguments():
        np.random.seed(0)
        return operands(1, np.float32)["x"], 0.4

    check(f"from nbcompiler import nn\ndef f(x, p): return nn.{call}", arguments, placement="library")


def test_an_int8_network_is_native_from_floats_to_floats():
    source = """
    from nbcompiler import nn
    def f(x, filters, bias, dense):
        q = nn.quantized_conv(nn.quantize_per_tensor(x, 0.07, 5), filters, bias, 0.5, -20, "relu", padding=1)
        flat = nn.QuantizedArray(q.raw.reshape(len(x), -1), q.scale, q.zero_point)
        return q, nn.real_values(nn.quantized_linear(flat, dense, None, 9.0))
    """
    arrays = operands(2, np.float32)
    filters = nn.quantize_per_channel(arrays["w"], np.linspace(0.05, 0.1, 6), np.zeros(6, int))
    dense = nn.quantize_per_tensor(np.random.default_rng(0).normal(size=(3, 6 * 7 * 7)), 0.03)
    q, _ = check(source, (arrays["x"], filters, arrays["bias"], dense))(arrays["x"], filters, arrays["bias"], dense)
    exact = nn.conv(nn.real_values(nn.quantize_per_tensor(arrays["x"], 0.07, 5)), nn.real_values(filters), padding=1)
    want = np.clip(exact + arrays["bias"][:, None, None], 0, 0.5 * 147)
    np.testing.assert_allclose(nn.real_values(q), want, atol=0.2501)


def test_the_cost_model_sees_the_size_of_a_quantised_array(cost_model):
    function = compiled("from nbcompiler import nn\ndef f(q, w, bias): return nn.quantized_linear(q, w, bias, 0.5)")
    q, w = (nn.quantize_per_tensor(np.ones((rows, 100)), 0.5) for rows in (1000, 2))
    assert [line.placement for line in function.explain(q, w, np.ones(2)).lines] == ["native"]


def test_dropout_draws_from_numpys_stream_each_time():
    function, x = (
        compiled("from nbcompiler import nn\ndef f(x): return nn.dropout(x, 0.25) - nn.dropout(x, 0.25)"),
        np.ones(400),
    )
    np.random.seed(1)
    want = (1.0 * (np.random.random(400) >= 0.25) - (np.random.random(400) >= 0.25)) / 0.75
    np.random.seed(1)
    np.testing.assert_array_equal(function(x), want)
    assert not nn.dropout(np.ones(3), 1.0).any()


CONVNET = """
from nbcompiler import nn
def f(x, w1, b1, w2, b2, dense):
    x = nn.max_pool(nn.relu(nn.batch_norm(nn.conv(x, w1, b1, padding=1))), 2)
    x = nn.avg_pool(nn.relu(nn.conv(x, w2, b2, stride=2)), 2)
    return nn.log_softmax(nn.linear(x.reshape(x.shape[0], -1), dense))
"""
TRANSFORMER = """
from nbcompiler import nn
def heads(x):
    return x.reshape(x.shape[0], x.shape[1], 4, -1).transpose(0, 2, 1, 3)
def f(x, wq, wk, wv, wo, up, down):
    h = nn.layer_norm(x)
    q, k, v = heads(h @ wq), heads(h @ wk), heads(h @ wv)
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    scores = np.where(np.tri(x.shape[1], dtype=bool), scores, -np.inf)
    x = x + (nn.softmax(scores) @ v).transpose(0, 2, 1, 3).reshape(x.shape) @ wo
    return x + nn.gelu(nn.layer_norm(x) @ up) @ down
"""


@pytest.mark.parametrize(
    ("text", "item", "weights"),
    [
        (CONVNET, (3, 20, 20), [(5, 3, 3, 3), (5,), (6, 5, 3, 3), (6,), (10, 24)]),
        (TRANSFORMER, (5, 12), [(12, 12)] * 4 + [(12, 20), (20, 12)]),
    ],
    ids=["convnet", "transformer"],
)
def test_a_network_compiles_strictly_with_no_unknown_shape(text, item, weights):
    function, normal = compiled(text, strict=True), np.random.default_rng(0).standard_normal
    weights = [normal(shape) for shape in weights]
    for batch in (2, 3, 7):
        x = normal((batch, *item))
        np.testing.assert_allclose(function(x, *weights), function.py_func(x, *weights), 1e-11, 1e-11)
    (variant,) = dispatcher_of(function).variants
    assert not any(runner.others.variants or runner.continuations for runner in variant.regions.values())

    typed = next(stage.graph for stage in function.stages(x, *weights) if stage.name == "name sizes")
    types = [value.type for node in typed.walk() for value in node.outputs]
    assert "Any" not in map(str, types)
    extents = {extent for type_ in types if isinstance(type_, Array) for extent in type_.shape}
    given = {str(extent) for param in typed.inputs for extent in param.type.shape}
    assert all(extent is not None and set(Size.of(extent).symbols) <= given for extent in extents), typed
