"""Time the gradient of each array program, against its compiled function and against `jax.jit(jax.grad(...))`.

The scalar is the sum of the squares of the program's float results, and the gradient is by all its float arrays. A time
is the best of seven warm calls. The two gradients must agree.
"""

import copy
import statistics
import sys
from pathlib import Path

import numpy as np
import ports
from against_jax import best

import nbcompiler

SCALAR = """
def scalar({parameters}):
    results = {name}({parameters})
    return {total}
"""
BOTH = "results[0]", "results[1]"
RESULTS = {"gravity": ("p0", "p1"), "kmeans": BOTH[:1], "option_prices": BOTH, "reaction_diffusion": BOTH}


def is_float_array(x):
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"


def with_jax(peer, name, source, arguments, argnums):
    port = ports.FOR_GRADIENTS[name](peer) if name in ports.FOR_GRADIENTS else peer.port(name, source)

    def scalar(*own):
        results = port(*own)
        parts = results if isinstance(results, tuple) else [results]
        return sum((part**2).sum() for part in parts if part.dtype.kind == "f")

    counts = [k for k, x in enumerate(arguments) if isinstance(x, int)]
    gradient = peer.jit(peer.jax.grad(scalar, argnums), static_argnums=counts)
    return best(lambda *own: peer.finish(gradient(*own)), lambda: [peer.take(x) for x in copy.deepcopy(arguments)])


def measure(path, peer):
    source, name = path.read_text(), path.stem
    exec(source, namespace := {})
    ((_, arguments),) = namespace["calls"]()
    if not (argnums := tuple(k for k, x in enumerate(arguments) if is_float_array(x))):
        return None
    total = " + ".join(f"np.sum({result} ** 2)" for result in RESULTS.get(name, ["results"]))
    parameters = ", ".join(f"p{k}" for k in range(len(arguments)))
    text = source.partition("# --- calls")[0] + SCALAR.format(name=name, parameters=parameters, total=total)
    scalar = nbcompiler.define(text).scalar
    alone, _ = best(scalar, lambda: copy.deepcopy(arguments))
    ours, got = best(nbcompiler.grad(scalar, argnums), lambda: copy.deepcopy(arguments))
    theirs, wanted = with_jax(peer, name, source, arguments, argnums)
    pairs = zip(got, wanted, strict=True)
    error = np.max([np.linalg.norm(have - want) / (np.linalg.norm(want) or 1) for have, want in pairs])
    assert error <= (1e-3 if got[0].dtype == np.float32 else 1e-9), f"the gradients of {name} differ by {error:.1e}"
    times = "".join(f"{seconds * 1e3:>12.2f}" for seconds in (alone, ours, theirs))
    print(f"{name:<20}{times}{ours / alone:>8.2f}{theirs / ours:>8.2f}{error:>12.0e}", flush=True)
    return ours / alone, theirs / ours


if __name__ == "__main__":
    print(f"{'program':<20}{'f, ms':>12}{'grad, ms':>12}{'JAX, ms':>12}{'cost':>8}{'lead':>8}{'difference':>12}")
    peer, paths = ports.Jax(), sorted((Path(__file__).parent / "programs" / "arrays").glob("*.py"))
    rows = [row for path in paths if path.stem in (sys.argv[1:] or [path.stem]) and (row := measure(path, peer))]
    print(f"{'geometric mean':<56}" + "".join(f"{statistics.geometric_mean(column):>8.2f}" for column in zip(*rows)))
