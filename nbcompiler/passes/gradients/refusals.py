"""The errors for what has no gradient. Nothing falls back on Python, so each is a `CompileError` on its line."""

from nbcompiler.ir.errors import CompileError
from nbcompiler.ir.graph import Value
from nbcompiler.ir.rewrite import Cursor
from nbcompiler.ir.source import SourceRange
from nbcompiler.ir.types import CHECKPOINT

WRITE_IT_OUT = "Write it with the functions that docs/gradients.md lists, or compute it outside and pass it in."


class NotAScalar(CompileError, TypeError):
    """The function does not give a real scalar. JAX raises `TypeError` for that."""


def bare_checkpoint(cursor: Cursor) -> Value:
    """For a guard that only says on which line it has failed."""
    return cursor.value("prim::Checkpoint", [], CHECKPOINT, resume=0, values=())


def no_gradient(reason: str, source: SourceRange | None, advice: str = WRITE_IT_OUT) -> CompileError:
    return CompileError(f"this has no gradient: {reason}", source, advice)
