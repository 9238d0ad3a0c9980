"""Writes docs/numpy.md from the op table. Run it after adding or changing a NumPy function."""

import inspect
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

import numpy as np

from nbcompiler.dispatch.solvers.calls import CALLS_BEFORE_COMPILING
from nbcompiler.ir.schema import DECLARED_LATE
from nbcompiler.library.declare import NUMPY_RECEIVERS
from nbcompiler.library.numerics.stencils import MOST_UNROLLED_TAPS
from nbcompiler.library.scipy.spatial import METRICS
from nbcompiler.library.scipy.stats import CONTINUOUS, DISCRETE, METHODS
from nbcompiler.library.solvers import BRACKETING, NESTED, SOLVERS
from nbcompiler.library.tracing.rules import KINDS, RULES, Rule
from nbcompiler.ops.build.builder import SMALL

for module, family in DECLARED_LATE.items():
    if module.startswith("scipy."):
        import_module(family)  # it is otherwise loaded on first use

PAGE = Path(__file__).parents[1] / "docs" / "numpy.md"
MODULES = {
    "np": np,
    "np.linalg": np.linalg,
    "np.fft": np.fft,
    "np.random": np.random,
    "np.lib.stride_tricks": np.lib.stride_tricks,
}
SECTIONS = {
    "np": "Functions",
    "ndarray": "Methods of arrays",
    "ufunc": "Methods of binary ufuncs",
    "np.linalg": "Linear algebra",
    "np.fft": "Fourier transforms",
    "np.lib.stride_tricks": "Stride tricks",
    "np.random": "Random numbers",
    "Generator": "Methods of `np.random.Generator`",
    "scipy.fft": "SciPy's Fourier transforms",
    "scipy.linalg": "SciPy's linear algebra",
    "scipy.ndimage": "Filters of images",
    "scipy.signal": "Filters of signals",
    "scipy.spatial.distance": "Distances",
    "scipy.special": "Special functions",
    "scipy.stats": "Statistics",
}

INTRODUCTION = """\
# NumPy and SciPy in compiled code

<!-- Written by scripts/numpy_doc.py. Edit that, and run it. -->

Any call of NumPy or SciPy works in compiled code, and gives that library's answer. This page says how each one runs.
Its tables list {total} functions and methods, of which {native} are native, {in_loops} are native in loops and
{library} are library calls. [Solvers](#solvers), [distributions](#distributions) and
[sparse matrices](#sparse-matrices) have sections of their own.

| Placement | What runs | Type of the result |
| --- | --- | --- |
| native | Generated loops, which fuse with their neighbours. | Known before anything runs. |
| native in loops | Native code where it is done many times. Else a library call. | Known before anything runs. |
| library | NumPy's own routine. A loop around it runs on the host. | Predicted, and checked at run time. |
| not listed | NumPy's own routine. | Seen at run time. The code after it is compiled then. |

A native function called with arguments other than those shown becomes a library call. `f.explain(...)` gives the
placement of each line.

Also native are the operators and their in-place forms; indexing, read and written, with integers, slices, `None`,
`...`, index arrays and masks; `np.mgrid` and `np.ogrid` with integer slices; and the attributes {attributes}.
From `math`: {math}.

## Limits

- Native code holds `bool`, the eight integer dtypes, `float16`, `float32`, `float64`, `complex64` and `complex128`. An
  operation on any other dtype, such as `longdouble`, is a library call whose type is seen at run time.
- `float16` is computed in `float32` and rounded after each operation, as in NumPy. `einsum`, `nextafter`, and a sum or
  a product with `where` or `initial`, or over the fastest axis and one apart from it, are library calls on it.
  So is all of `np.fft` and SciPy, and all of `np.linalg` but `norm`.
- `axis`, `keepdims`, `dtype` and the like must be constants, arguments or globals. Each value compiles separately.
- Native code multiplies float matrices with NumPy's own routine. A product with no other work beside it is a
  library call.
- Where the layout of a result, or whether it is a view, depends on strides that the types do not hold, the call is a
  library call. Examples are `reshape` of a slice with gaps, and `concatenate` of arrays that are not in C order.
- `as_strided` is native for one or two axes, with falling positive strides, inside an array in C order with no gaps.
  Any other is a library call with a known shape. A write to an array that may overlap itself is a library call.
- Assignment to `.shape` is native if an operator, a constructor or a copy has just made the array, and nothing else
  holds it. Otherwise it is a library call.
- Native code covers the usual case, and Python finishes the others with NumPy itself: an error, a `max` over nothing,
  a `"reflect"` padding as wide as the array, a length that turns out to be 1 and broadcasts.

## Random numbers in loops

A native loop draws from NumPy's own stream, so the numbers and the state afterwards are the same to the last bit.

- The stream is that of `np.random`, or of a `Generator` that is an argument, a global, an attribute of an instance, or
  made by `default_rng` before the loop. Calls on a `RandomState` or on a subclass of `Generator` run in Python.
- Real parameters may be arrays. A draw of more than {small} integers from scalar parameters is left to NumPy, which is
  quicker at it. `choice` takes an integer or a vector.
- Of the functions in `np.random` that are listed as library calls, these are native for a single draw: `beta`,
  `binomial`, `chisquare`, `gamma`, `geometric`, `lognormal`, `multinomial` with an array, `standard_gamma` and
  `standard_t`.
- A loop holds the lock of its stream, and lets other threads in only when it polls for signals. Tasks that share a
  stream therefore take turns. Before NumPy's locks became re-entrant, as in 2.1, a signal handler that draws from the
  stream of the loop that it interrupts waits for ever.
- With `device="cuda"` all of these are library calls, and `to_mlir` refuses them.

## LAPACK and FFTs in loops

Native code calls the routine that NumPy or SciPy would, so the bits are the same. Wherever the library would raise or
warn, as for a singular matrix, Python finishes the iteration.

- `np.linalg` takes a matrix, or a stack with one axis, real or complex.
- `scipy.linalg` takes one matrix of float64, complex128 or int64, with at least two rows. `det` takes a real one.
  `solve` takes `assume_a="gen"` or `"pos"`. Newer versions of `solve` and `inv` look for a symmetric, triangular or
  tridiagonal matrix when they are told nothing, and Python then takes over for such a matrix.
- Transforms are native in double precision, and threads share the lines of an array. `norm="ortho"` of `scipy.fft` is
  a library call. `scipy.fft` runs on NumPy's copy of pocketfft, whatever backend is set. That keeps no plans, so one
  long vector takes about a tenth longer than in SciPy. From SciPy 1.18, whose transforms round otherwise, they are all
  library calls.
- With `device="cuda"` all of these are library calls, and `to_mlir` refuses them.

## Solvers

SciPy's own solver runs, and is handed native code for the user's function. That may be a function, a lambda, a closure,
a method, a `partial`, a callable instance or a method of a distribution, with its `args`.

| Solver | How it calls the function |
| --- | --- |
| `quad`, {nested} | From C, as a `LowLevelCallable` |
| {bracketing} | From C, through `scipy.optimize.cython_optimize` |
| `solve_ivp` with `RK23`, `RK45` or `DOP853` | Inlined in SciPy's stepper, which is compiled from its source |
| {other_solvers} | From Python, through an entry whose guards are tested once |

- The function must have a native form throughout, and change nothing outside itself. If a call raises, warns or takes a
  rare branch into Python, Python makes that call. Any other function runs as it would without the solver.
- Starting a solver on native code costs some tens of microseconds, so a function that saves less stays in Python. So
  does a function with no loop, for its first {delay:,} calls, if a cell calls the solver outside any loop.
- `minimize`, `curve_fit`, `fsolve` and `root` take differences, which magnify the last bits of a result. A function
  whose bits may differ from NumPy's, as those of `np.exp` or a sum do, is native only if it saves more than the solver
  itself spends on a call.
- The solver must be named by a global or by a module's attribute. A call of one inside a lambda counts only if that
  lambda is written among the arguments of another.

## Distributions

`pdf`, `logpdf`, `cdf`, `sf` and `ppf` are native for {continuous}. `pmf`, `logpmf`, `cdf`, `sf` and `ppf` are native
for {discrete}.

They are traced from SciPy's own formulas, and take numbers or arrays of float64 and int64. Python takes over if a
parameter is invalid. A distribution may be frozen in place, as in `norm(mean, 2).pdf(x)`, or be an argument, a global
or a captured variable.

## Sparse matrices

| Format | Native products | Threads | Native attributes |
| --- | --- | --- | --- |
| CSR | `a @ vector`, `a @ matrix`, `vector @ a` | For `a @ x` | `shape`, `data`, `indices`, `indptr` |
| CSC | The same | For `a.T @ x` and `vector @ a` | The same |
| COO | `a @ vector`, `vector @ a` | No | `shape`, `data`, `row`, `col` |
| DIA | `a @ vector` | No | `shape`, `data`, `offsets` |

A product may be written with `@` or `.dot`, or with `*` for the `_matrix` classes. Except in DIA, `a.T` may stand for
`a`. Sums are taken in SciPy's order, and a CSR product with a vector fuses with its neighbours. A matrix that is an
attribute of an instance, or an item of a container, is left to Python.

## Special functions and filters

- Each ufunc of `scipy.special` runs its own inner loop: once for a scalar, and on blocks of an array, which threads
  share. `erf`, `erfc`, `expit`, `gammaln` and `logit` are written out instead, so they fuse and vectorise. A float
  where SciPy wants an integer makes a library call. While `special.errstate` asks for warnings or errors, Python runs
  them all.
- The filters of `ndimage` take floats, and `convolve` and `correlate` also take integers. Every boundary mode is
  native. A window of known shape with up to {taps} weights fuses with its neighbours. Python takes over if a window
  reaches further than the array is long.
- `lfilter` is native in float64 if it has feedback. `cdist` is native for {metrics}.
- With `device="cuda"` these are library calls, except for the five that are written out.

## Sorting, searching and counting

These are native inside a loop, and anywhere if they take many lines or many keys, which threads then share.

- `sort`, `argsort`, `median`, `quantile` and `percentile` hand each line to NumPy's own default sort, so ties fall as
  they do in NumPy. A quantile must be one number, of a float64 array.
  If it is 0 and the array holds both `0.0` and `-0.0`, Python takes over.
- `searchsorted`, `digitize` and `interp` first check that their table rises and holds no NaN, and otherwise Python
  takes over. The check reads the whole table: once, unless the loop around it makes, slices or changes the table.
- `histogram` takes given edges, or equal bins of integers or float64. `unique` takes integers.
- With `device="cuda"` all of these are library calls, and `to_mlir` refuses them.

## Complex arrays

| Placement | Operations |
| --- | --- |
| native | `+ - * /`, `** 2` to `** 8`, `==`, `!=`, `abs`, `angle`, `exp`, `conj`, `real`, `imag` |
| native | `isnan`, `isinf`, `isfinite`, `where` |
| native | Sums, means, variances, norms, `cumsum`, `cumprod`, `einsum`, and products with a vector |
| native | Constructors, casts to complex, indexing, views, joins and padding |
| library | Other powers and functions (`sqrt`, `log`, `sin`), `prod`, products of matrices |
| library | Whatever orders its operands (`<`, `max`, `clip`), and casts that drop the imaginary part |

A complex array that native code makes is a view of an array of floats, so it cannot be resized in place. `imag` of a
real array is a library call.

## Adding a function

A function is declared once, in the file of its family under `nbcompiler/library`, and gets a row in
`tests/library/table.py` or `scipy_table.py`.

| Declaration | Use |
| --- | --- |
| `@formula(np.f)` | The function written in NumPy, as a [composite op](composites.md) is. |
| `@decomposition(np.f, "method")` | The function written with the primitives. A ufunc's is a row of `ELEMENTS`. |
| `library_call(np.f)` | A routine with no side effects. Its type is found by running it on small stand-ins. |
"""


TABLE = [
    rule
    for (receiver, name), rule in RULES.items()
    if name.startswith(("np::", "scipy::")) or (receiver in NUMPY_RECEIVERS and not rule.is_attribute)
    if name not in METHODS.values() and not name.startswith("scipy::sparse.")
]
"""The rules of NumPy's and SciPy's functions and methods."""


def name_of(rule: Rule) -> str:
    if rule.receiver:
        return f"{rule.receiver.__name__}.{rule.subject}"
    if (kind := KINDS[id(rule.subject)]).startswith("scipy::"):
        return kind.replace("::", ".")
    found = [(prefix, name) for prefix, m in MODULES.items() for name, f in vars(m).items() if f is rule.subject]
    # Of several names for one function, its own wins, and then that in the outermost module.
    return ".".join(min(found, key=lambda place: place[1] != rule.subject.__name__))


def is_ever_native(rule: Rule) -> bool:
    """`default_rng` is decomposed only to give the type of its result."""
    return rule.decompose is not None and rule.subject is not np.random.default_rng


def native_parameters(rule: Rule) -> list[inspect.Parameter]:
    """Without a method's receiver."""
    parameters = list(rule.signature.parameters.values()) if is_ever_native(rule) else []
    return parameters[1:] if rule.receiver else parameters


def arguments_of(rule: Rule) -> str:
    names = [("*" if p.kind is p.VAR_POSITIONAL else "") + p.name for p in native_parameters(rule)]
    names += ["out"] if rule.takes_out else []
    return f"`{', '.join(names)}`" if names else ""


def placement_of(rule: Rule) -> str:
    if not is_ever_native(rule):
        return "library"
    return "native in loops" if rule.needs_loop else "native"


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def page() -> str:
    attributes = [name for (receiver, name), rule in RULES.items() if receiver is np.ndarray and rule.is_attribute]
    placements = Counter(map(placement_of, TABLE))
    text = INTRODUCTION.format(
        total=len(TABLE),
        small=SMALL,
        nested=listed(NESTED),
        bracketing=listed(BRACKETING),
        other_solvers=listed(sorted(SOLVERS.keys() - {"quad", *NESTED, *BRACKETING})),
        delay=CALLS_BEFORE_COMPILING,
        continuous=listed(CONTINUOUS.split()),
        discrete=listed(DISCRETE.split()),
        taps=MOST_UNROLLED_TAPS,
        metrics=listed(METRICS),
        native=placements["native"],
        in_loops=placements["native in loops"],
        library=placements["library"],
        attributes=listed(sorted(attributes)),
        math=listed(name for name, value in sorted(vars(math).items()) if id(value) in KINDS),
    )
    rows, alike = defaultdict(list), defaultdict(list)
    for rule in sorted(TABLE, key=name_of):
        owner, _, last = (name := name_of(rule)).rpartition(".")
        if owner == "scipy.special":  # there are so many that those of one kind share a row
            alike[placement_of(rule), arguments_of(rule)].append(last)
        else:
            rows[owner].append(f"| `{name}` | {placement_of(rule)} | {arguments_of(rule)} |\n")
    rows["scipy.special"] = [f"| {listed(names)} | {' | '.join(kind)} |\n" for kind, names in sorted(alike.items())]
    for prefix, title in SECTIONS.items():
        text += f"\n## {title}\n\n| Name | Placement | Native arguments |\n| --- | --- | --- |\n"
        text += "".join(rows.pop(prefix))
    assert not rows, f"no section holds {list(rows)}"
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
