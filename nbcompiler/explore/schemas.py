"""A node's schema in TorchScript's notation, with what it writes and what its results alias.

    py::iadd(Tensor(a!) target, Tensor value) -> Tensor(a!)

Arrays with one letter may share memory, and `!` marks a write. For one of Python's or NumPy's ops this depends on the
types, and is read from its decomposition. Where that cannot be done, the wildcard `*` says that anything may happen.
"""

from __future__ import annotations

import contextlib
import string
from collections.abc import Callable
from dataclasses import replace

from nbcompiler.abi.slots import is_native, slot_types
from nbcompiler.analysis.aliases import Aliases, written_arrays
from nbcompiler.ir.graph import Graph, Node, Value
from nbcompiler.ir.lattice import map_leaves, widen, without_symbols
from nbcompiler.ir.schema import SCHEMAS, VIEWS, Effect, Level, bind
from nbcompiler.ir.types import ANY, NEVER, Array, Literal, Record, Ref, Scalar, Type, Union, class_in
from nbcompiler.library.tracing.apply import trace
from nbcompiler.library.tracing.conversions import from_slots
from nbcompiler.library.tracing.queries import is_array, items_in, type_of_traced
from nbcompiler.library.tracing.rules import RULES
from nbcompiler.library.tracing.tracer import Box, Traced, Tracer, Unsupported
from nbcompiler.passes.types.type_rules import type_at_use


def schema_of(node: Node) -> str:
    """The signature of a node's op for the types that it has, such as `np::transpose(Tensor(a) a) -> Tensor(a)`."""
    schema = SCHEMAS[node.op]
    if schema.effects != Effect.UNKNOWN:
        inputs, outputs = _as_declared(node)
    else:
        inputs, outputs = _as_traced(node) or _as_unknown(node)
    parameters = ", ".join(f"{type_} {name}" for type_, name in zip(inputs, _parameter_names(node)))
    results = outputs[0] if len(outputs) == 1 else f"({', '.join(outputs)})"
    method = f'[name="{node.attrs["name"]}"]' if node.op in ("py::method", "py::getattr") else ""
    return f"{node.op}{method}({parameters}) -> {results}"


def _parameter_names(node: Node) -> list[str]:
    """NumPy's own, where a decomposition has them."""
    is_method = node.op == "py::method"
    rule = RULES.get((class_in(node.inputs[0].type), node.attrs["name"]) if is_method else (None, node.op))
    own = [rule.signature] if rule and rule.decompose and (is_method or callable(rule.subject)) else []
    for signature in (*own, SCHEMAS[node.op].signature):
        with contextlib.suppress(TypeError):
            keywords = node.attrs.get("keywords", ())
            given = bind(signature, [[slot] for slot in range(len(node.inputs))], keywords).arguments.items()
            names = {x[0]: name for name, x in given if type(x) is list}
            names |= {
                item[0]: f"{name}{k}"
                for name, x in given
                if type(x) is tuple
                for k, item in enumerate(x)
                if type(item) is list
            }
            return [*(names[slot] for slot in range(len(node.inputs) - len(keywords))), *keywords]
    return [value.hint or "_" for value in node.inputs]


def _spelled(type_: Type, note: str = "") -> str:
    """The note goes on whatever may be written."""
    match type_ := widen(type_):
        case Record(cls=cls, fields=fields) if issubclass(cls, tuple | list):
            return f"({', '.join(_spelled(field, note) for field in fields)})"
        case Union(members=members):
            return " | ".join(dict.fromkeys(_spelled(member, note) for member in members))
        case Literal(value=None):
            return "None"
        case Scalar():
            return str(without_symbols(type_))
    own = getattr(class_in(type_), "__name__", None) or getattr(type_, "name", "")
    name = "Tensor" if isinstance(type_, Array) else own
    is_mutable = isinstance(type_, Array | Ref) or (class_in(type_) is None and type_ != NEVER)
    return f"{name}({note})" if note and is_mutable else name


def _as_declared(node: Node) -> tuple[list[str], list[str]]:
    written, is_view = written_arrays(node), node.kind in VIEWS
    notes = dict.fromkeys((*node.inputs[:1], *node.outputs), "a") if is_view else {}
    notes |= {value: f"{letter}!" for value, letter in zip(written, string.ascii_lowercase)}
    if node.schema.level & Level.GENERIC:  # these only pass values on
        notes = dict.fromkeys(node.outputs if node.inputs or node.schema.effects else (), "*") | notes
    inputs, outputs = ([_spelled(type_at_use(v), notes.get(v, "")) for v in vs] for vs in (node.inputs, node.outputs))
    return inputs, outputs


def _as_unknown(node: Node) -> tuple[list[str], list[str]]:
    return [_spelled(type_at_use(v), "*!") for v in node.inputs], [_spelled(v.type, "*") for v in node.outputs]


class _Watcher(Tracer):
    has_written = False

    def did_write(self) -> None:
        super().did_write()
        self.has_written = True


def _apart(type_: Type) -> Type:
    """An op is the same whether or not its operands overlap."""
    return replace(type_, shared=False) if isinstance(type_, Array) else type_


def _as_traced(node: Node) -> tuple[list[str], list[str]] | None:
    types, scratch = [map_leaves(type_at_use(value), _apart) for value in node.inputs], Graph(Level.ARRAYS)
    if not all(map(is_native, types)) or NEVER in types or "subgraph" in node.attrs:
        return None
    b = _Watcher(scratch.block.end)
    operands = [from_slots(b, t, (scratch.block.head.add_output(slot) for slot in slot_types(t))) for t in types]
    attrs = {name: value for name, value in node.attrs.items() if name not in ("op", "reason")}
    generic = Node(scratch, node.op, attrs=attrs)
    for _ in node.outputs:
        generic.add_output(ANY)
    try:
        results = trace(b, generic, operands)
    except Unsupported:
        return None
    if b.is_library_call:
        return None

    aliases = Aliases()
    written = {root for inner in scratch.block for array in written_arrays(inner) for root in aliases.roots(array)}
    shown = {root for x in items_in(results) if is_array(x) for root in aliases.roots(x)}
    letters = dict(zip((value for value in scratch.inputs if value in written | shown), string.ascii_lowercase))

    def note(array: Value) -> str:
        roots = [root for root in letters if root in aliases.roots(array)]
        return "|".join(letters[root] for root in roots) + "!" * (not written.isdisjoint(roots))

    inputs = [_annotated(x, note) for x in operands]
    if b.has_written and isinstance(operands[0], Box):
        inputs[0] = _spelled(types[0], "a!")
    return inputs, [_annotated(x, note) for x in results]


def _annotated(x: Traced, note: Callable[[Value], str]) -> str:
    if type(x) in (tuple, list):
        return f"({', '.join(_annotated(item, note) for item in x)})"
    return _spelled(type_of_traced(x), note(x) if is_array(x) else "")


def shown_schema(node: Node) -> str | None:
    """For any node that the explorer may meet. That includes one of TorchScript's own, or one that does not lint."""
    if node.op not in SCHEMAS or node.kind == "prim::Constant":
        return None
    try:
        return schema_of(node)
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError):
        return str(SCHEMAS[node.op])
