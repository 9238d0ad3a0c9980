"""Compute what can be computed now, and keep one node for each constant.

This is *constant folding*. An op that would raise is left for run time. An `If` on a constant is replaced by the arm
that it takes, and a loop variable that never changes by its first value.

    %a = py::mul(%two, %three)
    %b = py::add(%x, %a)          ->    %b = py::add(%x, %six)
"""

from __future__ import annotations

from typing import Any

import numpy as np

from nbcompiler.ir.control import Loop, drop_outputs
from nbcompiler.ir.graph import Block, Graph, Node, Value
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.rewrite import splice
from nbcompiler.ir.schema import Level
from nbcompiler.ir.types import ANY, Array, Literal, Scalar
from nbcompiler.ops.build.builder import Builder, is_pure
from nbcompiler.ops.build.simplify import fold
from nbcompiler.ops.python import IN_PLACE, OPERATORS
from nbcompiler.ops.values.typeof import is_definition

FOLDED = {*OPERATORS, *IN_PLACE, "py::truth", "py::not"}
GIVE_BOOLS = ("py::truth", "py::not", "py::is", "py::contains", "builtins::isinstance")
LARGEST_EXPONENT = 256


def fold_constants(graph: Graph) -> None:
    _fold_in(Builder(graph.block.end), graph.block)


def _fold_in(b: Builder, block: Block) -> None:
    for node in block:
        if node.kind == "prim::If" and node.inputs[0].is_constant:
            _fold_in(b, taken := node.blocks[0 if node.inputs[0].constant else 1])
            node.replace_with(splice(taken, node))
            continue
        if node.kind == "prim::Loop":
            drop_unchanging(Loop(node))
        for inner in node.blocks:
            _fold_in(b, inner)
        fold_node(b, node)


def fold_node(b: Builder, node: Node) -> None:
    simpler = None
    if node.kind == "prim::Constant":
        simpler = pooled.output if (pooled := node.graph.pool(node)) is not node else None
    elif node.kind == "prim::If":
        _fold_outputs(node)
    elif node.kind == "prim::Loop":
        drop_unchanging(Loop(node))
    elif node.kind == "prim::Guard" and node.inputs[0].constant:
        node.destroy()
    elif not node.schema.level & Level.NATIVE:
        simpler = _fold_generic(node)
    elif is_pure(node):
        b.anchor = node
        b.credit(node)
        simpler = fold(b, node.kind, node.inputs, node.output.type, node.attrs)
    if simpler is not None and simpler.node is not node:
        node.replace_with([simpler])


def drop_unchanging(loop: Loop) -> None:
    unchanging = [carried for carried in loop.carried if carried.next in (carried.param, carried.initial)]
    for carried in unchanging:
        carried.param.replace_with(carried.initial)
        carried.final.replace_with(carried.initial)
    drop_outputs(loop.node, {carried.final for carried in unchanging})


def _fold_outputs(branch: Node) -> None:
    for output, yes, no in zip(branch.outputs, *(arm.results for arm in branch.blocks)):
        is_test = type(yes.constant) is type(no.constant) and (yes.constant, no.constant) == (True, False)
        if is_test and yes.type == Scalar(bool) and branch.graph.level & Level.GENERIC:
            output.replace_with(branch.inputs[0])
        for value, other in ((yes, no), (no, yes)):
            if (other is value or other.node.kind == "prim::Uninitialized") and value.is_visible_at(branch):
                output.replace_with(value)
                break


def _is_plain(value: Any) -> bool:
    return type(value) in (bool, int, float) or value is None


def _fold_generic(node: Node) -> Value | None:
    constants, constant = [value.constant for value in node.inputs], node.graph.constant
    if node.kind == "py::truth" and node.inputs[0].node.kind in GIVE_BOOLS:
        return node.inputs[0]
    if node.kind == "py::is" and all(v.is_constant for v in node.inputs) and any(map(is_definition, constants)):
        return constant(constants[0] is constants[1])
    if node.kind == "py::is" and any(value.is_constant and value.constant is None for value in node.inputs):
        # The type of an argument is no prediction: it has been checked.
        other = next((value for value in node.inputs if not value.is_constant), None)
        if other is None:
            return constant(constants[0] is constants[1])
        if other.node.kind == "py::closure":
            return constant(False)
        if other.node is node.graph.block.head and other.type != ANY:
            return constant(other.type == Literal(None))
    if node.kind == "py::bound" and node.inputs[0].node.kind == "py::closure":
        return node.inputs[0]
    if node.kind == "builtins::isinstance" and node.inputs[1].is_constant and type(constants[1]) is type:
        value = node.inputs[0]
        if value.node is node.graph.block.head and isinstance(value.type, Scalar | Array):
            return constant(issubclass(getattr(value.type, "cls", np.ndarray), constants[1]))
    if not all(value.is_constant for value in node.inputs):
        return None
    if node.kind == "py::bound" and constants[0] is not UNBOUND:
        return node.inputs[0]
    if node.kind == "prim::TupleConstruct" and all(map(_is_plain, constants)):
        return constant(tuple(constants))
    if node.kind in FOLDED and all(map(_is_plain, constants)) and node.schema.evaluate:
        is_huge = node.kind.endswith(("pow", "lshift")) and abs(constants[1] or 0) > LARGEST_EXPONENT
        is_huge |= any(type(x) is int and x.bit_length() > LARGEST_EXPONENT for x in constants)
        try:
            result = None if is_huge else node.schema.evaluate(*constants)
        except (ArithmeticError, TypeError, ValueError):
            return None
        return constant(result) if type(result) in (bool, int, float) else None
    return None
