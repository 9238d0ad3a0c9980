"""Work that needs no array of its own: masks that are not compacted, and results that take a temporary's place."""

import numpy as np
import pytest

from tests.oracle import check

rng = np.random.default_rng(0)
X, Y, M = rng.normal(size=(5, 7)), rng.normal(size=(5, 7)), rng.random((5, 7)) < 0.5
MASKS = [(X, Y, M), (X, Y, M & False), (X, Y, M | True), (X, Y, M[:, :6].copy()), (X, Y[:4], M), (X.T, Y.T, M.T)]


def allocations(function, *arguments):
    return function.stages(*arguments)[-1].graph.find("array::empty")


def is_compacted(function, *arguments):
    return any(
        node.output.type.dtype == np.int64 and node.output.type.rank == 2 for node in allocations(function, *arguments)
    )


# Each row: a body of `f(x, y, m)`, and whether it needs the places where the mask is true.
MASKED = {
    "an update": ("x[m] = np.exp(y[m]) * x[m]", False),
    "in place": ("x[m] += 1", False),
    "with a cast": ("k = x.astype(np.int32); k[m] = y[m] * 9; return k", False),
    "complex": ("z = x + 1j * y; z[m] = z[m] ** 2 + y[m]; return z", False),
    "a mask that reads the target": ("x[x < 0] *= 2", False),
    "reductions": ("return x[m].sum(), (x[m] * y[m]).mean(), x[m].std(keepdims=True), x[m].max(), x[m].prod()", False),
    "a position": ("return x[m].argmax()", True),
    "part of what was picked": ("return (x[m][:3] * 2).sum()", True),
    "what was picked, reversed": ("x[m] = y[m][::-1] + 1", True),
    "a write in between": ("t = y[m]; y += 1; x[m] = t", True),
    "a change of the mask": ("t = y[m]; m[:] = m[::-1]; x[m] = t", True),
    "a write on an earlier iteration": ("t = y[m]\n    for _ in range(2): x[m] += t; y *= 2", True),
    "another mask": ("x[m] = y[m[::-1]]", True),
    "a table that only the picked fit": ("k = np.where(m, 1, 10**9); x[m] = y[0][k[m]]", True),
}


@pytest.mark.parametrize("name", MASKED)
def test_a_mask_is_compacted_only_if_it_must_be(name):
    body, is_needed = MASKED[name]
    f = check(f"def f(x, y, m):\n    {body}", *MASKS[:5], stages=True, slack=name in ("an update", "reductions"))
    check(f"def f(x, y, m):\n    {body}", *MASKS[5:] * (not is_needed), slack=name in ("an update", "reductions"))
    assert is_compacted(f, X, Y, M) == is_needed


# Each row: a body of `f(x, w)`, and how many arrays it allocates.
TEMPORARIES = {
    "after a product": ("return np.maximum(x @ w, 0)", 1),
    "a row at a time": ("t = x @ w; return t - t.max(axis=1, keepdims=True)", 1),
    "read again later": ("t = x @ w; u = np.tanh(t); return u, t @ w", 3),
    "read at another place": ("t = x @ w; return t + t[::-1]", 2),
    "read down its columns": ("t = x @ w; return t - t[0]", 2),
    "also a result": ("t = x @ w; return t, t + 1", 2),
    "needed if a later check fails": ("t = x @ w; x += 1; u = t + 1; return u, x[int(u[0, 0] * 99)] + 0", 3),
    "an update of a new array": ("t = x * 2; t += x; t /= t + 1; return t", 1),
    "an update that has another name": ("t = x * 2; u = t[1:]; t += x; return u", 1),
}


@pytest.mark.parametrize("name", TEMPORARIES)
def test_a_result_takes_the_place_of_a_temporary_that_is_done_with(name):
    (body, count), w = TEMPORARIES[name], rng.normal(size=(7, 7))
    f = check(f"def f(x, w):\n    {body}", (X, w), stages=True, slack=50)
    assert len(allocations(f, X, w)) == count


def test_short_rows_are_updated_in_place_whatever_they_read_of_themselves():
    points = rng.normal(size=(400, 3))
    f = check("def f(p): p[:] = p[:, ::-1] + p[:, :1]", (points,))
    assert not allocations(f, points)
    assert allocations(check("def f(p): p[:] = p[::-1]", (points,)), points)


def test_a_flattened_copy_owns_its_memory():
    assert check("def f(x): return x[1:, 2:].flatten()", (X,))(X).base is None


@pytest.mark.parametrize(("update", "is_left_to_system"), [("y += x[k]", False), ("y[k] += x[k, 0]", True)])
def test_zeros_are_written_only_if_all_of_them_are_to_be_updated(update, is_left_to_system):
    source = f"def f(x):\n    y = np.zeros(x.shape[1])\n    for k in range(len(x)): {update}\n    return y"
    f = check(source, (x := np.ones((3, 50)),), (x[:0],), stages=True)
    assert any("zeroed" in node.attrs for node in f.stages(x)[-1].graph.find("array::empty")) == is_left_to_system
