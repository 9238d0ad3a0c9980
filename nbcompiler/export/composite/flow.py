"""Branches and loops at the composite level. The types that they carry are found by drafting their blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nbcompiler.abi.deoptimise import is_endless
from nbcompiler.backends.mlir.syntax import for_opening, parameters, types_of, while_opening
from nbcompiler.export.composite.emitter import Emitter, Items
from nbcompiler.export.composite.types import BOOL, INT
from nbcompiler.export.composite.values import Form, Held, Known, Lazy, Ssa, form_of, join
from nbcompiler.ir.control import FOREVER, Loop
from nbcompiler.ir.graph import Block, Node, Value

WriteBlock = Callable[[Block, Sequence[Held]], list[Held]]


def _receive(w: Emitter, forms: Sequence[Form], values: Sequence[Value]) -> tuple[list[Held], list[Ssa]]:
    made: list[Ssa] = []
    return [w.receive(form, value.hint, made) for form, value in zip(forms, values)], made


def write_if(w: Emitter, node: Node, test: Held, write: WriteBlock) -> Sequence[Held]:
    if isinstance(test, Known):
        return write(node.blocks[0 if test.value else 1], [])
    condition, drafts = w.coerce(test, BOOL), []
    for arm in node.blocks:
        with w.draft() as lines:
            drafts.append((lines, tuple(write(arm, []))))
    forms = tuple(join(form_of(yes), form_of(no)) for yes, no in zip(drafts[0][1], drafts[1][1]))
    outputs, made = _receive(w, forms, node.outputs)
    openings = f"scf.if {condition} -> ({types_of(made)}) {{", "} else {"
    for opening, names, closing, (lines, results) in zip(openings, (made, []), (None, "}"), drafts):
        with w.region(opening, names, closing):
            w.lines += lines
            w.end_region("scf.yield", w.flatten(results, forms))
    return outputs


def _counting(w: Emitter, node: Node, iterable: Held) -> tuple[Ssa, Items]:
    """Where a loop's counter starts, where it stops, and the item for each count."""
    if is_endless(node.inputs[0]):
        return w.ssa(Known(0)), Items(Known(FOREVER), lambda _: Known(None))
    if isinstance(iterable, Lazy) and iterable.function is range and len(iterable.arguments) < 3:
        start, stop = (Known(0), *iterable.arguments)[-2:]
        return w.coerce(start, INT), Items(stop, lambda counter: counter)
    return w.ssa(Known(0)), w.items(iterable)


def write_loop(w: Emitter, node: Node, operands: Sequence[Held], write: WriteBlock) -> Sequence[Held]:
    loop, (iterable, enter, *initial) = Loop(node), operands
    start, (length, item_at) = _counting(w, node, iterable)
    stop, counter, variables = w.coerce(length, INT), Ssa(w.name("i"), INT), loop.body.params[1:]

    forms = tuple(map(form_of, initial))
    while True:  # forms only widen, and soon reach `!nb.attr`, so this ends
        carried, params = _receive(w, forms, variables)
        with w.draft() as lines:
            again, *following = write(loop.body, [item_at(counter), *carried])
        if forms == (widened := tuple(join(form, form_of(x)) for form, x in zip(forms, following))):
            break
        forms = widened

    first, (outputs, made) = w.flatten(tuple(initial), forms), _receive(w, forms, variables)
    if loop.runs_to_end:
        with w.region(for_opening(counter, (start, stop, w.ssa(Known(1))), params, first), made):
            w.lines += lines
            w.end_region("scf.yield", w.flatten(tuple(following), forms))
        return outputs

    flag, tested = Ssa(w.name("again"), BOOL), [Ssa(w.name("i"), INT), *_receive(w, forms, variables)[1]]
    opening = while_opening([flag, *tested], [w.coerce(enter, BOOL), start, *first])
    with w.region(opening, [w.name("i"), *made], closing=None):
        goes_on = w.arith("andi", BOOL, flag, w.arith("cmpi slt,", INT, tested[0], stop, result=BOOL))
        w.end_region(f"scf.condition({goes_on})", tested)
    with w.region("} do {"):
        w.line(f"^iteration({parameters([counter, *params])}):")
        w.lines += lines
        step = w.arith("addi", INT, counter, Known(1))
        w.end_region("scf.yield", [w.coerce(again, BOOL), step, *w.flatten(tuple(following), forms)])
    return outputs
