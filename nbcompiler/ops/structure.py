"""The `prim::` ops, which give a program its shape: constants, control flow, regions and kernels."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from nbcompiler.ir.control import Loop
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lattice import widen
from nbcompiler.ir.schema import SCHEMAS, Effect, Level, declare
from nbcompiler.ir.types import ANY, B8, CHECKPOINT, I64, NEVER, SPAN, Array, Literal, Scalar, Type


def machine_type(type_: Type) -> object:
    """What two values must share to sit in the same native variable."""
    return (type_.dtype, type_.rank) if isinstance(type_, Array) else type_


def _flow(sources: Sequence[Value], targets: Sequence[Value], what: str) -> str | None:
    if len(sources) != len(targets):
        return f"{what} has {len(sources)} values for {len(targets)} slots"
    for source, target in zip(sources, targets):
        # In generic code types are predictions, and an arm that is predicted not to run may disagree.
        native = not target.node.graph.level & Level.GENERIC
        if native and machine_type(source.type) != machine_type(target.type):
            return f"{what} puts {source.type} where {target.type} belongs"
    return None


def _condition(value: Value) -> str | None:
    type_ = widen(value.type)
    is_truth = type_ in (ANY, NEVER) or (isinstance(type_, Scalar) and type_.dtype == B8.dtype)
    return None if is_truth else f"its condition is {value.type}"


def _check_if(node: Node) -> str | None:
    problems = (_flow(arm.results, node.outputs, "an arm") for arm in node.blocks)
    return next(filter(None, (*map(_condition, node.inputs), *problems)), None)


def _check_loop(node: Node) -> str | None:
    loop = Loop(node)
    if not loop.body.params or not loop.body.results:
        return "its body needs an item and a condition"
    return (
        _condition(loop.enter)
        or _condition(loop.again)
        or _flow(node.inputs[2:], loop.body.params[1:], "the entry")
        or _flow(loop.body.results[1:], loop.body.params[1:], "the body")
        or _flow(loop.body.results[1:], node.outputs, "the exit")
    )


def _check_region(node: Node) -> str | None:
    generic = node.attrs.get("fallback", node.subgraph)
    fits = (len(generic.inputs), len(generic.outputs)) == (len(node.inputs), len(node.outputs))
    return None if fits else "it and its subgraph differ in their inputs or outputs"


def _check_group(node: Node) -> str | None:
    values = [*node.inputs, *(value for inner in node.subgraph.walk() for value in inner.outputs)]
    devices = {value.type.device for value in values if isinstance(value.type, Array)} | {node.attrs["device"]}
    if len(devices) > 1:
        return f"a fusion group runs on one device, not on {' and '.join(sorted(devices))}"
    return _flow(node.inputs, node.subgraph.inputs, "the call")


def _check_guard(node: Node) -> str | None:
    return None if [value.type for value in node.inputs] == [B8, CHECKPOINT] else "it needs a b8 and a checkpoint"


def _check_span(node: Node) -> str | None:
    return None if [value.type for value in (*node.inputs[:2], node.output)] == [I64, I64, SPAN] else "it needs two i64"


def _check_constant(node: Node) -> str | None:
    held, declared = widen(Literal(node.attrs["value"])), node.output.type
    wrong = isinstance(held, Scalar) and declared not in (held, ANY)
    return f"it holds {held}, not {declared}" if wrong else None


def _raise(*operands: Any) -> NoReturn:
    __tracebackhide__ = True
    match operands:
        case (error,):
            raise error
        case (error, cause):
            raise error from cause
    raise


def _on_host(*operands: Any, op: str, reason: str, **attrs: Any) -> Any:
    evaluate = SCHEMAS[op].evaluate
    assert evaluate is not None
    return evaluate(*operands, **attrs)


declare("prim::Constant", "", Level.ALL, attributes={"value": object}, check=_check_constant)
declare("prim::Uninitialized", "", Level.ALL)
# `usual`: the condition is predicted to hold. Of a generic one, only the first block is compiled.
# `cold`: the arm with this number needs Python, for these `causes`, and is not compiled.
_IF = {"usual": bool, "cold": int, "causes": object}
declare("prim::If", "condition", Level.ALL, blocks=2, attributes=_IF, check=_check_if)
declare("prim::Try", "", Level.GENERIC, blocks=2, check=_check_if)
# `across`: how a GPU shares out its iterations. `batched`: each iteration runs a strip of a user's loop.
# `reason`: why it runs in Python, where nothing inside it says.
# `recursive`: it stands for a function's calls to itself.
# `watched`: after a failed guard, Python may look at an array that the loop fills.
# `peeled`: it is the first or the last iteration of the loop beside it.
# `parallel`: it is the user's, and its iterations may run in any order. `schedule`: its part in a transformed nest.
# `upkeep`: it hashes the keys of a container that has been copied in.
_LOOP: dict[str, type] = dict.fromkeys(("role", "across", "reason", "schedule"), str)
_LOOP |= dict.fromkeys(("batched", "watched", "recursive", "peeled", "upkeep", "parallel"), bool)
declare("prim::Loop", "iterable, enter, *carried", Level.ALL, blocks=1, attributes=_LOOP, check=_check_loop)
declare("prim::Raise", "*error_and_cause", Level.GENERIC, effects=Effect.RAISES, evaluate=_raise)

# Variables and jumps, as the emitter writes them. The front end removes them all.
_VARIABLE = {"name": str, "unsure": bool}  # `unsure`: the stored value may be `unbound`
declare("prim::Load", "", Level.EMITTED, effects=Effect.READS | Effect.RAISES, attributes=_VARIABLE)
declare("prim::Store", "value", Level.EMITTED, effects=Effect.WRITES, attributes=_VARIABLE)
declare("prim::BreakStmt", "*carried", Level.EMITTED, effects=Effect.RAISES)
declare("prim::ContinueStmt", "*carried", Level.EMITTED, effects=Effect.RAISES)
declare("prim::ReturnStmt", "value", Level.EMITTED, effects=Effect.RAISES)
declare("prim::Leave", "*results", Level.EMITTED, effects=Effect.RAISES)

# What the host runs itself: the generic op named by `op`, with that op's attributes.
_HOSTED = {"op": str, "reason": str}
for _kind in ("prim::PythonOp", "prim::LibraryCall"):
    declare(_kind, "*operands", Level.PYTHON, effects=Effect.UNKNOWN, attributes=_HOSTED, evaluate=_on_host)

# A region is a stretch of the program that runs natively. Once decomposed, its `subgraph` covers the usual case,
# and its `fallback` is the generic graph that it came from. `writes` lists the slots of the arrays that it changes,
# and on a GPU `touches` lists those whose elements it needs at all.
_REGION = {"subgraph": Graph, "fallback": Graph, "writes": tuple, "deferred": bool, "device": str, "touches": tuple}
# `resumed`: a deferred region that holds what is left of a loop.
# `gradient`: it gives the derivatives of its result by this many of its first inputs.
_REGION |= {"resumed": bool, "gradient": int}
declare("prim::Region", "*inputs", Level.PYTHON, effects=Effect.UNKNOWN, attributes=_REGION, check=_check_region)

# A failed guard leaves the region. The fallback then resumes at the checkpoint's point, with the values that it names.
_CHECKPOINT = {"resume": int, "values": tuple}
declare("prim::Checkpoint", "*slots", Level.NATIVE, effects=Effect.ALLOCATES, attributes=_CHECKPOINT)
declare("prim::Guard", "holds, checkpoint", Level.NATIVE, effects=Effect.RAISES, check=_check_guard)
# False once another thread or a signal handler has assigned a variable that the region read before it started.
declare("prim::IsCurrent", "", Level.NATIVE, effects=Effect.READS, evaluate=lambda: np.True_)
# Counts work, and now and then lets Python handle signals. If a handler raises, the region is left.
declare("prim::Poll", "work", Level.LOOPS, effects=Effect.RAISES, evaluate=lambda work: None)
declare("prim::Publish", "*slots", Level.NATIVE, effects=Effect.WRITES, attributes={"point": int})
declare("prim::Require", "holds", Level.LOOPS, effects=Effect.RAISES)  # in a kernel, whose output says if all held
declare(
    "prim::Span", "start, stop, *checkpoint", Level.NATIVE, evaluate=lambda a, b, *_: range(a, b), check=_check_span
)

# A kernel: one independent loop from `start` to `stop`, whose iterations the launcher spreads over threads.
# `work` estimates the cost of one iteration.
declare(
    "prim::FusionGroup",
    "start, stop, work, *inputs",
    Level.LOOPS,
    effects=Effect.READS | Effect.WRITES,
    attributes={"subgraph": Graph, "device": str},
    check=_check_group,
)

# A function of numbers that calls itself by `prim::Recur`, with what is left of `depth`. It gives whether all its
# checks held, and its result.
declare("prim::Recursion", "depth, *arguments", Level.NATIVE, effects=Effect.RAISES, attributes={"subgraph": Graph})
declare("prim::Recur", "depth, *arguments", Level.LOOPS, effects=Effect.RAISES)
