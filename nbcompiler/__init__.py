"""Compile ordinary Python and NumPy, unchanged, and see every step.

In a notebook, `%load_ext nbcompiler`, and then `%script on`, or put `%%script` on top of a cell. Elsewhere, run
`python -m nbcompiler program.py`, or use `script` or `define`.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from nbcompiler import ir
from nbcompiler.backends.python.printer import to_python
from nbcompiler.cell import define
from nbcompiler.explore.schemas import schema_of
from nbcompiler.function import ScriptFunction, script
from nbcompiler.gradients.function import grad, value_and_grad
from nbcompiler.ir.errors import CompileError
from nbcompiler.library.composite import composite
from nbcompiler.loading import from_mlir
from nbcompiler.ops.markers import Array, annotate, ignore, interface, is_scripting
from nbcompiler.tasks import ClusterError, Future, fork, rpc_async, wait

if TYPE_CHECKING:
    from nbcompiler import nn

__all__ = [
    "Array",
    "ClusterError",
    "CompileError",
    "Future",
    "ScriptFunction",
    "annotate",
    "composite",
    "define",
    "fork",
    "from_mlir",
    "grad",
    "ignore",
    "interface",
    "ir",
    "is_scripting",
    "nn",
    "rpc_async",
    "schema_of",
    "script",
    "to_python",
    "value_and_grad",
    "wait",
]


def __getattr__(name: str) -> Any:
    """`nn` needs SciPy, which takes as long to import as all the rest."""
    if name == "nn":
        return import_module("nbcompiler.nn")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def load_ipython_extension(shell: Any) -> None:
    from nbcompiler import magics

    magics.load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from nbcompiler import magics

    magics.unload(shell)


# Without the extension, IPython takes `%%script --strict` for its own magic, skips the cell and carries on.
if _shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
    load_ipython_extension(_shell)
