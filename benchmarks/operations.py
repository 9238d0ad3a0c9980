"""Single operations against NumPy. With nothing to fuse, they show where its hand-written routines are ahead."""

import time
import timeit

import numpy as np

import nbcompiler

rng, COUNT = np.random.default_rng(0), 500_000
OPERANDS = {
    "x": rng.random(COUNT) + 0.1,
    "y": rng.normal(size=COUNT),
    "mask": rng.random(COUNT) < 0.5,
    "knots": np.linspace(0, 1, 100) ** 2,
    "square": rng.normal(size=(700, 700)),
    "single": rng.standard_normal((700, 700), np.float32),
    "narrow": rng.normal(size=(12_000, 20)),
    "waves": rng.normal(size=(500, 500)) * (1 + 1j),
}
OPERATIONS = (
    *("np.exp(y)", "np.log1p(x)", "np.arctan2(y, x)", "np.tan(x)", "special.erf(y)", "x**2.2", "x**y"),
    *("y.sum()", "y.max()", "y.argmax()", "square.sum(axis=0)", "square.argmax(axis=1)", "np.cumsum(y)"),
    *("y[mask]", "y[mask].mean()", "np.nonzero(mask)", "square + square.T", "np.pad(square, 2, 'edge')"),
    *("y % 0.3", "np.interp(x, knots, knots)", "np.histogram(y, 100)", "np.median(square, axis=0)", "np.sort(square)"),
    *("square @ square[0]", "square[0] @ square", "single @ single[0]", "narrow @ narrow[0]", "waves @ waves[0]"),
)
SECONDS_FOR_BLAS_TO_SLEEP = 0.2


def seconds(function, arguments):
    function(*arguments)
    time.sleep(SECONDS_FOR_BLAS_TO_SLEEP)
    return min(timeit.repeat(lambda: function(*arguments), number=1, repeat=100))


if __name__ == "__main__":
    for text in OPERATIONS:
        names = [name for name in compile(text, text, "eval").co_names if name in OPERANDS]
        source = f"import numpy as np\nfrom scipy import special\ndef f({', '.join(names)}): return {text}"
        f, arguments = nbcompiler.define(source).f, [OPERANDS[name] for name in names]
        ours, theirs = seconds(f, arguments), seconds(f.py_func, arguments)
        print(f"{text:<28}{ours * 1e6:8.0f} us {theirs * 1e6:8.0f} us   lead {theirs / ours:5.2f}")
