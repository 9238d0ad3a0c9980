"""The intermediate representation: one kind of graph, from the user's cell to the last loop."""

from nbcompiler.ir.errors import CompileError, LintError, ParseError
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.parser import parse
from nbcompiler.ir.rewrite import Cursor

__all__ = ["Block", "CompileError", "Cursor", "Graph", "LintError", "Node", "ParseError", "Value", "parse"]
