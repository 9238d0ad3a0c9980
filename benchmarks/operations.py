"""Single operations against NumPy. With nothing to fuse, they show where its hand-written routines are ahead.

Words on the command line choose the operations that hold them.
"""

import sys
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
    "half": rng.normal(size=COUNT).astype(np.float16),
    "halves": rng.normal(size=(300, 300)).astype(np.float16),
}
OPERATIONS = (
    *("np.exp(y)", "np.log1p(x)", "np.arctan2(y, x)", "np.tan(x)", "special.erf(y)", "x**2.2", "x**y"),
    *("y.sum()", "y.max()", "y.argmax()", "square.sum(axis=0)", "square.argmax(axis=1)", "np.cumsum(y)"),
    *("y[mask]", "y[mask].mean()", "np.nonzero(mask)", "square + square.T", "np.pad(square, 2, 'edge')"),
    *("y % 0.3", "np.interp(x, knots, knots)", "np.histogram(y, 100)", "np.median(square, axis=0)", "np.sort(square)"),
    *("square @ square[0]", "square[0] @ square", "single @ single[0]", "narrow @ narrow[0]", "waves @ waves[0]"),
    *("single[0] @ single", "narrow[:, 0] @ narrow", "waves[0] @ waves", "np.log(waves)", "np.sin(waves)"),
    *("np.histogram(y, 100, weights=x)", "np.convolve(y, knots)", "np.partition(y, 1000)", "x[mask] ** -0.75"),
    *("square.T.copy()", "(y.min(), y.max())"),
    *("half + half", "half * 0.5 + 1", "np.exp(half)", "half > 0", "half.sum()", "half.max()", "halves.sum(axis=0)"),
    *("half.astype(np.float32)", "y.astype(np.float16)", "halves @ halves[0]", "halves @ halves"),
)
SECONDS_FOR_BLAS_TO_SLEEP = 0.2


def seconds(function, arguments):
    function(*arguments)
    time.sleep(SECONDS_FOR_BLAS_TO_SLEEP)
    return min(timeit.repeat(lambda: function(*arguments), number=1, repeat=100))


if __name__ == "__main__":
    for text in (text for text in OPERATIONS if all(word in text for word in sys.argv[1:])):
        names = [name for name in compile(text, text, "eval").co_names if name in OPERANDS]
        source = f"import numpy as np\nfrom scipy import special\ndef f({', '.join(names)}): return {text}"
        f, arguments = nbcompiler.define(source).f, [OPERANDS[name] for name in names]
        ours, theirs = seconds(f, arguments), seconds(f.py_func, arguments)
        print(f"{text:<28}{ours * 1e6:8.0f} us {theirs * 1e6:8.0f} us   lead {theirs / ours:5.2f}")
