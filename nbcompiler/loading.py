"""`from_mlir`: the functions of a composite-level module, compiled."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from nbcompiler.cell import source_file
from nbcompiler.function import script


def from_mlir(
    text: str, declared: ModuleType | Mapping[str, Any] | None = None, device: str = "cpu", strict: bool = False
) -> ModuleType:
    """A compiled function for each function of a module that was exported at the composite level.

        from_mlir(script(nn.mish).to_mlir(level="composite")).mish(x)

    `declared` has the composite ops that the module only declares. The options are those of `script`. Raises
    `ParseError`, with the line, for text that is no such module. A module is a program, so load only trusted ones.
    """
    from nbcompiler.export.composite.reader import as_python

    source, namespace, names = as_python(text, vars(declared) if isinstance(declared, ModuleType) else declared or {})
    file = source_file(f"<mlir-{hashlib.sha256(source.encode()).hexdigest()[:12]}>", source)
    namespace["__name__"] = "__main__"
    exec(compile(source, file.name, "exec"), namespace)
    module = ModuleType("mlir")
    vars(module).update({symbol: script(namespace[name], device, strict) for symbol, name in names.items()})
    return module
