"""Each function of `nn`, beside the same computation in PyTorch."""

from typing import NamedTuple

import numpy as np

from nbcompiler import nn

OPS = [name for name in nn.__all__ if name != "QuantizedArray"]


class Case(NamedTuple):
    ours: str
    torch: str
    placement: str = "native"
    dims: int = 2


def operands(dims, dtype=np.float64, batch=2):
    random, space, kernel = np.random.default_rng(dims), (7, 6, 5)[:dims], (3, 2, 2)[:dims]
    shapes = {
        "x": (batch, 4, *space),
        "w": (6, 4, *kernel),
        "half": (6, 2, *kernel),
        "back": (4, 3, *kernel),
        "bias": (6,),
        "g": (4,),
        "h": (4,),
        "last": space[-1:],
        "rows": (batch, 3),
        "columns": (batch, 4),
        "matrix": (6, 3),
        "cube": (6, 3, 4),
        "taps": (3, 4, 6),
        "series": (9, batch, 4),
    }
    arrays = {name: random.normal(0, 3, shape).astype(dtype) for name, shape in shapes.items()}
    return arrays | {"ids": random.integers(0, 6, (batch, 5)), "q": random.integers(-128, 128, (batch, 5), np.int8)}


SAME_CALL = [
    *("relu(x)", "relu6(x)", "leaky_relu(x, 0.2)", "prelu(x, g)", "elu(x, 0.7)", "celu(x, 0.7)", "selu(x)", "gelu(x)"),
    *("gelu(x, approximate='tanh')", "sigmoid(x)", "silu(x)", "softplus(x / 2, 2.0)", "softsign(x)", "mish(x)"),
    *("hardtanh(x, -2.0, 0.5)", "hardsigmoid(x)", "hardswish(x)", "softmax(x, 1)", "log_softmax(x, -1)"),
    *("embedding(ids, matrix)", "dropout(x, 0.5, False)", "glu(x, 1)", "hardshrink(x, 1.5)", "softshrink(x, 1.5)"),
    *("threshold(x, 0.5, -7.0)", "rrelu(x, 0.1, 0.3)", "alpha_dropout(x, 0.3)", "feature_alpha_dropout(x, 0.3)"),
]
CHANNELS = "(2.0 ** -np.arange(3, 7), np.arange(4))"
OURS_PER_CHANNEL = f"nn.quantize_per_channel(x, *{CHANNELS}, 1)"
PER_TENSOR = "torch.quantize_per_tensor(x.float(), 0.03125, 3, torch.qint8)"
PER_CHANNEL = "torch.quantize_per_channel(x.float(), 2.0 ** -torch.arange(3, 7), torch.arange(4), 1, torch.qint8)"
CASES = [
    *(Case(f"nn.{call}", f"F.{call}") for call in SAME_CALL),
    Case("nn.feature_dropout(x, 0.5, False)", "torch.feature_dropout(x, 0.5, False)"),
    Case("nn.conv_tbc(series, taps, bias, 1)", "F.conv_tbc(series, taps, bias, 1)", "library"),
    Case("nn.raw_data(nn.quantize_per_tensor(x, 0.03125, 3))", f"{PER_TENSOR}.int_repr()"),
    Case("nn.real_values(nn.quantize_per_tensor(x, 0.03125, 3))", f"{PER_TENSOR}.dequantize()"),
    Case(f"nn.real_values({OURS_PER_CHANNEL})", f"{PER_CHANNEL}.dequantize()"),
    Case(f"nn.quantization_params({OURS_PER_CHANNEL})[1].ravel()", f"{PER_CHANNEL}.q_per_channel_zero_points()"),
    Case(
        f"nn.scale_factor(nn.quantize_per_tensor(x, 0.25), nn.quantize_per_channel(x[0], *{CHANNELS}), 0.5)",
        "(2.0 ** -torch.arange(3, 7)).float() / 2",
    ),
    Case(
        "np.stack(nn.activation_range('relu6', x.shape[1] / 64, -9))",
        "torch.quantize_per_tensor(torch.tensor([0.0, 6.0]), 0.0625, -9, torch.qint8).int_repr()",
    ),
    Case("nn.log_sigmoid(x)", "F.logsigmoid(x)"),
    Case("nn.logsumexp(x, 2)", "torch.logsumexp(x, 2)"),
    Case("nn.logsumexp(x, keepdims=True)", "torch.logsumexp(x, -1, True)"),
    Case("nn.linear(rows, matrix, bias)", "F.linear(rows, matrix, bias)", "library"),
    Case("nn.bilinear(rows, columns, cube, bias)", "F.bilinear(rows, columns, cube, bias)", "library"),
    Case("nn.layer_norm(x, last, last)", "F.layer_norm(x, last.shape, last, last)"),
    Case("nn.layer_norm(x, axes=2)", "F.layer_norm(x, x.shape[2:])"),
    Case("nn.quantize(x, 0.03125, 3)", "torch.quantize_per_tensor(x.float(), 0.03125, 3, torch.qint8).int_repr()"),
    Case(
        "nn.quantize(x, 0.0625, -9, 'relu6')",
        "torch.quantize_per_tensor(F.relu6(x).float(), 0.0625, -9, torch.qint8).int_repr()",
    ),
    Case("nn.dequantize(q, 0.25, 3)", "torch._make_per_tensor_quantized_tensor(q, 0.25, 3).dequantize()"),
    Case(
        "nn.rescale(q, 0.25, 3, 0.5, 2, 'relu')",
        "torch.quantize_per_tensor(F.relu((q.float() - 3) * 0.25), 0.5, 2, torch.qint8).int_repr()",
    ),
]
for _dims, _mode in enumerate(("linear", "bilinear", "trilinear"), 1):
    _size = (4, 9, 3)[:_dims]
    CASES += [
        Case(ours, theirs.replace("#", f"{_dims}d"), "library" if "conv" in ours else "native", _dims)
        for ours, theirs in [
            ("nn.batch_norm(x)", "F.batch_norm(x, None, None, training=True)"),
            ("nn.batch_norm(x, g, h * h, h, g)", "F.batch_norm(x, g, h * h, h, g)"),
            ("nn.conv(x, w)", "F.conv#(x, w)"),
            ("nn.conv(x, half, bias, 2, 1, 2, 2)", "F.conv#(x, half, bias, 2, 1, 2, 2)"),
            ("nn.conv_transpose(x, back)", "F.conv_transpose#(x, back)"),
            ("nn.conv_transpose(x, back, bias, 3, 2, 1, 2, 2)", "F.conv_transpose#(x, back, bias, 3, 2, 1, 2, 2)"),
            ("nn.max_pool(x, 2)", "F.max_pool#(x, 2)"),
            ("nn.max_pool_with_indices(x, 3, 2, 1, 2)", "F.max_pool#(x, 3, 2, 1, 2, return_indices=True)"),
            (
                "top, at = nn.max_pool_with_indices(x, 2); nn.max_unpool(top, at, x.shape[2:])",
                "F.max_unpool#(*F.max_pool#(x, 2, return_indices=True), 2, output_size=x.shape[2:])",
            ),
            ("nn.max_pool(x, 2, ceil_mode=True)", "F.max_pool#(x, 2, ceil_mode=True)"),
            ("nn.max_pool_with_indices(x, 2, 3, 1, 1, True)", "F.max_pool#(x, 2, 3, 1, 1, True, True)"),
            ("nn.avg_pool(x, 3, 3, 1, True, True)", "F.avg_pool#(x, 3, 3, 1, True, True)"),
            ("nn.avg_pool(x, 3, 2, 1, False, True)", "F.avg_pool#(x, 3, 2, 1, True, False)"),
            ("nn.avg_pool(x, 2)", "F.avg_pool#(x, 2)"),
            ("nn.avg_pool(x, 3, 2, 1, False)", "F.avg_pool#(x, 3, 2, 1, count_include_pad=False)"),
            (f"nn.adaptive_avg_pool(x, {_size})", f"F.adaptive_avg_pool#(x, {_size})"),
            (f"nn.adaptive_max_pool(x, {_size})", f"F.adaptive_max_pool#(x, {_size})"),
            ("nn.upsample_nearest(x, scale=2)", "F.interpolate(x, scale_factor=2)"),
            (f"nn.upsample_nearest(x, {_size})", f"F.interpolate(x, {_size})"),
            (f"nn.upsample_linear(x, {_size})", f"F.interpolate(x, {_size}, mode='{_mode}')"),
            (
                "nn.upsample_linear(x, scale=2, align_corners=True)",
                f"F.interpolate(x, scale_factor=2, mode='{_mode}', align_corners=True)",
            ),
        ]
    ]


def source(case):
    """A function `f` of the operands that the case names, and those names."""
    *statements, result = case.ours.split("; ")
    names = [name for name in operands(1) if name in compile(case.ours, "<case>", "exec").co_names]
    body = "".join(f"    {line}\n" for line in (*statements, f"return {result}"))
    return f"from nbcompiler import nn\ndef f({', '.join(names)}):\n{body}", names


def label(case):
    return f"{case.ours}-{case.dims}d"
