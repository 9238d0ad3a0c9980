"""The programs as users of `torch.compile` and JAX would write them, for the benchmarks that race those.

A program with no loop and no write runs as it is, on the peer's functions. For the others one step is compiled. JAX
also compiles the loop, where that has no early exit. A masked mean becomes a weighted one, as both peers need.
"""

from functools import cache, partial
from types import ModuleType

ALL, INSIDE = slice(None), (slice(1, -1), slice(1, -1))


def load(source, library):
    namespace = {"np": library}
    exec(source.replace("import numpy as np", ""), namespace)
    return namespace


class Torch:
    def __init__(self):
        import torch

        self.torch, self.jit, self.xp = torch, partial(torch.compile, dynamic=False), ModuleType("xp")
        for name in ("abs", "amax", "arange", "arcsin", "cos", "exp", "log", "roll", "sin", "sqrt", "tanh", "where"):
            setattr(self.xp, name, getattr(torch, name))
        self.xp.radians, self.xp.maximum, self.xp.zeros_like = torch.deg2rad, torch.clamp_min, torch.zeros_like
        self.xp.arange, self.xp.minimum = partial(torch.arange, device="cuda"), torch.minimum

    def take(self, x):
        return self.torch.from_dlpack(x) if hasattr(x, "__dlpack__") else x

    def finish(self, result):
        return result

    def repeat(self, step):
        step = self.jit(step)

        def run(count, state, *constants):
            for _ in range(count):
                state = step(state, *constants)
            return state

        return run

    @staticmethod
    def set(array, index, values):
        array[index] = values
        return array

    def tally(self, places, weights, count):
        return weights.new_zeros(count).index_add(0, places.long(), weights)

    def port(self, name, source):
        original = load(source, self.xp)
        return PORTS[name](self, original) if name in PORTS else self.jit(original[name])


class Jax(Torch):
    def __init__(self):
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")  # float32, as the others use
        self.jax, self.jit, self.xp = jax, jax.jit, jax.numpy

    def take(self, x):
        return self.xp.from_dlpack(x).copy().block_until_ready() if hasattr(x, "__dlpack__") else x

    def finish(self, result):
        return self.jax.block_until_ready(result)

    def repeat(self, step):
        def run(count, state, *constants):
            return self.jax.lax.fori_loop(0, count, lambda _, state: step(state, *constants), state)

        return self.jit(run, static_argnums=0)

    @staticmethod
    def set(array, index, values):
        return array.at[index].set(values)

    def tally(self, places, weights, count):
        return self.xp.bincount(places.astype(int), weights, length=count)


class Eager(Torch):
    """A library that runs NumPy's own text, and needs a port only for a loop over elements."""

    def __init__(self, library):
        self.jit, self.xp = lambda function: function, library

    def port(self, name, source):
        return super().port(name, source) if name in ("final_energy", "product") else load(source, self.xp)[name]


def cholesky_rows(peer, _):
    """For JAX alone, whose slices have fixed lengths. The rest of each row is still zeros, so whole rows will do."""
    xp, loop = peer.xp, peer.jax.lax.fori_loop

    def run(a):
        def row(i, low):
            own = loop(0, i, lambda j, own: own.at[j].set((a[i, j] - own @ low[j]) / low[j, j]), xp.zeros(len(a)))
            return low.at[i].set(own.at[i].set(xp.sqrt(a[i, i] - own @ own)))

        return loop(0, len(a), row, xp.zeros_like(a))

    return peer.jit(run)


def lorenz(peer, original):
    """For JAX alone."""
    slope = original["slope"]

    def run(state, dt, steps):
        def step(state, _):
            k1 = slope(state)
            k2 = slope(state + 0.5 * dt * k1)
            k3 = slope(state + 0.5 * dt * k2)
            state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + slope(state + dt * k3))
            return state, state

        return peer.jax.lax.scan(step, state, length=steps)[1]

    return peer.jit(run, static_argnums=2)


def gravity(peer, _):
    def step(state, mass, dt):
        pos, vel = state
        d = pos[None, :, :] - pos[:, None, :]
        inv_r3 = ((d * d).sum(axis=2) + 0.01) ** -1.5
        vel = vel + dt * (d * (mass * inv_r3)[:, :, None]).sum(axis=1)
        return pos + dt * vel, vel

    run = peer.repeat(step)
    return lambda pos, vel, mass, dt, steps: run(steps, (pos, vel), mass, dt)


def heat_plate(peer, _):
    def step(u, alpha):
        inside = u[1:-1, 1:-1]
        return peer.set(
            u, INSIDE, inside + alpha * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inside)
        )

    run = peer.repeat(step)
    return lambda u, alpha, steps: run(steps, u, alpha)


def kmeans(peer, _):
    @peer.jit
    def step(points, centres):
        labels = ((points[:, None, :] - centres) ** 2).sum(axis=2).argmin(axis=1)
        member = labels[:, None] == peer.xp.arange(len(centres))
        return (member[:, :, None] * points[:, None, :]).sum(axis=0) / member.sum(axis=0)[:, None], labels

    def run(points, centres, rounds):
        for _ in range(rounds):
            centres, labels = step(points, centres)
        return centres, labels

    return run


def layer_norm(peer, _):
    def run(x, gain, bias):
        centred = x - x.mean(axis=-1, keepdims=True)
        return centred / peer.xp.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5) * gain + bias

    return peer.jit(run)


def life(peer, _):
    @peer.jit
    def step(b):
        n = b[:-2, :-2] + b[:-2, 1:-1] + b[:-2, 2:] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, :-2] + b[2:, 1:-1] + b[2:, 2:]
        alive = (n == 3) | ((b[1:-1, 1:-1] == 1) & (n == 2))
        return peer.set(b, INSIDE, alive), alive.any()

    def run(board, generations):
        for generation in range(generations):
            board, is_alive = step(board)
            if not is_alive:
                return generation
        return generations

    return run


def logistic_fit(peer, _):
    @peer.jit
    def step(x, y, w, rate):
        gradient = x.T @ (1 / (1 + peer.xp.exp(-(x @ w))) - y) / len(y)
        return w - rate * gradient, peer.xp.abs(gradient).max() < 1e-9

    def run(x, y, rate, rounds):
        w = peer.xp.zeros_like(x[0])
        for _ in range(rounds):
            moved, is_done = step(x, y, w, rate)
            if is_done:
                break
            w = moved
        return w

    return run


def reaction_diffusion(peer, _):
    def laplacian(z):
        roll = peer.xp.roll
        return roll(z, 1, 0) + roll(z, -1, 0) + roll(z, 1, 1) + roll(z, -1, 1) - 4 * z

    def step(state, feed, kill):
        u, v = state
        uvv = u * v * v
        return u + 0.16 * laplacian(u) - uvv + feed * (1 - u), v + 0.08 * laplacian(v) + uvv - (feed + kill) * v

    run = peer.repeat(step)
    return lambda u, v, feed, kill, steps: run(steps, (u, v), feed, kill)


def softmax(peer, _):
    def run(x):
        e = peer.xp.exp(x - peer.xp.amax(x, axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)

    return peer.jit(run)


def shortest(peer, _):
    def step(state):
        cost, via = state
        return peer.xp.minimum(cost, cost[:, via] + cost[via]), via + 1

    run = peer.repeat(step)
    return lambda cost: run(len(cost), (cost, peer.xp.arange(1)))[0]


def final_energy(peer, _):
    def step(state, damping, dt):
        x, v = state
        v = v + dt * (damping * (1 - x * x) * v - x)
        return x + dt * v, v

    repeated = peer.repeat(step)

    def run(damping, dt, steps):
        x, v = repeated(steps, (peer.xp.zeros_like(damping) + 2, peer.xp.zeros_like(damping)), damping, dt)
        return x * x + v * v

    return run


def potential(peer, _):
    def step(state, x):
        total, scale = state
        gaps = (x[:, None] - x) ** 2 * scale
        return total + peer.xp.where(gaps > 0, gaps**-0.75, gaps).sum(), scale + 1

    run = peer.repeat(step)
    return lambda x, rounds: run(rounds, (x[0] * 0, x[0] * 0 + 1), x)[0]


def landweber(peer, _):
    run = peer.repeat(lambda x, a, b, rate: x - rate * (a.T @ (a @ x - b)))
    return lambda a, b, rate, steps: run(steps, peer.xp.zeros_like(a[0]), a, b, rate)


def profile(peer, _):
    def run(image, bins):
        y, x = (peer.xp.arange(size, dtype=image.dtype) for size in image.shape)
        r = peer.xp.sqrt((x - 500.5) ** 2 + (y[:, None] - 480.25) ** 2).ravel()
        places = ((r - r.min()) / (r.max() - r.min()) * bins).clip(0, bins - 1)
        return peer.tally(places, image.ravel(), bins) / peer.tally(places, r * 0 + 1, bins)

    compiled = cache(lambda bins: peer.jit(partial(run, bins=bins)))
    return lambda image, bins: compiled(bins)(image)


def advance(peer, _):
    def step(u, dx, dy, dt, nu):
        c, west, north = u[1:-1, 1:-1], u[1:-1, :-2], u[:-2, 1:-1]
        curvature = (u[1:-1, 2:] - 2 * c + west) / dx**2 + (u[2:, 1:-1] - 2 * c + north) / dy**2
        u = peer.set(u, INSIDE, c - c * dt / dx * (c - west) - c * dt / dy * (c - north) + nu * dt * curvature)
        u = peer.set(u, (ALL, 0), u[:, -2])
        return peer.set(peer.set(peer.set(u, (ALL, -1), u[:, 1]), 0, 1), -1, 1)

    run = peer.repeat(step)
    return lambda u, dx, dy, dt, nu, steps: run(steps, u, dx, dy, dt, nu)


def conduct(peer, _):
    def step(state):
        u, v = state
        v = peer.set(v, INSIDE[0], 0.25 * (u[:-2] + 2 * u[1:-1] + u[2:]))
        return peer.set(u, INSIDE[0], 0.25 * (v[:-2] + 2 * v[1:-1] + v[2:])), v

    run = peer.repeat(step)
    return lambda u, steps: run(steps, (u, u + 0))[0]


def product(peer, _):
    return peer.jit(lambda a, b: a @ b)


def cholesky_rows_in_reverse(peer):
    """`jax.grad` needs loops of fixed length. Each row is recomputed, or its residuals would take gigabytes."""
    xp, loop = peer.xp, peer.jax.lax.fori_loop

    def run(a):
        @peer.jax.checkpoint
        def row(i, low):
            def column(j, own):
                return own.at[j].set(xp.where(j < i, (a[i, j] - own @ low[j]) / xp.where(j < i, low[j, j], 1), 0))

            own = loop(0, len(a), column, xp.zeros(len(a)))
            return low.at[i].set(own.at[i].set(xp.sqrt(a[i, i] - own @ own)))

        return loop(0, len(a), row, xp.zeros_like(a))

    return run


def logistic_fit_in_reverse(peer):
    """`jax.grad` cannot leave a compiled loop early, so the last rounds change nothing."""

    def run(x, y, rate, rounds):
        def step(_, w):
            gradient = x.T @ (1 / (1 + peer.xp.exp(-(x @ w))) - y) / len(y)
            return peer.xp.where(peer.xp.abs(gradient).max() < 1e-9, w, w - rate * gradient)

        return peer.jax.lax.fori_loop(0, rounds, step, peer.xp.zeros_like(x[0]))

    return run


FOR_GRADIENTS = {"cholesky_rows": cholesky_rows_in_reverse, "logistic_fit": logistic_fit_in_reverse}
PORTED = cholesky_rows, gravity, heat_plate, kmeans, layer_norm, life, logistic_fit, lorenz, reaction_diffusion, softmax
NESTS = advance, conduct, final_energy, landweber, potential, product, profile, shortest
PORTS = {port.__name__: port for port in (*PORTED, *NESTS)} | {"diffuse": heat_plate}
PEERS = {"torch": Torch, "jax": Jax}
