"""Functions to differentiate, each by all its arguments. A parameter's name says what it is given."""

import numpy as np

from tests.library.table import rows

SHAPES = {
    "x": (5,),
    "y": (5,),
    "v": (3,),
    "A": (4, 5),
    "B": (5, 3),
    "S": (4, 4),
    "T": (2, 4, 5),
    "u": (4,),
    "U": (2, 4, 4),
}


def arguments_for(function):
    rng, code = np.random.default_rng(1), function.__code__
    names = code.co_varnames[: code.co_argcount]
    return [rng.uniform(0.3, 1.3, SHAPES[name]) if name in SHAPES else rng.uniform(0.3, 0.9) for name in names]


def of_expression(text):
    """Weights tell the elements of the result apart."""
    used = [name for name in (*SHAPES, "p", "q") if name in compile(text, "", "eval").co_names]
    return (
        "import scipy.linalg, scipy.special, scipy.stats\nfrom nbcompiler import nn\n"
        f"def f({', '.join(used)}):\n    r = np.ravel(({text}) * np.ones(1))\n"
        "    return np.sum(r * r * np.cos(np.arange(r.size)))"
    )


POSITIVE = "(S @ S.T + np.eye(4))"
EXPRESSIONS = rows(f"""
x * y + p  |  A * x  |  A * u[:, None]  |  x[:, None] - y  |  T / x  |  A.T + u  |  x ** y  |  x ** 3  |  x ** -1.5
2.0 ** x  |  x % 0.27  |  x[1:] - x[:-1]  |  x[::2]  |  x[::-1] * y  |  A[1:-1, 2:] * A[:-2, :-2]  |  A[0] * A[-1]
A[:, 1] * u  |  x[0] * x  |  T[1, :, ::2]  |  A.reshape(2, 10)[1]  |  A.T.ravel()  |  A.reshape(-1)[3:9]
np.diagonal(S)  |  np.diag(u)  |  np.trace(S)  |  np.tril(S)  |  np.flip(A, 1)  |  np.broadcast_to(x, (3, 5))
np.lib.stride_tricks.sliding_window_view(x, 3)  |  np.swapaxes(T, 0, 2)  |  np.tile(x, 2)  |  np.roll(x, 1) * y
np.roll(A, (2, -1), (0, 1))  |  np.roll(A, 3)  |  np.repeat(x, 2)  |  np.pad(x, 2)  |  np.pad(A, 1, mode="wrap")
np.pad(x, 2, mode="reflect")  |  np.concatenate([x, v, x])  |  np.stack([x, y], 1)  |  np.vstack([A, x])
np.array([p, q * p, 1.0])  |  np.array([[p, q], [x[0], 2.0]])  |  np.full(3, p)  |  np.linspace(p, q, 4)
np.meshgrid(x, v)[0]  |  np.split(u, 2)[1]  |  A.sum()  |  A.sum(0)  |  A.sum(1)  |  T.sum((0, 2))
T.mean(1, keepdims=True)  |  A.var(0)  |  A.std()  |  x.prod()  |  A.prod(0)  |  x.max()  |  A.min(1)  |  T.max(0)
np.ptp(x)  |  np.linalg.norm(A, axis=1)  |  np.average(x, weights=y)  |  np.median(x)  |  np.cov(A)  |  np.cumsum(x)
np.cumsum(A, 0)  |  np.cumprod(x)  |  np.cumprod(A, 1)  |  np.maximum.accumulate(x)  |  np.diff(A, 2)  |  np.gradient(x)
np.trapezoid(x, y)  |  np.sort(x)  |  np.sort(A, 0)  |  x[np.argsort(y)]  |  np.quantile(x, 0.3)  |  np.polyval(x, y)
np.interp(y, np.arange(5.0) / 3, x)  |  x[np.array([0, 0, 3])]  |  A[np.array([1, 1]), np.array([2, 4])]
A[np.array([3, 0, 3])]  |  np.take(A, np.array([1, 1]), 1)  |  np.take_along_axis(A, A.argmax(1)[:, None], 1)
np.bincount(np.array([0, 2, 0, 1, 2]), x)  |  x[x.argmax()]  |  x[y > 0.7]  |  A[u > 0.6]  |  np.log(x[x > 0.7]).sum()
np.where(x > 0.7, x * y, p)  |  np.clip(x, 0.5, 1.0)  |  np.maximum(x, y)  |  np.abs(x - 0.8)  |  x @ y  |  A @ x
u @ A  |  A.T @ u  |  A @ B  |  T @ B  |  U @ A  |  T @ x  |  np.outer(x, v)  |  np.einsum("ij,jk->ki", A, B)
np.einsum("bij,bik->jk", T, U)  |  np.tensordot(T, A, 2)  |  np.kron(v, u)  |  np.cross(v, x[:3])  |  np.convolve(x, v)
np.correlate(x, v, "same")  |  np.linalg.multi_dot([A, B, v])  |  np.linalg.solve(S, u)  |  np.linalg.solve(S, A)
np.linalg.solve(U, A)  |  np.linalg.inv(S)  |  np.linalg.det(U)  |  np.linalg.slogdet(S)[1]
np.linalg.cholesky({POSITIVE})  |  np.linalg.cholesky(S + 4 * np.eye(4))  |  np.linalg.eigvalsh(S)
np.linalg.eigh(S, "U")[1] ** 2  |  np.linalg.svd(A, compute_uv=False)  |  np.linalg.matrix_power(S, 3)
np.linalg.svd(A, False)[0] ** 2  |  np.linalg.svd(A, False)[2] ** 2  |  np.linalg.svd(A.T, False)[0] ** 2
np.linalg.svd(S)[0] @ np.linalg.svd(S)[2]  |  np.linalg.svd(A)[1]  |  np.linalg.svd(A)[2] ** 2
S[np.tril_indices_from(S)]  |  A[np.triu_indices_from(A, 1)]  |  S[np.diag_indices_from(S)]  |  np.diag([p, q])
np.logaddexp.reduce(A)
np.vander(x, 3)  |  S[np.triu_indices(4, 1)]  |  scipy.linalg.solve(S, u)
scipy.linalg.cho_solve(scipy.linalg.cho_factor({POSITIVE}), A)  |  scipy.linalg.cholesky(S + 4 * np.eye(4))
scipy.linalg.solve_triangular(S, u, lower=True)  |  scipy.linalg.solve_triangular(S, A, "T", unit_diagonal=True)
scipy.linalg.inv(S)  |  scipy.linalg.det(S)  |  scipy.special.logsumexp(A, axis=1)  |  scipy.special.softmax(A, 0)
scipy.special.log_softmax(x)  |  scipy.special.expit(x)  |  scipy.special.logit(x / 2)
scipy.stats.norm.logpdf(x, p, q)  |  scipy.stats.norm.cdf(x, p)  |  scipy.special.gammaln(x)
scipy.special.xlogy(x, p)  |  np.logaddexp(x, y)  |  np.sinc(x)  |  np.abs(np.fft.rfft(x))  |  np.fft.rfft(A, 6).imag
np.fft.irfft(x + 1j * y)  |  np.fft.irfft(A, 7)  |  np.fft.fft(x, 3).imag  |  np.fft.ifft2(A).imag  |  np.corrcoef(A)
np.cov(x)  |  np.sum(p)  |  np.abs(np.exp(1j * x) + y)  |  ((x + 1j * y) ** 2).imag  |  np.angle(x + 1j * p)
np.hypot(x, y)  |  math.hypot(p, q)  |  max(p, q) * min(p, q)  |  math.sqrt(p) ** q
""")

_STATEMENTS = """
def f(p, q):  # branches
    if p > q:
        r = p * p
    elif p > 0:
        r = math.sin(q) * p
    else:
        return 0.0
    return r * q

def f(x, p):  # a recurrence
    total, level = 0, p
    for i in range(len(x)):
        level = math.tanh(level * x[i] + p)
        total += level**2
    return total

def f(p):  # newton
    root = 1.0
    while abs(root * root - p) > 1e-14:
        root = 0.5 * (root + p / root)
    return root

def f(x, p):  # break and continue
    total = 1.0
    for item in x:
        if item < 0.5:
            continue
        total *= item + p
        if total > 2.5:
            break
    return total

def f(A, p):  # a stencil in place
    for _ in range(3):
        A[1:-1, 1:-1] += p * (A[2:, 1:-1] + A[:-2, 1:-1] + A[1:-1, 2:] * A[1:-1, :-2] - 4 * A[1:-1, 1:-1])
    return (A**2).sum()

def f(x, p):  # swapped buffers
    old, new = x.copy(), np.zeros_like(x)
    for _ in range(4):
        for i in range(1, len(x) - 1):
            new[i] = old[i] + p * old[i - 1] * old[i + 1]
        old, new = new, old
    return np.sum(old**2) + new[2]

def f(x, y):  # a loop that carries arrays
    for step in range(4):
        x, y = np.sin(y) + 0.1 * np.roll(x, 1), x * y.mean()
        if step % 2:
            x = x / np.linalg.norm(x)
    return x @ y

def f(v, p):  # a path
    path = np.empty((6, 3))
    path[0] = v
    for t in range(5):
        a, b, c = path[t]
        path[t + 1] = path[t] + p * np.array([b - a, a * c, -a * b])
    return np.mean(path**2)

def f(S):  # a triangular nest
    S = S @ S.T + np.eye(4)
    low = np.zeros_like(S)
    for i in range(4):
        for j in range(i):
            low[i, j] = (S[i, j] - low[i, :j] @ low[j, :j]) / low[j, j]
        low[i, i] = np.sqrt(S[i, i] - np.sum(low[i, :i] ** 2))
    return np.sum(low**3)

def f(x, y):  # writes through views and masks
    z = x * y
    first = z.sum() * np.sin(z[1])
    head = z[:3]
    head *= y[2:]
    z[y > 0.8] = 0.0
    z[z > 0.5] **= 2
    z[np.array([0, 0, 4])] = x[:3]
    np.add.at(z, np.array([1, 1]), y[:2] ** 2)
    z.reshape(5, 1)[2] += z[3]
    np.multiply(z, z, out=z)
    return first + z @ y

def f(A, p):  # a reshaping that is used in a loop and after it
    flat, total = np.sin(A).reshape(-1), 0.0
    for k in range(3):
        total += np.sum(flat * k) * p
    return total + np.sum(flat**2)

def f(x, y):  # a loop that updates a result under another name
    first, second = np.tanh(x), y.copy()
    for _ in range(2):
        second += np.sin(first)
        first, second = second, first
    return first @ second

def f(v):  # tuples whose length varies
    first, *rest = v
    return first * sum(rest) + sorted(tuple(v))[1] ** 2

def f(x, y):  # a routine on numbers, after the work has begun
    z = x * np.arange(5.0) + y
    nodes, weights = np.polynomial.legendre.leggauss(5)
    return np.sum(weights * z**2)

def f(x):  # an array that grows
    z = x
    while len(z) < 8:
        z = np.append(z, z[-1] * z[-2])
    return (z**2).sum()

def f(x, p):  # the last of a variable that a loop sets
    for i in range(3):
        if i:
            x = x + p * previous
        previous = np.cos(x)
    return previous.sum()

def f(x, p):  # an inner loop that writes what an outer one has read
    total = 0.0
    for _ in range(2):
        z = np.exp(x * p)
        total += np.sum(z * z)
        for k in range(3):
            z[k] = z[k] * z[k + 1]
            z = z / 2
        x = z
    return total + x.sum()

def f(x, p):  # lists
    values, rows = [p], []
    for item in x:
        values.append(values[-1] * item)
        rows.append(np.sin(x * values[-1]))
    return np.array(values).std() + np.sum(np.array(rows) ** 2) + sum(w * w for w in sorted(values)[:2])

def f(x, p):  # a dict
    totals = {}
    for i in range(5):
        totals[i % 2] = totals.get(i % 2, p) * x[i]
    return totals[0] / totals[1]

class Spring:
    def __init__(self, position, stiffness):
        self.position, self.speed, self.stiffness = position.copy(), np.zeros_like(position), stiffness
    def step(self, dt):
        self.speed -= dt * self.stiffness * self.position**3
        self.position += dt * self.speed
def f(x, p):  # a class that updates its arrays
    spring = Spring(x, p)
    for _ in range(5):
        spring.step(0.3)
    return spring.position @ spring.speed

class Pair:
    def __init__(self, a, b):
        self.a, self.b = a, b
    def __mul__(self, other):
        return Pair(self.a * other.a - self.b * other.b, self.a * other.b + self.b * other.a)
def f(p, q):  # objects that a loop makes
    z = c = Pair(p, q)
    for _ in range(3):
        z = z * c
    return z.a + z.b**2

class Body:
    def __init__(self, place, speed):
        self.place, self.speed = place, speed
def f(A, p):  # a list of objects that update views
    bodies = [Body(A[k, :2], np.zeros(2)) for k in range(3)]
    for _ in range(2):
        for one in bodies:
            for other in bodies:
                one.speed += p * np.sin(other.place - one.place)
        for one in bodies:
            one.place += 0.1 * one.speed
    return np.sum(A**3) + bodies[1].speed @ bodies[2].speed

def decay(t, a, b, c):
    return a * np.exp(-b * t) + c
def f(v, x):  # a vector that a call spreads
    return np.sum(decay(x, *v) ** 2)

def f(x, p):  # a closure
    def force(z, scale=2.0):
        return -p * z**3 * scale
    return sum(force(x * k).sum() for k in range(3))

def power(base, n):
    return base if n < 2 else power(base, n - 1) * math.sin(power(base, n - 2))
def f(p):  # recursion
    return power(p, 5)

def f(S, u):  # routines in a loop
    for _ in range(2):
        u = np.linalg.solve(S + 2 * np.eye(4), np.tanh(u))
        S = S @ S / 4
    return u.sum()

def f(x):  # an arm that is not taken
    with np.errstate(invalid="ignore"):
        z = np.where(x > 0.8, np.sqrt(x - 0.8), np.log(0.8 - x))
    print(f"so far {z.sum():.3f}", z)
    return z.sum()

def f(x, p):  # a generator that the function seeds
    rng = np.random.default_rng(0)
    for _ in range(3):
        x = x * (1 + p * rng.normal(size=5))
    return x.sum()
"""
_ALIASES = """
def f(x, A, p):  # a row that a branch chose, and that is then overwritten
    for i in range(2):
        A[i] = np.sin((A[0] if p > 0.1 else A[1]) * x)
    return A.sum()

def f(x, A):  # a row that a loop passed on, and that is then overwritten
    row = x
    for i in range(3):
        A[i] = np.sin(row * x)
        row = A[i + 1]
    return A.sum()

def f(x, y):  # an array that a loop ends with, and that is then overwritten
    z, total = y.copy(), 0.0
    for _ in range(3):
        total += np.sin(x * z).sum()
        z = x
    z[0] = 0.0
    return total + z @ y

def f(x, y):  # one array under two names, of which one is read and then the other is written
    a, b = x.copy(), y.copy()
    for _ in range(3):
        step = np.sin(b * y)
        a += step
        a = b = np.cos(a)
    return a.sum()

def f(A, T):  # buffers that are swapped, whose sizes are known only from each other
    A, S = A[:, 1:].copy(), T[0, :, 1:].copy()
    for _ in range(3):
        A[1:-1, 1:-1] += np.tanh(S[2:, 1:-1] - A[::-1][1:-1, :-2])
        A, S = S, A
        if (np.diagonal(S) @ S).prod() < 0.3:
            continue
    return np.sum(A * S)
"""


def by_comment(sources):
    return {text.partition("  # ")[2].partition("\n")[0]: text for text in sources.split("\n\n")}


STATEMENTS, ALIASES = by_comment(_STATEMENTS), by_comment(_ALIASES)
