"""The operands of the test rows, in each dtype, layout and size."""

from typing import NamedTuple

import numpy as np

from nbcompiler.ir.literals import ARRAY_DTYPES


class Variant(NamedTuple):
    dtype: str = "f64"
    layout: str = "C"
    sizes: tuple[int, int, int] = (2, 3, 4)
    has_edges: bool = False


USUAL = [Variant(), Variant("i64")]
VARIANTS = [
    *USUAL,
    *(Variant(dtype, has_edges=True) for dtype in ARRAY_DTYPES),
    Variant("f16"),
    Variant("f32", "F"),
    Variant("i32", "strided"),
    Variant("f64", "reversed"),
    Variant("f64", "rotated"),
    Variant("f64", sizes=(2, 0, 4)),
    Variant("i16", sizes=(2, 3, 0)),
    Variant("f64", "F", sizes=(1, 1, 4)),
    Variant("f32", sizes=(2, 3, 1)),
    Variant("c128"),
    Variant("c64", "strided"),
    Variant("c128", "F", sizes=(2, 3, 1)),
    Variant("c128", sizes=(2, 0, 4)),
]


def _values(random, shape, dtype, has_edges):
    """Quarters, whose sums and products are exact in any order."""
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.6)
    if dtype.kind == "c":
        pairs = _values(random, (*shape, 2), np.finfo(dtype).dtype, has_edges)
        return pairs.view(dtype)[..., 0].copy()
    numbers = random.integers(0 if dtype.kind == "u" else -9, 10, shape)
    values = np.asarray(numbers / 4 if dtype.kind == "f" else numbers).astype(dtype)
    if has_edges and values.size:
        edges = [np.nan, np.inf, -np.inf, -0.0] if dtype.kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
        for edge in edges:
            values.flat[random.integers(values.size)] = edge
    return values


def _laid_out(array, layout):
    if not array.ndim or layout == "C":
        return array
    if layout == "F":
        return np.asfortranarray(array)
    if layout == "rotated":
        return np.moveaxis(np.moveaxis(array, 0, -1).copy(), -1, 0)
    return np.repeat(array, 2, -1)[..., ::2] if layout == "strided" else np.flip(np.flip(array).copy())


def operand(name, variant):
    random, dtype = np.random.default_rng(list(name.encode())), ARRAY_DTYPES[variant.dtype]
    batch, rows, columns = variant.sizes
    shapes = {
        **dict.fromkeys("xyo", (rows, columns)),
        **dict.fromkeys("vw", (columns,)),
        **dict.fromkeys("ze", ()),
        "t": (batch, rows, columns),
        "c": (rows, 1),
        "p": (columns, rows),
    }
    match name:
        case "n" | "h":
            return {"n": 2, "h": 0.5}[name]
        case "rng":
            return random
        case "e":
            return _values(random, (), dtype, False)[()]
        case "mask":
            array = random.random((rows, columns)) < 0.6
        case "i":
            array = random.integers(-3, 3, 5 * (rows > 0))
        case "j":
            array = random.integers(0, 3, (rows, columns))
        case "s":
            array = (np.add.outer(*[np.arange(columns)] * 2) + 20 * np.eye(columns)).astype(dtype)
        case _:
            array = _values(random, shapes[name], dtype, variant.has_edges)
    return _laid_out(array, variant.layout)


NAMES = ("x", "y", "o", "v", "w", "z", "e", "t", "c", "p", "s", "mask", "i", "j", "n", "h", "rng")
