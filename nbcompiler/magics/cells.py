"""The cells that a shell has run lately, so that an unchanged one is not compiled again."""

from __future__ import annotations

import io
import tokenize
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar, cast

from IPython.core.inputtransformer2 import leading_indent

from nbcompiler.cell import Cell, source_file, split_lines
from nbcompiler.ir.source import SourceFile

C = TypeVar("C", bound=Cell)

MOST_CELLS = 200


class RecentCells:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self._cells: dict[Hashable, Cell] = {}

    def get(self, key: Hashable, make: Callable[[], C]) -> C:
        """`key` holds the text and the options. A cell keeps its first file name, and takes the new prompt number."""
        key = key, self.shell.compile.flags, id(self.shell.user_ns)
        cell = self._cells[key] = self._cells.pop(key) if key in self._cells else make()
        if len(self._cells) > MOST_CELLS:
            del self._cells[next(iter(self._cells))]
        if cell.file.name in (numbers := getattr(self.shell.compile, "_filename_map", {})):
            numbers[cell.file.name] = _prompt_number(self.shell)
        return cast(C, cell)


def file_of_body(shell: Any, magic_lines: list[str], body: str) -> SourceFile:
    """Comments stand in for the magics' lines, so that lines have the numbers that the notebook shows."""
    lines = [*(f"# {line}".rstrip() + "\n" for line in magic_lines), *leading_indent(split_lines(body))]
    source = "".join(shell.input_transformer_manager.do_token_transforms(lines)).rstrip("\n") + "\n"
    return source_file(shell.compile.cache(source, _prompt_number(shell), raw_code=source), source)


def _prompt_number(shell: Any) -> int:
    running = shell.displayhook.exec_result
    return (running and running.execution_count) or 0


@lru_cache(maxsize=32)
def ends_in_semicolon(source: str) -> bool:
    """IPython then does not show the cell's value."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return [token.string for token in tokens if token.string.strip() and token.type != tokenize.COMMENT][-1:] == [";"]


def run_body(shell: Any, cell: Cell) -> Any:
    """If it raises, IPython shows the cell's own frames, and not those of the machinery that ran the magic."""
    try:
        return cell.run()
    except (Exception, KeyboardInterrupt) as error:
        if not hasattr(error, "_render_traceback_") and error.__traceback__:
            BaseException.with_traceback(error, error.__traceback__.tb_next)
            lines = shell.InteractiveTB.structured_traceback(type(error), error, error.__traceback__, tb_offset=0)
            vars(error)["_render_traceback_"] = lines.copy
        raise
