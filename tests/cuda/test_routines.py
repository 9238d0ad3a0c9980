"""FFTs, sorts and solvers, which stay on the device unless the answer is for NumPy alone to give."""

import numpy as np
import pytest

from nbcompiler.ops.devices import RUNNING
from nbcompiler.runtime.cuda import routines
from nbcompiler.runtime.cuda.residence import residing
from tests.cuda.programs import Program
from tests.oracle import ROUNDING_OF_A_WHOLE_PROGRAM, difference, observe

RNG = np.random.default_rng(0)
X, TIES = RNG.normal(size=(6, 8)), RNG.integers(0, 3, (4, 9))
Z, SQUARE = X + 1j * X[::-1], X[:, :6] @ X[:, :6].T + 9 * np.eye(6)
SINGULAR, STACK = np.arange(36.0).reshape(6, 6), np.stack([SQUARE, SQUARE[::-1]])


def call(name, *operands, **keywords):
    return pytest.param(name, operands, keywords, id=name)


TAKEN = [
    *(call(f"fft.{name}{suffix}", Z) for name in ("fft", "ifft", "irfft") for suffix in ("", "2", "n")),
    *(call(f"fft.rfft{suffix}", X, norm="ortho") for suffix in ("", "2", "n")),
    *(call(f"fft.{name}", X.astype(np.float32), n, 0) for name in ("fft", "rfft", "irfft") for n in (5, 16)),
    call("fft.irfft2", Z, s=(6, 15), norm="forward"),
    call("fft.fftn", TIES, axes=(1, 0)),
    call("fft.fft", Z.real[:, ::2]),
    *(call("sort", x, axis=axis) for x in (X, TIES) for axis in (0, -1, None)),
    call("argsort", X, 0),
    call("argsort", TIES, kind="stable"),
    *(call("linalg.solve", a, b) for a, b in ((SQUARE, X), (SQUARE, Z[:, 0]), (STACK, STACK[::-1].copy()))),
    *(call(f"linalg.{name}", a) for name in ("inv", "cholesky", "eigvalsh") for a in (SQUARE, SQUARE.astype("f"))),
    call("linalg.inv", STACK),
    call("linalg.svd", Z, compute_uv=False),
    call("linalg.svdvals", X),
]
DECLINED = [
    *(call("fft.fft", X, **odd) for odd in ({"n": 0}, {"axis": 2}, {"norm": "none"}, {"n": 2.0}, {"out": Z.copy()})),
    call("fft.rfft", Z),
    call("fft.fft", X.ravel()[1:-1].view(complex)),
    call("fft.fft", X.T),
    call("fft.fftn", X, s=(6, 8)),
    call("fft.fft2", X, axes=(0, 0)),
    call("fft.fft", np.where(X > 1, np.inf, X)),
    *(call("sort", x) for x in (np.where(X > 1, np.nan, X), X * 0, Z, X.astype(">f8"))),
    call("sort", X, kind="best"),
    call("argsort", TIES),
    *(call("linalg.solve", a, b) for a, b in ((SINGULAR, X), (SQUARE, X.T.copy()), (X, X), (SQUARE, [1] * 6))),
    *(call(f"linalg.{name}", a) for name in ("inv", "cholesky") for a in (SINGULAR, SQUARE * np.nan)),
    call("linalg.cholesky", -SQUARE),
    call("linalg.cholesky", SQUARE, upper=True),
    call("linalg.svd", X),
]


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr(routines, "FEWEST_ELEMENTS", 1)


def offered(name, operands, keywords):
    with residing():
        return RUNNING.transfers.routine(f"np::{name}", operands, keywords)


@pytest.mark.parametrize(("name", "operands", "keywords"), TAKEN)
def test_a_routine_gives_what_numpy_does(name, operands, keywords, either):
    is_done, got = offered(name, operands, keywords)
    want = eval(f"np.{name}")(*operands, **keywords)
    assert is_done and (got.dtype, got.shape, got.strides) == (want.dtype, want.shape, want.strides)
    allowed = ROUNDING_OF_A_WHOLE_PROGRAM * np.finfo(want.dtype).eps if want.dtype.kind in "fc" else 0
    assert abs(got - want).max() <= allowed * abs(want).max() * ("sort" not in name)


@pytest.mark.parametrize(("name", "operands", "keywords"), DECLINED)
def test_the_rest_is_left_to_numpy(name, operands, keywords, either):
    assert offered(name, operands, keywords) == (False, None)


SPECTRAL = Program(
    """
    def f(u, steps):
        for _ in range(steps):
            u = np.fft.irfft(np.fft.rfft(u * u) * 0.5, n=len(u)) + 1
        u[2:].sort()
        return u, np.bincount(np.argsort(u + np.arange(len(u))) // 2)
    """,
    lambda rng, steps: (rng.random(10), steps),
)


def test_arrays_stay_on_the_device_through_routines(either):
    function = SPECTRAL.compiled()
    assert SPECTRAL.problem(function, 3) is None
    assert str(function.explain(*SPECTRAL.arguments(3))).count("by CuPy's routine") == 3
    if either:
        first = either.counts.copy()
        function(*SPECTRAL.arguments(6))
        assert first["uploads"] == 1 and all(either.counts[way] == 2 * first[way] for way in ("uploads", "downloads"))


def test_numpy_words_the_error_of_what_a_routine_declines(either):
    program = Program("def f(a): a *= 2; return np.linalg.inv(a)", lambda rng, n: (SINGULAR[:n, :n] * [1, 0, 1],))
    got = observe(program.compiled(), program.arguments(3))
    assert got.raised[0] == "LinAlgError" and difference(observe(program.original(), program.arguments(3)), got) is None
