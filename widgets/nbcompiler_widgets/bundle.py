"""Joins the ES modules in `static/` into the one script that a widget or a page can carry. There is no build step."""

from __future__ import annotations

import base64
import gzip
import json
import re
from functools import cache
from pathlib import Path
from typing import Any

STATIC = Path(__file__).parent / "static"

IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";\n', re.MULTILINE)
EXPORT = re.compile(r"^export ((?:async )?(?:function\*?|class|const) (\w+))", re.MULTILINE)
COMMENT = re.compile(r"^\s*(?://.*|/\*(?s:.*?)\*/)\n", re.MULTILINE)


@cache
def script(entry: str) -> str:
    """The module `entry`, after all that it imports. Each imported module keeps a scope of its own."""
    modules: dict[str, str] = {}

    def link(name: str) -> str:
        return IMPORT.sub(include, _compact(STATIC / f"{name}.js"))

    def include(match: re.Match[str]) -> str:
        names, module = match.groups()
        if module not in modules:
            body = link(module)
            exported = ", ".join(name for _, name in EXPORT.findall(body))
            body = EXPORT.sub(r"\1", body)
            modules[module] = f"const ${module} = (() => {{\n{body}return {{ {exported} }};\n}})();\n"
        return f"const {names} = ${module};\n"

    main = link(entry)
    return "".join([*modules.values(), main])


@cache
def stylesheet() -> str:
    return "".join(_compact(path) for path in sorted(STATIC.glob("*.css")))


def _compact(path: Path) -> str:
    """A saved notebook holds a copy for each widget, so comments and indentation are left out."""
    return re.sub(r"^\s+", "", COMMENT.sub("", path.read_text(encoding="utf-8")), flags=re.MULTILINE)


def pack(data: Any) -> str:
    """JSON, gzipped, in base 64: small in a notebook, and inert in a page."""
    return base64.b64encode(gzip.compress(json.dumps(data, separators=(",", ":")).encode(), 6, mtime=0)).decode()
