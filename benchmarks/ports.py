"""The array programs as users of `torch.compile` and JAX would write them, for the benchmarks that race those.

A program with no loop and no write runs as it is, on the peer's functions. For the others one step is compiled. JAX
also compiles the loop, where that has no early exit. A masked mean becomes a weighted one, as both peers need.
"""

from functools import partial
from types import ModuleType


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
        self.xp.arange = partial(torch.arange, device="cuda")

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
    def set_inside(array, values):
        array[1:-1, 1:-1] = values
        return array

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
    def set_inside(array, values):
        return array.at[1:-1, 1:-1].set(values)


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
        return peer.set_inside(
            u, inside + alpha * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inside)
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
        return peer.set_inside(b, alive), alive.any()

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
PORTS = {port.__name__: port for port in PORTED}
PEERS = {"torch": Torch, "jax": Jax}
