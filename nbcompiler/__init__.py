"""Compile ordinary Python and NumPy, unchanged, and see every step.

In a notebook, `%load_ext nbcompiler` and put `%%script` on top of a cell. Elsewhere, use `script` or `define`.
"""

from typing import Any

from nbcompiler import ir
from nbcompiler.cell import define
from nbcompiler.function import ScriptFunction, script
from nbcompiler.ir.errors import CompileError

__all__ = ["CompileError", "ScriptFunction", "define", "ir", "script"]


def load_ipython_extension(shell: Any) -> None:
    from nbcompiler import magics

    magics.load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from nbcompiler import magics

    magics.unload(shell)
