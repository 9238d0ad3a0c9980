"""Loads a host program."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any

from nbcompiler.backends.host import generate_host
from nbcompiler.backends.text import source_of
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.runtime.tracebacks import HOST_NODES, locate

Program = Callable[..., Sequence[Any]]
"""Takes a graph's inputs, and gives a sequence of its outputs."""

_serial = itertools.count()


def load_host(graph: Graph, namespace: dict[str, Any], link: Callable[[Node], Program]) -> Program:
    lines, objects = generate_host(graph)
    tree, nodes = ast.parse(source_of(lines)), [line.node for line in lines]
    locate(tree, nodes)
    home = next((node.source.stack()[0] for node in nodes if node and node.source), None)
    file, name = (home.file.name, home.function) if home else ("<nbcompiler>", "<region>")
    make = next(c for c in compile(tree, file, "exec", dont_inherit=True).co_consts if isinstance(c, CodeType))
    program: FunctionType = FunctionType(make, namespace)(*(link(x) if isinstance(x, Node) else x for x in objects))
    # Code objects compare by their contents, so a serial number keeps two programs of the same shape apart.
    program.__code__ = program.__code__.replace(co_name=name, co_consts=(*program.__code__.co_consts, next(_serial)))
    HOST_NODES[program.__code__] = nodes
    return program
