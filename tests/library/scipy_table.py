"""Test rows for FFTs, LAPACK and SciPy, in the form of those in `table.py`."""

import scipy
from scipy import stats

from nbcompiler.library.scipy.fft import USES_POCKETFFT
from nbcompiler.library.scipy.ndimage import MODES
from nbcompiler.library.scipy.special import UFUNCS, WRITTEN_OUT
from nbcompiler.library.scipy.stats import DISTRIBUTIONS, METHODS
from tests.library.table import rows


def special_row(ufunc):
    """Integers go wherever it has a loop for them."""
    if ufunc.__name__.startswith(("pro_", "obl_")):  # these take whole degrees, in order
        rest = ["abs(x) + 1", *["2.5"] * (ufunc.nin - 4), "h + 1" if "_rad" in ufunc.__name__ else "h"]
        return f"special.{ufunc.__name__}(1, n, {', '.join(rest[: ufunc.nin - 2])})"
    loops = [loop for loop in (each.replace("q", "l") for each in ufunc.types) if "l" in loop]
    kinds = loops[0][: ufunc.nin] if loops else "d" * ufunc.nin
    floats = iter(("abs(x)", "abs(y) + 1", "abs(c) + 2", "h", "h / 2"))
    return f"special.{ufunc.__name__}({', '.join('j' if kind == 'l' else next(floats) for kind in kinds)})"


def stats_row(cls, method):
    distribution = DISTRIBUTIONS[cls]
    is_discrete = isinstance(distribution, stats.rv_discrete)
    shapes = {"n": "j + 1", "p": "h / 2", "b": "2.5"}
    given = [shapes.get(name, "j + h") for name in (distribution.shapes or "").replace(",", " ").split()]
    point = "x / 2" if method == "ppf" else "x * 2" if is_discrete else "x"
    return f"stats.{distribution.name}.{method}({', '.join([point, *given, '-1' if is_discrete else '-h, scale=n'])})"


SPECIAL = [special_row(ufunc) for ufunc in UFUNCS if ufunc not in WRITTEN_OUT and ufunc.__name__[0] != "_"]
if scipy.__version__ == "1.13.0":  # its radial spheroidal functions corrupt the heap, whoever calls them
    SPECIAL = [text for text in SPECIAL if "_rad1" not in text and "_rad2" not in text]
STATS = [stats_row(*key) for key in METHODS]

NATIVE = rows("""
    special.j0(h)  |  special.jv(n, e)  |  special.jv(h, x)  |  special.hankel1(1, x)  |  special.hankel1(n, h)
    special.gamma(x + 1j)  |  special.airy(h)  |  special.sici(e + 1j)  |  special.xlogy(c, v)  |  special.ndtr(t.T)
    special.ndtr(z)  |  special.beta([1, 2], h)  |  special.eval_legendre(x, h)  |  special.psi(x * 2) + y
    special.k0(x, out=o)  |  special.ndtr(x[::2, 1:])  |  special.binom(n, 1)  |  special.ndtr(x[:1, :1])
    stats.norm.cdf(h)  |  stats.norm.pdf(x.T, v[:, None], scale=j.T + 1)  |  stats.norm.logpdf([1, 2.5], loc=e)
    stats.poisson.pmf(j, mu=h)  |  stats.binom.pmf(n, 5, h)  |  stats.t.pdf(x, np.inf)  |  stats.norm(h, 2).ppf(h)
    stats.gamma(2, scale=h).sf(x)  |  d = stats.expon(scale=h); d.pdf(x) / d.sf(e)  |  stats.uniform.ppf(j / 2, 1, 2)
    stats.binom.ppf(j / 2, 7, h)  |  stats.beta.pdf(j / 2, h, h)  |  stats.lognorm.logpdf(j, h)
    np.fft.fftfreq(n + 3, h)  |  np.fft.rfftfreq(v.size)  |  np.fft.fftshift(x)  |  np.fft.ifftshift(x, 0)
    fft.fftfreq(v.size)  |  fft.rfftfreq(5, d=h)  |  fft.fftshift(t, (1, 2))  |  fft.ifftshift(v[1:])
    ndimage.convolve(x, y)  |  ndimage.correlate(x, y, origin=(1, -2))  |  ndimage.convolve(x, y, origin=(-1, 1))
    ndimage.convolve(v, [1, 0, 2, 5])  |  ndimage.correlate(t, np.ones((2, 3, 3)), mode="constant", cval=h)
    ndimage.convolve(j, [[1, 2], [0, -1]], mode="wrap")  |  ndimage.convolve(x, [[1, 1e-20, 2]], o)
    ndimage.convolve(x, np.eye(3), output=x)  |  ndimage.laplace(t)  |  ndimage.laplace(v, mode="constant", cval=n)
    ndimage.laplace(x, mode=("wrap", "nearest"))  |  ndimage.gaussian_filter(t, (0, h, 0.7))
    ndimage.gaussian_filter(x, 2, truncate=1.0, axes=1)  |  ndimage.gaussian_filter(x, 0)
    ndimage.gaussian_filter1d(x, h, 0)  |  ndimage.uniform_filter(t, (1, n, 3), origin=(0, -1, 1))
    ndimage.uniform_filter1d(x, 4, 0, origin=1)  |  ndimage.uniform_filter(x, 1)  |  ndimage.uniform_filter(v, n, w)
    signal.convolve2d(x, y)  |  signal.convolve2d(x, y[1:, 1:], "valid")  |  signal.convolve2d(j, j, "same")
    signal.convolve2d(x, [[1, 2]], "same", fillvalue=n)  |  signal.convolve2d(x, np.eye(2), mode="valid")
    signal.lfilter([1, h], [2, -h, 0.25], x)  |  signal.lfilter(v, [1, h], t, 1)
    signal.lfilter([h], s[0], v, zi=w[1:])  |  signal.lfilter(x.ravel(), s[0], t, axis=0)
    signal.lfilter([1], [1, -h], x, zi=c)  |  distance.cdist(x, y)  |  distance.cdist(x, s, "sqeuclidean")
    distance.cdist(p, p[1:], metric="cityblock")  |  distance.cdist(c, c).min(1)
""")
for mode in MODES:
    NATIVE += [f"ndimage.convolve(x, y[:, 1:], mode='{mode}', cval=h)", f"ndimage.laplace(x, mode='{mode}')"]
    NATIVE += [f"ndimage.gaussian_filter(x, h, mode='{mode}')", f"ndimage.uniform_filter(x, mode='{mode}', cval=1)"]
for boundary in ("fill", "wrap", "symm"):
    NATIVE += [f"signal.convolve2d(x, y[1:], '{mode}', '{boundary}')" for mode in ("full", "same", "valid")]

# Library calls where they stand alone, and native in a loop.
IN_LOOPS = rows("""
    np.fft.fft(v, 7)  |  np.fft.ifft(t, 3, 1, "ortho")  |  np.fft.rfft(x, n + 3, 0)
    np.fft.irfft(x, 5, norm="forward")  |  np.fft.fft2(t, (3, 2), (2, 0))  |  np.fft.irfftn(t, (2, 5), (0, 1))
    np.fft.hfft(x)  |  np.fft.ihfft(x, axis=0)  |  fft.fft(x + 1j, 5, 0)  |  fft.ifft(x, norm="forward")
    fft.fft(v, 7)  |  fft.irfft(x, n + 3)  |  fft.fftn(t, axes=(2, 0), norm="forward")  |  fft.fftn(t + 1j)
    fft.fft(x, axis=0)  |  fft.ifft(v)  |  np.linalg.inv(s + 1j)  |  np.linalg.solve(s, v * 1j)
    np.linalg.det(s * 1j)  |  np.linalg.cholesky(s, upper=True)  |  np.linalg.inv(np.stack([s, s + v]))
    np.linalg.solve(np.stack([s, s + 1]), v)  |  np.linalg.det(t[:, :, 1:].copy())  |  np.linalg.eigh(s)
    np.linalg.eigh(s + 1j, "U")[0]  |  np.linalg.eigvalsh(s)  |  np.linalg.slogdet(s)  |  np.linalg.slogdet(s * 1j).sign
    np.linalg.svd(x)  |  np.linalg.svd(p + 1j, False).U  |  np.linalg.svd(t, compute_uv=False)  |  np.linalg.svdvals(x)
    linalg.lu_factor(s - v)  |  linalg.lu_solve(linalg.lu_factor(s[::-1]), p)  |  linalg.cho_factor(s, True)
    linalg.lu_solve(linalg.lu_factor(s + 1j * v), w, 2)  |  linalg.cholesky(s)  |  linalg.cholesky(s + 0j, lower=True)
    linalg.cho_solve(linalg.cho_factor(s), v)  |  linalg.cho_solve((s, True), p, check_finite=False)
    linalg.solve_triangular(s + v, w)  |  linalg.solve_triangular((s + v).T, p, "T", True)
    linalg.solve_triangular(s + 1j * v, w, 2, unit_diagonal=True)  |  linalg.solve_banded((1, 1), s[1:] + 1, v)
    linalg.solve_banded((n, 1), s + v, p)  |  linalg.solve_banded((n - 1, 1), s[1:] + 1j, p)  |  linalg.solve(s + v, w)
    linalg.solve(s + 1j * v, p)  |  linalg.solve(s, p, assume_a="pos")  |  linalg.solve(s, v, assume_a="gen")
    linalg.inv(s + v)  |  linalg.inv(s + 1j * v)  |  linalg.det(s[::-1] + v)  |  linalg.eigh(s + v)
    linalg.eigh(s + 1j * v, lower=False)  |  linalg.eigvalsh(s)  |  linalg.eigh(s, eigvals_only=True)
""")
for name in ("fft", "ifft", "rfft", "irfft"):
    operand = "t + 1j" if name == "ifft" else "t"
    IN_LOOPS += [f"{module}.{name}{axes}({operand})" for module in ("np.fft", "fft") for axes in ("", "2", "n")]

LIBRARY = rows("""
    linalg.expm(s / 9)  |  linalg.pinv(x)  |  linalg.qr(p)  |  linalg.svd(x)  |  fft.fft(x, norm="ortho")
    ndimage.gaussian_filter(x, 1, 1)  |  signal.lfilter(v, 1, w)  |  distance.cdist(x, y, "cosine")
""")
if not USES_POCKETFFT:
    LIBRARY += [row for row in IN_LOOPS if row.startswith("fft.")]
    IN_LOOPS = [row for row in IN_LOOPS if not row.startswith("fft.")]

# Bad and edge arguments. Wherever these run, the outcome must be SciPy's.
ODD = rows("""
    special.jv(x)  |  special.j0("a")  |  special.j0(x + 1j)  |  special.kn(x, y)  |  special.xlogy(x, p)
    special.j0(x, o)  |  special.j0(x, out=j)  |  special.j0(mask)  |  special.bdtr(j, x, h)  |  special.gamma(None)
    stats.norm.pdf(x, 0, y)  |  stats.norm.pdf(x, scale=0)  |  stats.gamma.cdf(x, y)  |  stats.gamma.cdf(x)
    stats.norm.cdf(x, shape=1)  |  stats.binom.pmf(j, 2.5, h)  |  stats.norm.ppf(x, np.nan)  |  stats.norm.pdf(x + 1j)
    stats.poisson.pmf(j, 1, scale=2)  |  stats.norm(1, 2, 3).pdf(x)  |  stats.norm.pdf(x, p)
    stats.binom.cdf(x, 0, 1)  |  stats.poisson.logpmf(j, 0)  |  stats.beta.pdf(5e-324, 0.01, h)  |  stats.geom.ppf(x, 1)
    stats.norm.pdf(x=h)  |  np.fft.fft(v, 0)  |  np.fft.fft(x, axis=2)  |  np.fft.fft(v, h)  |  np.fft.fft(v, True)
    np.fft.irfft(c)  |  np.fft.fft(v, norm="none")  |  np.fft.rfft(v + 1j)  |  np.fft.fft2(v)  |  np.fft.fft(z)
    np.fft.fftn(x, axes=())  |  np.fft.fft2(x, (-1, 2))  |  np.fft.fftn(x, axes=(0, 0))  |  np.fft.fftfreq(0)
    np.fft.fftfreq(n, 0)  |  np.fft.fftfreq(h)  |  np.fft.fftshift(z)  |  np.fft.fftshift(x, (0, 0))  |  fft.fft(v, -1)
    fft.irfft(c)  |  fft.fft2(x, (-1, 2))  |  fft.fftn(x, axes=(0, 0))  |  fft.ifft2(x)  |  fft.rfft(v + 1j)
    fft.irfft2(c)  |  fft.ifft(np.ones(2731) * 1j)[0] == 1j  |  np.linalg.eigh(x)  |  np.linalg.eigh(s, "X")
    np.linalg.slogdet(s * 0)  |  np.linalg.svd(v)  |  np.linalg.solve(s, t)  |  linalg.lu_factor(s * 0)
    linalg.lu_factor(x)  |  linalg.cholesky(-s)  |  linalg.solve(s, v)  |  linalg.solve(np.triu(s), v)
    linalg.solve(s * 0 + v, w)  |  linalg.solve(s + v, x)  |  linalg.solve(s + v / 0, w)
    linalg.solve_triangular(s * 0, v)  |  linalg.solve_triangular(s, v, 3)  |  linalg.solve_banded((1, 1), s, v)
    linalg.solve_banded((1, 1), x * 0, v)  |  linalg.solve_banded((-1, 3), x, v)  |  linalg.solve_banded(1, x, v)
    linalg.cho_solve(s, v)  |  linalg.cho_solve((x, True), v)  |  linalg.solve((s + v) * np.array([1, 1, 1, 1e-18]), w)
    linalg.solve(s[:1, :1], v[:1])  |  linalg.inv(s)  |  linalg.inv(s * 0)  |  linalg.det(s * 0)  |  linalg.det(x)
    linalg.det(s + 1j)  |  linalg.eigh(s / 0)  |  ndimage.convolve(x, v)  |  ndimage.convolve(x, y, mode="edge")
    ndimage.convolve(x, y, origin=5)  |  ndimage.convolve(x, np.ones((9, 11)))  |  ndimage.convolve(x, y[:0])
    ndimage.convolve(x, y + 1j)  |  ndimage.convolve(x, y, int)  |  ndimage.convolve(x, y, mode=["wrap"] * 2)
    ndimage.laplace(z)  |  ndimage.laplace(c, mode="mirror")  |  ndimage.gaussian_filter(x, 9)
    ndimage.gaussian_filter(x, h - 1)  |  ndimage.gaussian_filter(x, (1, 1, 1))  |  ndimage.gaussian_filter(x, np.nan)
    ndimage.gaussian_filter1d(x, 0)  |  ndimage.uniform_filter(x, n - 1)  |  ndimage.uniform_filter(x, 2.5)
    ndimage.uniform_filter(x, 3, origin=2)  |  ndimage.uniform_filter1d(x, 0)  |  ndimage.uniform_filter(x, 20)
    signal.convolve2d(y[1:], x, "valid")  |  signal.convolve2d(x, p, "valid")  |  signal.convolve2d(x, v)
    signal.convolve2d(x, y, "most")  |  signal.convolve2d(j, j, fillvalue=h)  |  signal.convolve2d(c, y, "same", "wrap")
    signal.convolve2d(c, y, "same")  |  signal.lfilter([1], [0, 1], x)  |  signal.lfilter([], [1, 1], x)
    signal.lfilter(x, v, w)  |  signal.lfilter([1], [1, 1], x, zi=v)  |  signal.lfilter([1], [1, 1], x, 2)
    distance.cdist(x, p)  |  distance.cdist(v, w)  |  distance.cdist(x, y, "far")  |  distance.cdist(x[:, :0], y[:, :0])
""")
