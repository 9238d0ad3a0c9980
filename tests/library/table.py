"""The op table's test rows: each an expression, or statements and then one, over the operands of `operands.py`."""

import re

import numpy as np

import nbcompiler.library.scipy.special  # noqa: F401  (it adds its rows)
from nbcompiler.library.numpy.rearrange import SETTING_A_SHAPE_WARNS
from nbcompiler.library.numpy.ufuncs import ELEMENTS


def rows(text):
    return [row.strip() for line in text.splitlines() for row in line.split("  |  ") if row.strip()]


def spelled(ufunc):
    return f"{'np' if getattr(np, ufunc.__name__, None) is ufunc else 'special'}.{ufunc.__name__}"


UFUNCS = [f"{spelled(f)}({'x' if f.nin == 1 else 'x, y'})" for f in ELEMENTS]

POINTWISE = rows("""
    x + v  |  c * v  |  t - x  |  x / y  |  x // y  |  x % y  |  x ** 2  |  x ** 0.5  |  x ** -1.0  |  abs(x) ** h
    x ** h  |  2 ** j  |  -x  |  x & y  |  x << j  |  x < 2  |  x == -1  |  x > 1000  |  x + 1000  |  x * 2.5  |  x + n
    x * h  |  x * e  |  e + e  |  e * 2  |  e // n  |  z + z  |  z * x  |  x + j  |  x * mask  |  x.T + p  |  x + x.T.T
    x += y; x  |  x *= 2; x  |  x -= v; x  |  x[1:] += x[:-1]; x  |  s += s.T; s  |  x /= 2; x  |  np.add(x, y, out=o)
    np.add(x, 1, x)  |  np.multiply(v, 2, out=o)  |  np.negative(x, out=o, where=mask)
    np.add(x, y, dtype=np.float32)  |  np.add(x, [1, 2, 3, 4])  |  np.sqrt(h)  |  np.maximum(n, 3)
    np.less(x, y, out=mask)  |  np.divmod(x, y)  |  np.modf(x)  |  np.fix(x)  |  np.sinc(x / 3.1)  |  np.isposinf(x)
    np.isneginf(x)  |  np.where(mask, x, y)  |  np.where(x > 0, x, 0)  |  np.where(mask, 1.0, n)  |  np.where(c, v, e)
    np.where(h, 1, 2)  |  np.clip(x, -1, 2)  |  np.clip(x, None, 1)  |  np.clip(x, v, 3)  |  x.clip(min=1)
    np.clip(x, 1, 2, out=x)  |  np.round(x)  |  np.round(x / 3, 2)  |  np.around(x * 7, -1)  |  v.round(1)
    np.nan_to_num(x)  |  np.nan_to_num(x, nan=1.0, posinf=9.0)  |  np.select([x > 1, x < 0], [x, y], 3)
    np.select([mask], [2.5])  |  np.isclose(x, y)  |  np.isclose(x, x + 1e-9, equal_nan=True)  |  np.isclose(h, 0.5)
    np.allclose(x, y)  |  np.allclose(x, x, atol=h)  |  np.array_equal(x, y)  |  np.array_equal(x, x)
    np.array_equal(x, v)  |  x.astype(np.float32)  |  x.astype(bool)  |  j.astype(x.dtype)
    x.astype(x.dtype, copy=False)  |  x.astype("f8", "F")  |  np.astype(x, float)  |  e.astype(float)  |  x.conj()
    x.conjugate()  |  x.real  |  np.real(x)  |  np.zeros(2, np.result_type(x, np.float32, 1))  |  np.float32(e)
    np.float16(e)  |  np.float16(h)  |  x.astype(np.float16)  |  np.arange(4).astype(np.float16) * x
    np.float64(n)  |  np.bool(e)  |  np.int8(n)  |  np.int16(n)  |  np.int32(h)  |  np.int64(n)  |  np.uint8(n)
    np.uint16(n)  |  np.uint32(n)  |  np.uint64(n)  |  np.add.reduce(x)  |  np.multiply.reduce(t, (0, 2))
    np.maximum.reduce(x, axis=1, keepdims=True)  |  np.logical_and.reduce(x, None)
    np.logical_or.reduce((mask, x > 0))  |  np.subtract.reduce(x, 1)  |  np.bitwise_xor.reduce(v)
    np.bitwise_and.reduce(x)  |  np.fmax.reduce(t, 1)  |  np.gcd.reduce(v)  |  np.add.accumulate(x)
    np.maximum.accumulate(x, 1)  |  np.subtract.accumulate(t, axis=1)  |  np.add.outer(v, w)  |  np.subtract.outer(x, v)
    np.less.outer(v, w)  |  np.add.at(v, i, 1)  |  np.add.at(v, i, 0.1)  |  np.maximum.at(x, (j, j), y)
    np.multiply.at(x, i, v)  |  np.add.at(x, 0, x[1])  |  e.item()  |  sum((x[k] for k in np.ndindex(x.shape)), x[0, 0])
""")

REDUCTIONS = rows("""
    np.sum(x)  |  x.sum(0)  |  t.sum(axis=(0, 2), keepdims=True)  |  np.sum(t, -2)  |  (x * x).sum(dtype="f4")
    np.sum(x, where=mask)  |  x.sum(1, initial=3)  |  np.sum(x, 0, out=v)  |  np.sum([e, e])  |  x.sum(())  |  t.sum(n)
    np.prod(x)  |  x.prod(0)  |  np.prod(x, 1, where=mask, initial=2)  |  np.prod(x.shape)  |  np.min(x)
    np.amin(t, 1)  |  x.min(keepdims=True)  |  np.max(x, 0)  |  np.amax(t, (0, 1))  |  x.max(1, initial=1)
    np.max(x, where=mask, initial=1)  |  np.max([n, 3])  |  np.ptp(x, 1)  |  np.argmin(x)  |  x.argmin(0)
    np.argmax(t, -1, keepdims=True)  |  x.argmax(keepdims=True)  |  np.all(x)  |  x.all(0)  |  np.any(t, (1, 2))
    x.any(where=mask)  |  np.any(e)  |  np.count_nonzero(x, 1)  |  np.cumsum(x)  |  x.cumsum(0)  |  t.cumsum(1)
    np.cumsum(x, 1, float)  |  np.cumprod(v)  |  x.cumprod(-1)  |  c.cumsum(1)  |  np.mean(x)
    t.mean((0, 2), keepdims=True)  |  x.mean(0, np.float32)  |  np.mean(x, 1, where=mask)  |  np.var(x)
    x.var(1, ddof=1)  |  np.std(t, axis=(0, 1))  |  x.std(axis=0, keepdims=True)  |  np.std(x, ddof=n, where=mask)
    np.average(x)  |  np.average(x, 1, abs(v) + 1)  |  np.average(x, weights=j + 1, keepdims=True)  |  np.nansum(x)
    np.nanprod(x, 0)  |  np.nancumsum(x, 1)  |  np.nancumprod(v)  |  np.nanmin(x)  |  np.nanmax(x, 0)
    np.nanargmin(x)  |  np.nanargmax(x, 1)  |  np.nanmean(x)  |  np.nanmean(x, 0, keepdims=True)
    np.nanvar(x, 1, ddof=1)  |  np.nanstd(x)  |  np.linalg.norm(x)  |  np.linalg.norm(t, axis=-1, keepdims=True)
    np.linalg.norm(v, 1)  |  np.linalg.norm(x, np.inf, 0)  |  np.linalg.norm(v, 3)  |  np.linalg.norm(v, 0)
    np.linalg.norm(x, "fro")  |  np.diff(x)  |  np.diff(x, 2, 0)  |  np.diff(v, prepend=0)  |  np.diff(x, append=c)
    np.ediff1d(x)  |  np.gradient(v)  |  np.gradient(x, h)  |  np.gradient(t, 2, axis=1)  |  np.gradient(x, 1.0, h)
    np.trapezoid(v)  |  np.trapezoid(x, v)  |  np.trapezoid(x, dx=h, axis=0)  |  np.trace(x)  |  t.trace(1, 1, 2)
""")

CREATION = rows("""
    np.zeros((n, 3))  |  np.ones([n, 2], x.dtype, "F")  |  np.empty(x.shape).shape  |  np.ndarray((n, 2), int).shape
    np.zeros(())  |  np.full((n, 2), e)  |  np.full(x.shape, v)  |  np.full(n, 2.5, int)  |  np.zeros(n - 2)
    np.zeros_like(x)  |  np.ones_like(t, float)  |  np.empty_like(x).shape  |  np.full_like(x, 1)
    np.zeros_like(x, order="C")  |  np.array([[n, 2], [h, 4]])  |  np.array([v, w])  |  np.array(x)
    np.array(x, float)  |  np.array(e)  |  np.array([e, 1])  |  np.array(range(n), float)  |  np.asarray(x)
    np.asanyarray(x, np.float32)  |  np.ascontiguousarray(x)  |  np.copy(x)  |  x.copy()  |  x.copy("F")
    np.arange(n)  |  np.arange(7, n, -2)  |  np.arange(0, n, 0.3)  |  np.arange(n, dtype=np.float32)
    np.arange(h, 3, dtype=float)  |  np.linspace(0, h, 5)  |  np.linspace(n, 7, 4, endpoint=False, dtype=np.float32)
    np.logspace(0, n, 3)  |  np.eye(n)  |  np.eye(3, 4, n, x.dtype)  |  np.identity(n)  |  np.tri(3, 4, -1)
    np.tril(x)  |  np.triu(t, 1)  |  np.meshgrid(v, i)  |  np.meshgrid(v, w, i, indexing="ij")
    np.meshgrid(v, w, sparse=True)  |  np.indices(x.shape)  |  np.indices((n, 3), float, sparse=True)
    np.mgrid[0:n, 1:6:2]  |  np.mgrid[:n]  |  np.ogrid[:n, :3]
""")

VIEWS = rows("""
    np.shape(x)  |  x.shape  |  np.size(x), x.size  |  np.ndim(x), t.ndim  |  x.itemsize, x.nbytes
    np.broadcast_shapes(c.shape, (n,))  |  x.T  |  np.transpose(t, (1, 2, 0))  |  t.transpose(2, 0, 1)
    np.swapaxes(t, 0, -1)  |  t.swapaxes(1, 2)  |  t.mT  |  np.matrix_transpose(t)  |  np.moveaxis(t, 0, -1)
    np.moveaxis(t, [0, 1], [2, 0])  |  np.expand_dims(x, 1)  |  np.expand_dims(v, (0, 2))  |  np.squeeze(c)
    c.squeeze(1)  |  x.squeeze()  |  np.atleast_1d(e)  |  np.atleast_1d(x)  |  np.atleast_2d(v)  |  np.atleast_3d(x)
    np.atleast_3d(v)  |  x.reshape(-1)  |  np.reshape(t, [-1, n])  |  v.reshape(-1, 1)  |  v.reshape(2, 2)
    x.T.reshape(-1)  |  v[::-1].reshape(n, -1)  |  t.transpose(1, 0, 2).reshape(t.shape[1], -1)  |  np.ravel(x)
    x.ravel()  |  x.T.ravel()  |  x[:, 1:].ravel()  |  t.flatten()  |  z.reshape(1)  |  np.flip(x)
    np.flip(t, (0, 2))  |  np.flipud(x)  |  np.fliplr(x)  |  np.rot90(x)  |  np.rot90(t, 2, (1, 2))  |  np.rot90(x, -1)
    np.roll(v, 1)  |  np.roll(x, n)  |  np.roll(x, (-1, 7), (0, 1))  |  np.roll(t, n, (0, 2))
    np.broadcast_to(v, x.shape)  |  np.broadcast_to(c, x.shape) + y  |  np.broadcast_to(e, (n, 2)).copy()
    sliding_window_view(v, n)  |  sliding_window_view(x, (2, 2)).sum((2, 3))  |  sliding_window_view(x, 2, 0) * 2
    np.diagonal(x)  |  t.diagonal(1, 2, 0)  |  np.diagonal(t, -1) + 1  |  np.diag(x, n)  |  np.diag(v)
    np.diag_indices(n)  |  np.diag_indices_from(s)  |  np.diag([v[0], v[-1]])  |  np.logaddexp.reduce(x, 1)
    np.diag(v, -1)  |  np.diagflat(c)  |  np.concatenate([x, y])  |  np.concatenate((x, c, j), -1)
    np.concatenate([x, v], None)  |  np.concatenate([[0], v])  |  np.stack([x, y], 1)  |  np.vstack([x, v])
    np.hstack([v, e, 1])  |  np.hstack((x, c))  |  np.dstack([x, y])  |  np.column_stack([v, w])  |  np.append(v, 1)
    np.append(x, y, 0)  |  a, b = np.split(x, 2, 1); a, b  |  a, b, d = np.split(v, [1, n]); a, b, d
    a, b, d = np.array_split(v, 3); a, b, d  |  np.hsplit(x, 2)[1]  |  np.vsplit(x, [1])[0]  |  np.dsplit(t, 2)[0]
    np.tile(v, n)  |  np.tile(x, (2, 1, n))  |  np.tile(t, 2)  |  np.repeat(x, n)  |  x.repeat(2, 0)  |  np.repeat(e, 3)
    np.pad(x, 1)  |  np.pad(t, ((0, 1), (n, 0), (1, 1)), constant_values=1)  |  np.pad(v, (1, n), "edge")
    np.pad(x, n, mode="reflect")  |  np.pad(x, [(1, n)], "symmetric")  |  np.pad(x, 1, "wrap")
    np.pad(t, ((n, 0), (0, 1), (0, 0)))  |  np.pad(v, (0, 9))  |  np.pad(x * 2, 0)  |  np.pad(c, (n, 0)) + 1
    x.strides, t.T.strides  |  as_strided(v, (v.size - 1, 2), v.strides * 2)
    as_strided(x.copy(), [min(len(x), x.size)], [x.shape[1] * x.itemsize])
    as_strided(t.copy(), (t.size // 4, 3), (2 * t.itemsize, t.itemsize), writeable=False).sum(1)
    as_strided(x.copy(), (x.size // 2, n), (x.itemsize, x.itemsize))[1:] * 2  |  a = x * 2; a.shape = -1; a[1:] + 1
    a = np.arange(3 * n); a[0] = 7; a.shape = n, -1; a.shape = a.shape[::-1]; a
""")

INDEXING = rows("""
    x[1]  |  x[-1, n]  |  x[1:, ::2]  |  x[::-1, n:0:-1]  |  t[..., 1]  |  x[None, :, None]  |  x[1, 2, ...]  |  v[-9:9]
    v[:-n]  |  z[()]  |  v[::n]  |  x[0] = v  |  x[:, 1] = 1  |  x[1:, 1:] = y[:-1, :-1]  |  x[...] = e  |  x[1, n] = h
    v[:2] = [1, 0]  |  x[::-1] = x  |  x[mask] = 0  |  x[mask] = y[mask]  |  x[x > 0] *= 2  |  x[i] = v  |  x[j, j] = y
    t[:, mask] = 1  |  v[i] += 1  |  x.fill(1)  |  np.nonzero(v)  |  x.nonzero()  |  np.where(t)  |  np.flatnonzero(x)
    np.bincount(abs(j[0]), v)  |  np.bincount(abs(i), minlength=9)  |  np.bincount(mask[0])  |  np.bincount(i * 0 + n)
    np.argwhere(x)  |  np.extract(mask, x)  |  np.take(x, i)  |  x.take(j, 1)  |  np.take(x, 1, 0)
    np.take(v, i * 3, mode="wrap")  |  np.take(v, [9, -9], mode="clip")  |  np.put_along_axis(x, j, y, 0)
    np.compress(v > 0, x, 1)  |  np.fill_diagonal(x, 1)  |  np.putmask(x, mask, 1)  |  np.copyto(x, v)
    np.copyto(x, 1, where=mask)
""")

# These may come out in C order where NumPy's result does not.
GATHERS_AND_PRODUCTS = rows("""
    x[i]  |  x[:, i]  |  x[j, j]  |  t[:, i, i]  |  t[0, :, i]  |  x[mask]  |  t[:, mask]  |  x[[0, 2], 1:]
    x[i[:, None], i]  |  x[:, v > 0]  |  np.take_along_axis(x, j, 1)  |  np.take_along_axis(x, j[:1], 0)  |  v @ w
    x @ v  |  v @ p  |  t @ v  |  v @ t.mT  |  j @ j.T  |  c @ c.T  |  np.matmul(s, v, out=w)  |  np.dot(v, w)
    x.dot(v)  |  np.inner(x, v)  |  np.vdot(x, y)  |  np.vecdot(x, v)  |  np.outer(v, x)  |  np.kron(x, c)
    np.cross(p, p[::-1])  |  np.tensordot(j, j, (0, 0))  |  np.einsum("ij,kj->ik", x, y)  |  np.einsum("ii", s)
    np.einsum("...j,j", t, v)  |  np.einsum("bij,ij,j->b", t, x, v)  |  np.einsum("i,j", v, w)  |  np.einsum("ij->j", x)
    np.einsum("ij,ij->ij", x, c)  |  np.einsum("ba,ca", x, y)  |  np.einsum("i...,i...", t, t)
    np.einsum("ij,jk", x, p)  |  np.einsum("bij,jk,k->bk", t, p, c[:, 0] * x[:, 0])
    np.convolve(v, [1, h])
    np.convolve(i, v, "same")  |  np.convolve(v[:2], w, "same")  |  np.convolve(i, v, "valid")
    np.correlate(v, w, "same")  |  np.correlate(v[:2], w, "same")  |  np.correlate(i, v)  |  np.correlate(i, v, "full")
""")

# With no other work beside them these are library calls.
MATRIX_PRODUCTS = rows("""
    x @ p  |  x.T @ y  |  t @ p  |  x @ t.mT  |  t[:, None] @ t.mT  |  np.dot(x, p)  |  np.dot(t, t.mT)
    np.inner(t, x)  |  np.tensordot(t, x)  |  np.tensordot(t, p, ([2, 1], [0, 1]))  |  np.tensordot(x, p, 1)
    (x + 1j) @ p  |  (t + 1j) @ p  |  t[:, :, None] @ p
""")

# Real operands that meet complex numbers. Every other row has complex variants too.
COMPLEX = rows("""
    x + 1j * y  |  np.exp(1j * x)  |  x / (y + 2j)  |  abs(x + 1j * y)  |  (x * 1j + y) ** 2  |  (x + 1j).conj()
    (x + 1j * y).real  |  (x + 1j * y).imag  |  np.imag(x * 1j)  |  x * complex(h, n)
    (x + 1j * y).sum()  |  (t * 1j + v).mean(1)  |  (x + 1j * y).std(0)  |  np.vdot(v * 1j, w + 1j)
    (v + 1j * w)[i]  |  (x + 1j)[1, n] * e  |  x.astype(np.complex64) * 2j  |  np.where(mask, x, 1j)  |  x * 1j == 0
    np.zeros((n, 3), complex)  |  np.full(n, 1j)  |  np.array([1j, h])  |  np.pad(x * 1j, 1, constant_values=2j)
    a = np.empty(x.shape, complex); a.real[...] = x; a.imag[...] = y; a  |  a = x + 0j; a[1:] *= 1j; a[0, 0] = 2j; a
""")

ASSORTED = rows("""
    np.angle(x)  |  np.angle(x + 1j * y, deg=True)  |  np.angle(e)  |  np.angle(e - 1j)  |  (x + 1j * y) ** 3
    np.power(x + 1j, 6)  |  np.unravel_index(t.argmax(), t.shape)  |  np.unravel_index(n, (3,))  |  np.delete(x, 1, 0)
    np.delete(v, -n)  |  np.delete(t, n, axis=-1)  |  np.insert(v, n, h)  |  np.insert(v, v.size, e)
    np.insert(v, -1, 7)  |  np.cov(v, w)  |  np.cov(v, w, ddof=0)  |  np.corrcoef(v, w)
    np.polyval(v, x)  |  np.polyval([1, -2, 3], t)  |  np.polyval(v, h)  |  np.polyval(i, x)  |  np.polyval(v, n)
""")

NATIVE = [*UFUNCS, *POINTWISE, *REDUCTIONS, *CREATION, *VIEWS, *INDEXING, *GATHERS_AND_PRODUCTS, *COMPLEX, *ASSORTED]

# Native on the CPU, where threads share the lines or the keys.
MANY_ORDERINGS = rows("""
    np.sort(x)  |  np.sort(t, 1)  |  x.sort(0); x  |  x.T.sort(); x  |  np.argsort(t, n)  |  x.argsort(0)
    np.median(x, 0)  |  np.median(t, 1, keepdims=True)  |  np.median(t, (0, 2))  |  np.median(t, axis=-1)
    np.median(sliding_window_view(t, (2, 3), (1, 2)), (3, 4))  |  np.median(sliding_window_view(v, n), 1)
    np.percentile(x, 30, 1)  |  np.quantile(t, h, 0)  |  np.quantile(x, 1.0, 1, keepdims=True)
    np.searchsorted(np.sort(v), x)  |  np.sort(v).searchsorted(w, "right")  |  np.digitize(x, [0, 1, 2])
    np.digitize(t, np.sort(v), right=True)  |  np.interp(x, np.arange(v.size), v)  |  np.interp(c, np.sort(v), w, h, n)
    np.histogram(x)  |  np.histogram(t, n + 5, (-1, h))  |  np.histogram(v, 7, [-3, 300], True)  |  np.histogram(x, 1)
    np.histogram(x, [-1, 0, 0, 1, 1])  |  np.histogram(t, np.sort(v), density=True)  |  np.histogram(x, i.size, (e, 9))
    np.histogram(j * 0, 3)  |  np.searchsorted(v[:0], x)  |  np.histogram(x, 20, weights=y)
    np.histogram(v, 3, (0, h), True, w)  |  np.sqrt(x + 1j)  |  np.log(x * 1j + y)  |  np.cos(t + 1j)
""")

LIBRARY = rows("""
    np.linalg.cholesky(s)  |  np.linalg.cond(s)  |  np.linalg.det(s)  |  np.linalg.eigh(s)
    np.linalg.eigvalsh(s)  |  np.linalg.inv(s)  |  np.linalg.lstsq(p, v)[0]
    np.linalg.pinv(x)  |  np.linalg.qr(p)  |  np.linalg.slogdet(s)  |  np.linalg.solve(s, p)  |  np.linalg.svd(x)
    np.linalg.svdvals(x)  |  np.linalg.matrix_norm(t)  |  np.linalg.matrix_power(s, n)  |  np.linalg.matrix_rank(x)
    np.linalg.multi_dot([x, s, p])  |  np.linalg.vector_norm(x, axis=0)  |  np.fft.irfft(v)  |  np.fft.irfft2(x)
    np.fft.irfftn(t)  |  np.fft.hfft(v)
    np.sort(v)  |  v.sort()  |  np.argsort(t, n, kind="stable")  |  v.argsort()
    np.partition(v, n)  |  v.partition(1)  |  np.argpartition(x, 1, axis=0)  |  v.argpartition(n)  |  np.lexsort((v, w))
    np.searchsorted(v, x, sorter=np.arange(v.size))  |  v.searchsorted(h)  |  np.isin(x, v)  |  np.unique(x)
    np.unique(v, return_counts=True)  |  np.union1d(v, w)  |  np.intersect1d(v, w)  |  np.setdiff1d(x, v)
    np.setxor1d(v, w)  |  np.trim_zeros(v)  |  np.histogram(x, [0, 1], weights=y)  |  np.histogram2d(v, w, n)
    np.histogram_bin_edges(v)  |  np.median(x)  |  np.percentile(x, [25, 75], 1)  |  np.quantile(v, h)
    np.nanmedian(x)  |  np.nanpercentile(x, 90)  |  np.nanquantile(x, h, axis=0)  |  np.cov(x)  |  np.corrcoef(x)
    np.interp(x, v, w, period=3)  |  np.convolve(v + 1j, w)  |  np.polyval(v, x + 1j)
    np.polyfit(v, w, 1)  |  np.vander(v)  |  np.unwrap(v)  |  np.frexp(x)  |  np.ldexp(x, j)  |  np.spacing(x)
    np.matvec(x, v)  |  np.vecmat(v, p)  |  np.imag(x)  |  np.i0(v)  |  np.geomspace(1, 8, n)
    np.bartlett(n)  |  np.blackman(n)  |  np.hamming(n)  |  np.hanning(n)  |  np.kaiser(n, h)  |  np.asfortranarray(x)
    np.block([[x, c]])  |  np.choose(j, [x, y, 0])  |  j.choose([x, y, x])  |  np.put(x, i, 1)  |  x.put(i, 1)
    np.place(x, mask, v)  |  np.resize(x, (n, 5))  |  np.rollaxis(t, 2)  |  x.view(x.dtype)
    np.cumulative_sum(v, include_initial=True)  |  np.cumulative_prod(x, axis=0)  |  np.ix_(i, i)
    np.unravel_index(j, x.shape)  |  np.ravel_multi_index((j, j), (20, 20))  |  np.packbits(mask)
    np.unpackbits(j.astype(np.uint8))  |  np.delete(x, [1], 0)  |  np.insert(x, 1, 0, 0)  |  np.tril_indices(n)
    np.triu_indices_from(x, 1)  |  np.tril_indices_from(x)
    np.triu_indices(n, 1)  |  x.compress([True, False], 0)  |  special.polygamma(1, x)  |  special.logsumexp(x, 1)
    special.multigammaln(abs(x) + 2, 3)  |  stats.mode(j)  |  stats.mode(x, axis=1, keepdims=True).count
    special.softmax(x, axis=0)  |  special.log_softmax(x)  |  np.pad(x, 1, "mean")  |  np.repeat(v, j[0])
    np.linalg.norm(x, 2)  |  np.einsum("ij,jk", x, p, optimize=True)  |  np.round(j, -1)  |  x[:, 1:].reshape(-1)
    np.concatenate([x.T, p])  |  np.linspace(v, w, 3)  |  np.zeros_like(x, shape=(n, 5))
    np.fft.fft(v)  |  np.fft.ifft(v)  |  np.fft.fft2(x)  |  np.fft.ifft2(x)  |  np.fft.fftn(t)  |  np.fft.ifftn(t)
    np.fft.rfft(x)  |  np.fft.rfft2(x)  |  np.fft.rfftn(t)  |  np.fft.ihfft(v)  |  np.linalg.eig(s)
    np.linalg.eigvals(s)  |  (x + 1j) ** 2.5  |  (x + 1j).prod()
""")

DRAWS = rows("""
    random(x.shape)  |  uniform(-1, h, n)  |  normal(v, 2.0)  |  normal()  |  standard_normal((n, 20))
    lognormal(size=n)  |  multivariate_normal(v, s, n)  |  exponential(h, n)  |  standard_exponential(n)
    gamma(h, size=n)  |  standard_gamma(h)  |  beta(h, 2, n)  |  chisquare(3, n)  |  dirichlet((1, 2), n)
    laplace(size=n)  |  logistic()  |  gumbel()  |  rayleigh(h, n)  |  weibull(h, n)  |  pareto(h)
    triangular(0, h, 1)  |  standard_t(3, n)  |  standard_cauchy(n)  |  binomial(100, h, n)  |  poisson(h, (n, n))
    geometric(h, n)  |  multinomial(20, (h, h))  |  choice(v, n)  |  choice(100, n, replace=False)  |  permutation(n)
    permutation(x)  |  shuffle(v)
""")
LIBRARY += [f"np.random.{draw}" for draw in (*DRAWS, "rand(n, 3)", "randn(n)", "randint(10, 99, n)", "random_sample()")]
LIBRARY += ["np.random.seed(n)", *(f"rng.{draw}" for draw in (*DRAWS, "integers(0, 50, x.shape)", "permuted(x)"))]
LIBRARY += ["np.random.default_rng(n).random(n)"]
if not hasattr(np, "matvec"):  # these came with NumPy 2.2
    LIBRARY = [row for row in LIBRARY if not row.startswith(("np.matvec", "np.vecmat"))]
if SETTING_A_SHAPE_WARNS:
    LIBRARY += [row for row in NATIVE if "a.shape = " in row]
    NATIVE = [row for row in NATIVE if "a.shape = " not in row]

# Library calls where they stand alone, and native in a loop.
LAPACK = rows("""
    np.linalg.inv(s)  |  np.linalg.inv(s[::-1].T)  |  np.linalg.solve(s, p)  |  np.linalg.solve(s, v)
    np.linalg.solve(s, x.T)  |  np.linalg.det(s)  |  np.linalg.cholesky(s)  |  np.linalg.inv(x @ p + 9 * np.eye(len(x)))
""")
ORDERINGS = rows("""
    np.sort(v)  |  np.sort([h, e, n])  |  v.argsort()  |  np.median(x)  |  np.median(v, keepdims=True)
    np.median(x[mask])  |  np.percentile(t, n)  |  np.percentile(v, 99.5)  |  np.quantile(v, h)
    np.searchsorted(np.sort(v), h)  |  np.sort(v).searchsorted(e, side="right")  |  np.digitize(z, (0, 1, 1))
    np.interp(h, np.sort(v), w)  |  np.interp(n, [0, 1], [e, 3], right=h)  |  np.sort(x[mask] * 2)[-1]
    np.searchsorted(np.array([0.1, 0.7], np.float32), 0.7)  |  np.unique(j)  |  np.unique(x > 0)
    np.unique(j[j > 9])  |  np.searchsorted(v[:0], h)  |  np.quantile(-abs(v) * 0, 0.6)
""")
FEW_DRAWS = rows("""
    random()  |  random((2, 3))  |  uniform()  |  uniform(-1, h)  |  uniform(high=n, size=2)  |  standard_normal()
    normal(e, h)  |  normal(size=3)  |  standard_exponential()  |  exponential(n)  |  laplace(h, n)  |  logistic(n, h)
    gumbel(scale=h)  |  poisson(h)  |  poisson(40, 2)  |  choice(n)  |  choice(v)  |  choice([-1, 1], 2)
""")
GLOBAL_DRAWS = rows("""
    rand()  |  rand(2, 1)  |  randn()  |  randn(3)  |  random_sample()  |  uniform(n, h)  |  randint(n)  |  randint(1)
    randint(-5, 7, 2)  |  randint(2**32)  |  randint(-2**63, 2**63 - 1)  |  randint(2**32 + 1)
    choice(9, n, replace=False)  |  choice(v, 3, False)  |  choice(n, 3, p=[0.25, 0.75])
    choice(v, (2, 1), p=v * v / (v @ v))
""")
GENERATOR_DRAWS = rows("""
    integers(n)  |  integers(1)  |  integers(-5, 7, 2)  |  integers(2**32)  |  integers(2**32 + 1)  |  lognormal(h, n)
    integers(n, 5, endpoint=True)  |  integers(-2**63, 2**63 - 1, endpoint=True)  |  standard_gamma(h)  |  gamma(3, h)
    beta(h, n)  |  chisquare(n)  |  standard_t(n)  |  standard_cauchy()  |  rayleigh(h)  |  weibull(n)  |  pareto(n)
    geometric(h)  |  geometric(0.01)  |  binomial(n, h)  |  binomial(1000, 0.9)  |  binomial(0, h)
    binomial(9, 1 / (1 + v * v))  |  choice(n, 3, p=[0.25, 0.75])
""")
GLOBAL_DRAWS = [f"np.random.{draw}" for draw in (*FEW_DRAWS, *GLOBAL_DRAWS)]
if np.iinfo(np.long).bits < 64:  # on Windows NumPy refuses such bounds
    GLOBAL_DRAWS = [re.sub(r"2\*\*(32|63)", "2**30", row) for row in GLOBAL_DRAWS]
GENERATOR_DRAWS = [f"rng.{draw}" for draw in (*FEW_DRAWS, *GENERATOR_DRAWS)]

# Calls at the edge of what a decomposition covers, or that NumPy refuses. Only the outcome is promised.
ODD = rows("""
    x + p  |  x @ x  |  x[9]  |  x[i + 9]  |  x[mask.T]  |  x[0, 0, 0]  |  v[::0]  |  x[True]  |  x[z]  |  x[h]
    np.searchsorted(v, x)  |  np.digitize(x, v)  |  np.interp(x, v, w)  |  np.interp(x, v[:1], w[:1])
    np.quantile(x, 2.0, 0)  |  np.quantile(x, 1, 0)  |  np.median(t, (0, 0))  |  np.median(x, ())
    np.sort(x, None)  |  np.polyval(v[:0], x)  |  np.searchsorted(x, h)  |  np.interp(1j, v, w)
    np.median(t, [0, 1])  |  np.searchsorted(np.sort(v), x, "up")  |  np.searchsorted(np.sort(v), [h, n])  |  z.sort()
    np.histogram(x, h)  |  np.histogram(x, 0)  |  np.histogram(x, True)  |  np.histogram(x, "sqrt")
    np.histogram(x, 3, (1, 1))  |  np.histogram(x, 9, (1, 1 + 4e-16))  |  np.histogram(x, np.uint8(255))
    np.histogram(x, v)  |  np.unique(x)
    np.histogram(x, 3, v[:2])  |  np.delete(x, 1)  |  np.delete(v, 4)  |  np.delete(v, True)  |  np.insert(v, 5, 0)
    np.insert(v, 0, 300)  |  np.insert(v, 0, np.nan)  |  np.unravel_index(12, x.shape)  |  np.unravel_index(-n, (3, 3))
    np.corrcoef(v, v * 0)  |  np.cov(v[:1], w[:1])  |  np.cov(v, w[1:])  |  np.angle(n)  |  np.histogram(x, z)
    x[[]]  |  v += x  |  j += h  |  v[i] = w  |  x[mask] = v  |  mask[mask[::-1]] = False  |  x[j, j] = y[0]
    j[0] = np.nan  |  j ** -j  |  np.add(x, y, out=v)  |  np.add(x, h, out=j)  |  np.add(x, y, out=(o,))
    np.add(x, y, out=o, where=j)  |  np.add(v, w, out=o, where=mask)  |  np.add(x, h, dtype=int)
    np.less(x, 300, dtype=bool)  |  np.add(x, None)  |  np.sqrt([n, h])  |  np.divmod(e, 0)  |  np.reciprocal(j)
    np.where(mask, x)  |  np.where(mask, x, 300)  |  np.clip(x, 2, 1)  |  np.clip(x, -300, 300)
    np.clip(x, n * 200, None)  |  np.round(x / 7, 1)  |  np.round(e)  |  np.round(z)  |  z.clip(0, 1)
    np.nan_to_num(z)  |  np.nan_to_num(e)  |  np.nan_to_num(x, nan=v)  |  np.modf(z)  |  np.sinc(h)  |  np.isclose(x, 1)
    np.isclose(1, x)  |  np.isclose(z, e)  |  np.isclose(n, 2)  |  np.allclose([1, 2], [1, 2])
    np.isclose(v, [1, 2, 3, 4])  |  np.select([x > 0], [x], -1)  |  np.select([j], [x])  |  np.select([v > 0], [x, y])
    np.select([v > 0], [c], e)  |  np.array_equal(x, p)  |  np.result_type(x, 300), np.result_type(e, h)
    np.result_type(np.floating)  |  np.isposinf(e)  |  np.fix(z)  |  np.real(h)  |  h.sum()  |  [1, 2].sum()  |  e.sum()
    z.sum()  |  e.T  |  e.dot(e)  |  x.sum(5)  |  x.sum((0, 0))  |  x.sum([0])  |  x.sum(True)  |  x.sum(h)
    x.sum(out=z)  |  x.sum(0, out=c)  |  x.sum(0, out=x[0])  |  x.sum(initial=None)  |  x.sum(initial=h)
    x.max(where=mask)  |  x.sum(1, where=v > 0)  |  x.max(())  |  x.max(initial=np.nan)  |  x.argmax((0, 1))
    x.sum(keepdims=None)  |  x.cumsum(1, out=x)  |  x.cumsum(dtype=bool)  |  np.all(h)  |  np.any(z, 0)
    np.all(e, keepdims=True)  |  x.mean(dtype=int)  |  x.var(dtype=np.float32)  |  x.std(ddof=99)  |  x.var(ddof=h)
    x.var(0, where=mask)  |  np.std([1, n])  |  x.mean(where=False)  |  np.average(v, weights=v * 0)
    np.average(x, weights=v)  |  np.average(x, (0, 1), y)  |  np.average(x, 0, [1, 2, 3])  |  np.nanmax(x * np.nan, 0)
    np.nanargmax(x * np.nan)  |  np.nanvar(x, 0, ddof=3)  |  np.nansum(x, dtype=np.float32)  |  np.nansum([h, np.nan])
    np.linalg.norm(t)  |  np.linalg.norm(t, 2)  |  np.linalg.norm(t, None, (0, 1, 2))  |  np.linalg.norm(v, "fro")
    np.linalg.norm(v, -1)  |  np.linalg.norm(v, 0.5, keepdims=True)  |  np.linalg.norm(x, -np.inf, 1)
    np.linalg.norm(e)  |  np.linalg.norm(x, 1, (0,))  |  np.diff(x, 0)  |  np.diff(x, 5)  |  np.diff(z)
    np.diff(v, prepend=[1])  |  np.diff(x, axis=0, prepend=h)  |  np.gradient(x, v, axis=1)  |  np.gradient(x, e)
    np.gradient(x, 1, 2, 3)  |  np.gradient(z)  |  np.gradient(x, axis=(1,))  |  np.trapezoid(x, y, axis=0)
    np.trace(v)  |  np.add.reduce(x, dtype=bool)  |  np.divide.reduce(x)  |  np.less.reduce(x)  |  np.hypot.reduce(c, 1)
    np.gcd.reduce(c, 1)  |  np.sin.reduce(v)  |  np.logical_xor.reduce(x)  |  np.subtract.reduce(x, None)
    np.logical_or.accumulate(v)  |  np.power.accumulate(j)  |  np.add.accumulate(x, None)  |  np.floor_divide.reduce(v)
    np.equal.accumulate(v)  |  np.add.outer(v, 1)  |  np.add.at(v, i + 9, 1)  |  np.negative.at(v, i)
    np.add.at(v, i, 300)  |  np.add.at(x, mask, 1)  |  np.add.at(v, i, v[i])  |  np.add.at(x, (1, 2), e)
    np.add.at(x, np.s_[1:], x[:-1])  |  np.power.at(v, i, 2)  |  np.zeros(-n)  |  np.zeros(h)  |  np.zeros(True)
    np.full(2, 300, x.dtype)  |  np.full_like(x, h)  |  np.full_like(x, -1)  |  np.full(2, x)  |  np.array([v, w[1:]])
    np.array([])  |  np.array([z, z])  |  np.array([[e], [300]])  |  np.array([h, -1], x.dtype)  |  np.array(x, ndmin=3)
    np.array(x, copy=None)  |  np.asarray(x, order="F")  |  np.int8(e)  |  np.uint8(-n)  |  np.float32(x)
    x.astype(x.dtype, "F", copy=False)  |  np.arange(n, 0)  |  np.arange(0, 5, n - 2)  |  np.arange(h, 0)
    np.arange(300, dtype=x.dtype)  |  np.arange(3, -3, -1, dtype=x.dtype)  |  np.arange(e)  |  np.linspace(0, 1, 1)
    np.linspace(1, 1, 3)  |  np.linspace(0, e, 3)  |  np.linspace(0, 9, 4, dtype=int)  |  np.eye(2, k=9)
    np.tri(n, k=h)  |  np.tril(v)  |  np.meshgrid(x, e)  |  np.meshgrid(v)  |  np.meshgrid()
    np.meshgrid(v, indexing="no")  |  np.indices(())  |  np.mgrid[3:0, 0:2]  |  np.mgrid[0:1:3j]  |  np.mgrid[0:1:h]
    np.mgrid[5:0:-2, :1]  |  np.ogrid[:n,]  |  np.r_[v, 1]  |  np.c_[v, w]  |  x.reshape(5, -1)  |  x.reshape(-1, -1)
    x.reshape(-2)  |  x.reshape(n, -n)  |  x.reshape(-1, order="F")  |  x.ravel("K")  |  t.mT.reshape(2, -1)
    t.mT.reshape(-1, 3)  |  t.swapaxes(0, 1).reshape(-1, 4)  |  t.transpose(2, 0, 1).reshape(4, -1)
    x[:, ::2].reshape(-1)  |  c[::2].reshape(1, -1, 1)  |  x.shape = (-1,); x[1:] * 2  |  x.transpose(0)
    x.transpose(None)  |  x.squeeze(0)  |  np.moveaxis(t, 0, (1, 2))  |  np.expand_dims(x, 5)  |  v.mT  |  np.flipud(z)
    np.flip(z)  |  np.fliplr(v)  |  np.rot90(x, 4)  |  np.rot90(x, 1, (0, 0))  |  np.roll(x, (1, 2), (0, 0))
    np.roll(v, (1, 2))  |  np.roll(z, 1)  |  np.broadcast_to(v, (2, 3))  |  np.broadcast_to(v, x.shape) + p.T
    np.array(np.broadcast_to(v, x.shape))  |  np.broadcast_to(c, t.shape).sum(0)
    np.broadcast_to(v, x.shape).reshape(-1)  |  np.broadcast_shapes(x.shape, (5,))  |  sliding_window_view(v, 9)
    sliding_window_view(v, 0)  |  sliding_window_view(x, (2, 2)) * s[:2, :2]  |  sliding_window_view(v, (2, 2), (0, 0))
    np.diag_indices_from(x)  |  np.diag_indices_from(v)  |  np.diag_indices(n, 0)  |  np.logaddexp2.reduce(c, 1)
    np.diagonal(x, 9)  |  np.diagonal(t, 0, 1, 1)  |  np.diag(t)
    np.lib.stride_tricks.as_strided(v, (2, min(v.size, 1)), (0, 0)) + 1  |  np.diagonal(t, 0, 0, 2) * 2
    np.concatenate([x, v])  |  np.concatenate([x, p])  |  np.concatenate(x)  |  np.concatenate([v, 1], None)
    np.concatenate([v, []])  |  np.stack([v, i])  |  np.stack([e, e])  |  np.hstack(x)  |  np.column_stack([x, c[:, 0]])
    np.append(x, [h])  |  np.split(v, 3)  |  np.split(v, 0)  |  np.split(v, [3, 1])  |  np.array_split(v, 6)
    np.vsplit(v, 2)  |  np.tile(x, 1)  |  np.tile(v, 0)  |  np.tile(v, -1)  |  np.tile(e, ())  |  np.repeat(v, -n)
    np.repeat(x, 0, 1)  |  np.pad(v, -1)  |  np.pad(v, h)  |  np.pad(v, 9, "reflect")  |  np.pad(v, 9, "wrap")
    np.pad(x, ((1,), (2,)))  |  np.pad(x, (1, 2, 3))  |  np.pad(z, 1)  |  np.pad(x, 1, constant_values=300)
    np.pad(x, 1, constant_values=h)  |  np.pad(x, 1, constant_values=(1, 2))  |  np.pad(x, 1, "edge", constant_values=1)
    np.take(v, 9)  |  np.take(v, n)  |  np.take(x, [[0], [1]], 0)  |  np.take(x, mask)  |  np.take(x, 0, 1)
    np.take(v, -1, mode="clip")  |  np.take(v, i, mode="no")  |  np.take_along_axis(x, i, 0)
    np.take_along_axis(x, j, None)  |  np.nonzero(z)  |  np.argwhere(v)  |  np.compress(mask, x)  |  np.extract(v, x)
    np.fill_diagonal(x, h)  |  np.fill_diagonal(x, v)  |  np.fill_diagonal(x, 300)  |  np.putmask(x, mask, h)
    np.putmask(x, mask, v)  |  np.putmask(x, mask, 300)  |  np.copyto(x, h)  |  np.copyto(x, -1)  |  np.copyto(j, x)
    np.copyto(x, e, where=c > 0)  |  np.copyto(v, w, where=mask)  |  x.fill(h)  |  x.fill(300)  |  np.dot(e, x)
    np.dot(x, 2)  |  np.dot(t, v)  |  np.dot(v, t.mT)  |  np.inner(e, v)  |  np.vdot(v, i)  |  np.vecdot(x, c)
    np.outer(e, [1, 2])  |  z @ z  |  np.tensordot(v, w, 0)  |  np.tensordot(x, y)  |  np.tensordot(x, p)
    np.tensordot(x, y, ([0, 0], [0, 0]))  |  np.kron(v, x)  |  np.cross(v, w)  |  np.einsum("ij->ji", x)
    np.einsum("ii->i", s)  |  np.einsum("ii", x)  |  np.einsum("ij,ij->i", x, c)  |  np.einsum("...j,j->", x, v)
    np.einsum("i->j", v)  |  np.einsum(",i", z, v)  |  np.einsum("iB,ia", x, y)  |  np.einsum(x, [0, 1], v, [1])
    np.einsum("ij,j", x, i)  |  a = x * 2; a.shape = 5, -1; a  |  a = b = x * 2; a.shape = -1; a, b[0], a is b
    a = x * 2; kept = a, 1; a.shape = -1; kept[0] + 1  |  a = x.T; a.shape = -1; a  |  x[:, ::2].strides, c.strides
    a = as_strided(v, (v.size - 1, 2), v.strides * 2); a += 1; a[0] = 5  |  as_strided(v[:2], v.shape, v.strides) + 1
    as_strided(v, (2, v.size // 2), (v.strides[0], 2 * v.strides[0])) + 1
""")
